"""Withdrawal in the admin and the API. Both ask for the patient's id, because it cannot be undone."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.core.serializers import StrictSerializer
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action
from apps.projects.pages import render_page
from apps.projects.viewsets import RestrictedViewSet
from cytocore.errors import InputError

CONSEQUENCES = (
    "This erases the patient's samples, files and values from the data, the snapshots, the results and the audit "
    "trail, and marks the results that used them. It cannot be undone. Backups and exported files are not reached."
)


class WithdrawalSerializer(StrictSerializer):
    confirm = serializers.CharField(write_only=True, help_text="Type the patient's id.")
    results_marked = serializers.IntegerField(read_only=True)


def _withdraw_if_confirmed(user: Any, patient: Patient, confirm: str) -> int:
    if confirm != patient.code:
        raise InputError("This is not the patient's id. Nothing was erased.", field="confirm")
    return withdraw(user=user, patient=patient)


def withdrawal_section(patient: Patient, request: Any) -> str:
    if not request.user.may(Action.CURATE, patient.project_id):
        return ""
    return render_to_string("analyses/withdrawal_section.html", {"patient": patient})


def withdraw_view(request: Any, patient: Patient) -> HttpResponse:
    form = ParamsForm(WithdrawalSerializer(), request.POST or None)
    if form.is_valid():
        try:
            marked = _withdraw_if_confirmed(request.user, patient, form.params["confirm"])
        except InputError as error:
            form.refuse(error)
        else:
            messages.success(request, f"The patient is erased. Results marked: {marked}.")
            return redirect("admin:cohorts_patient_changelist")
    context = {"description": CONSEQUENCES, "submit": "Erase for good", "back_url": patient.get_absolute_url()}
    return render_page(request, "jobs/form.html", f"Withdraw patient {patient}", form=form, original=patient, **context)


class WithdrawalEndpoint(RestrictedViewSet):
    queryset = Patient.objects.all()

    @extend_schema(description=CONSEQUENCES, request=WithdrawalSerializer, responses=WithdrawalSerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, pk: str) -> Response:
        patient = self.get_writable_object()
        asked = WithdrawalSerializer(data=request.data)
        asked.is_valid(raise_exception=True)
        return Response({"results_marked": _withdraw_if_confirmed(self.user, patient, **asked.validated_data)})
