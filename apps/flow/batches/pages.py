"""The correction that a cohort uses: its card on the cohort's page, and its endpoint."""

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from rest_framework import serializers

from apps.cohorts.models import Cohort
from apps.flow.batches.corrections import Batches
from apps.flow.models import BatchCorrection
from apps.flow.panels import setup_of
from apps.projects.models import Action
from apps.projects.pages import require_post
from apps.projects.requests import UserRequest
from apps.projects.viewsets import DestroyMixin, ReadViewSet, RestrictedSerializer


def batches_section(cohort: Cohort, request: UserRequest) -> str:
    if not (row := BatchCorrection.objects.filter(cohort=cohort).first()):
        return ""
    batches = msgspec.convert(row.content, Batches)
    _, recipe = setup_of(cohort)
    context = {
        "row": row,
        "batches": batches,
        "lapsed": batches.doubts([], recipe.content["steps"] if recipe else None),
        "may_edit": request.user.may(Action.CURATE, cohort.project_id),
    }
    return render_to_string("flow/batches.html", context, request)


def stop_correcting(request: UserRequest, cohort: Cohort) -> HttpResponse:
    require_post(request)
    BatchCorrection.objects.filter(cohort=cohort).delete()
    messages.success(request, "Later jobs read the files as they were measured. Earlier results keep their correction.")
    return redirect(cohort)


class BatchCorrectionSerializer(RestrictedSerializer):
    batch = serializers.CharField(source="content.annotation")
    reference = serializers.CharField(source="content.reference")

    class Meta:
        model = BatchCorrection
        fields = ["id", "project", "cohort", "job", "batch", "reference"]


class BatchCorrectionViewSet(DestroyMixin, ReadViewSet):
    """The correction that a cohort uses. A `correct_batches` job makes it; delete it to stop correcting."""

    queryset = BatchCorrection.objects.all()
    serializer_class = BatchCorrectionSerializer
    filterset_fields = ["project", "cohort"]
