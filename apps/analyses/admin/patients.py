"""What analyses add to a patient's page: their withdrawal, and who has read their data."""

from django.contrib import messages
from django.db.models import Max, Min
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from rest_framework.exceptions import APIException

from apps.analyses.api.patients import WithdrawalSerializer
from apps.analyses.readers import reads_of
from apps.analyses.withdrawal.confirmation import CONSEQUENCES, withdraw_if_confirmed
from apps.analyses.withdrawal.preview import Lookalike, preview
from apps.cohorts.models import Patient
from apps.jobs.forms import ParamsForm
from apps.projects.models import Action
from apps.projects.pages import render_page
from apps.projects.requests import UserRequest
from cytocore.errors import InputError

MOST_SHOWN = 500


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
            outcome = withdraw_if_confirmed(request.user, patient, **form.params)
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


def readers_view(request: UserRequest, patient: Patient) -> HttpResponse:
    reads = reads_of(patient)
    readers = reads.values("user__username").annotate(first=Min("time"), last=Max("time")).order_by("-last")
    context = {"readers": readers, "entries": reads[:MOST_SHOWN], "most_shown": MOST_SHOWN, "original": patient}
    return render_page(request, "analyses/readers.html", f"Who read patient {patient}", **context)
