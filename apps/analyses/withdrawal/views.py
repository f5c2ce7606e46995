"""Withdrawal in the admin and the API. Both ask for the patient's id, because it cannot be undone."""

from collections.abc import Sequence
from typing import TypedDict

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.exceptions import APIException
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.withdrawal.preview import Lookalike, Preview, preview
from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.core.serializers import StrictSerializer, validated
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action, User, require
from apps.projects.pages import render_page
from apps.projects.requests import UserRequest
from apps.projects.viewsets import RestrictedViewSet
from cytocore.errors import InputError

CONSEQUENCES = (
    "This erases the patient's samples, files and values from the data, the snapshots, the results and the audit "
    "trail, and marks the results that used them. It cannot be undone. Backups and exported files are not reached."
)


class LookalikeSerializer(serializers.Serializer):
    id = serializers.IntegerField(source="patient.pk")
    code = serializers.CharField(source="patient.code")
    study = serializers.CharField(source="patient.study.name")
    project = serializers.IntegerField(source="patient.project_id")
    same_id = serializers.BooleanField()
    same_data = serializers.BooleanField(help_text="They hold a file or a row of values that this patient holds too.")


class PreviewSerializer(serializers.Serializer):
    erased = serializers.DictField(child=serializers.IntegerField(), help_text="How many records of each kind.")
    results = serializers.IntegerField(help_text="How many results have used the patient.")
    discarded_imports = serializers.SerializerMethodField(help_text="Unfinished imports that may hold the patient.")
    lookalikes = LookalikeSerializer(many=True, help_text="Other patients who may be the same person.")

    def get_discarded_imports(self, shown: Preview) -> list[int]:
        return [draft.pk for draft in shown.discarded_imports]


class WithdrawalSerializer(StrictSerializer):
    also = serializers.ListField(
        child=serializers.IntegerField(),
        default=list,
        write_only=True,
        label="The same person",
        help_text="Lookalikes to withdraw as well, with all that is theirs.",
    )
    copies = serializers.BooleanField(
        default=False,
        write_only=True,
        label="Erase the copies too",
        help_text="Where this patient's files also lie under other ids, erase those tubes and their results.",
    )
    confirm = serializers.CharField(write_only=True, help_text="Type the patient's id.")
    results_marked = serializers.IntegerField(read_only=True)
    lookalikes_left = serializers.ListField(
        child=serializers.IntegerField(), read_only=True, help_text="Patients who may be the same person, and stay."
    )


class Outcome(TypedDict):
    results_marked: int
    lookalikes_left: list[int]


def _withdraw_if_confirmed(
    user: User, patient: Patient, confirm: str, also: Sequence[int | str] = (), copies: bool = False
) -> Outcome:
    if confirm != patient.code:
        raise InputError("This is not the patient's id. Nothing was erased.", field="confirm")
    lookalikes = {each.patient.pk: each.patient for each in preview(user=user, patient=patient).lookalikes}
    chosen = set(map(int, also))
    if not chosen <= lookalikes.keys():
        raise InputError("Name only lookalikes that the preview lists. Nothing was erased.", field="also")
    patients = [*(lookalikes[pk] for pk in sorted(chosen)), patient]
    for each in patients:
        require(user, Action.CURATE, each.project_id)
    marked = sum(withdraw(user=user, patient=each, copies=copies) for each in patients)
    return {"results_marked": marked, "lookalikes_left": sorted(lookalikes.keys() - chosen)}


def withdrawal_section(patient: Patient, request: UserRequest) -> str:
    if not request.user.may(Action.CURATE, patient.project_id):
        return ""
    context = {"patient": patient, "is_owner": request.user.may(Action.ADMINISTER, patient.project_id)}
    return render_to_string("analyses/withdrawal_section.html", context)


def withdraw_view(request: UserRequest, patient: Patient) -> HttpResponse:
    shown = preview(user=request.user, patient=patient)
    also = [
        (each.patient.pk, _describe(each))
        for each in shown.lookalikes
        if request.user.may(Action.CURATE, each.patient.project_id)
    ]
    form = ParamsForm(WithdrawalSerializer(), request.POST or None, choices={"also": also})
    if not also:
        del form.fields["also"]
    if not shown.copies:
        del form.fields["copies"]
    if form.is_valid():
        try:
            outcome = _withdraw_if_confirmed(request.user, patient, **form.params)
        except (InputError, APIException) as error:
            form.refuse(error)
        else:
            messages.success(request, f"The patient is erased. Results marked: {outcome['results_marked']}.")
            return redirect("admin:cohorts_patient_changelist")
    context = {"description": CONSEQUENCES, "submit": "Erase for good", "back_url": patient.get_absolute_url()}
    title = f"Withdraw patient {patient}"
    return render_page(request, "analyses/withdraw.html", title, form=form, preview=shown, original=patient, **context)


def _describe(lookalike: Lookalike) -> str:
    return f"{lookalike.patient} in study {lookalike.patient.study}"


class WithdrawalEndpoint(RestrictedViewSet[Patient]):
    queryset = Patient.objects.all()

    @extend_schema(responses=PreviewSerializer, operation_id="patients_withdraw_preview")
    @action(detail=True)
    def withdraw(self, request: Request, pk: str) -> Response:
        """What a withdrawal would erase, and who else seems to be the same person."""
        return Response(PreviewSerializer(preview(user=self.user, patient=self.get_writable_object())).data)

    @extend_schema(description=CONSEQUENCES, request=WithdrawalSerializer, responses=WithdrawalSerializer)
    @withdraw.mapping.post
    def erase(self, request: Request, pk: str) -> Response:
        patient = self.get_writable_object()
        return Response(_withdraw_if_confirmed(self.user, patient, **validated(WithdrawalSerializer, request)))
