"""A patient's withdrawal, and who has read their data."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.readers import reads_of
from apps.analyses.withdrawal.confirmation import CONSEQUENCES, withdraw_if_confirmed
from apps.analyses.withdrawal.preview import Preview, preview
from apps.audit.api import EntrySerializer
from apps.cohorts.models import Patient
from apps.core.serializers import StrictSerializer, valid_body
from apps.projects.models import Action, require
from apps.projects.viewsets import RestrictedViewSet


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


class PatientViewSet(RestrictedViewSet):
    """What analyses add to a patient."""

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
        return Response(withdraw_if_confirmed(self.user, patient, **valid_body(WithdrawalSerializer, request)))

    @extend_schema(responses=EntrySerializer(many=True), filters=False)
    @action(detail=True)
    def readers(self, request: Request, pk: str) -> Response:
        """Each read and download of the patient's records, or of a result that holds them. For owners."""
        patient = self.get_object()
        require(self.user, Action.ADMINISTER, patient.project_id)
        return self.get_paginated_response(EntrySerializer(self.paginate_queryset(reads_of(patient)), many=True).data)
