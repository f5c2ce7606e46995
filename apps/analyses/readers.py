"""Who read a patient: the trail's reads and downloads of their records, and of results that hold them."""

from collections import defaultdict

from django.db.models import Q, QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.analyses.withdrawal.services import identities_of, rows_of, snapshots_naming
from apps.audit.api import EntrySerializer
from apps.audit.models import Act, Entry
from apps.cohorts.models import Patient
from apps.projects.models import Action, require
from apps.projects.pages import render_page
from apps.projects.requests import UserRequest
from apps.projects.viewsets import RestrictedViewSet

MOST_SHOWN = 500


def reads_of(patient: Patient) -> QuerySet[Entry]:
    ids: dict[str, list[int]] = defaultdict(list)
    for row in rows_of(patient):
        ids[row._meta.label_lower].append(row.pk)
    for snapshot, job in snapshots_naming(patient.project_id, identities_of(patient)).values_list("pk", "job"):
        ids["analyses.snapshot"].append(snapshot)
        ids["jobs.job"].append(job)
    theirs = Q(pk__in=[])
    for model, rows in ids.items():
        theirs |= Q(model=model, rows__overlap=rows)
    reads = Entry.objects.filter(project=patient.project_id, action__in=[Act.READ, Act.DOWNLOAD])
    return reads.filter(theirs).select_related("user")


def readers_view(request: UserRequest, patient: Patient) -> HttpResponse:
    context = {"entries": reads_of(patient)[:MOST_SHOWN], "most_shown": MOST_SHOWN, "original": patient}
    return render_page(request, "analyses/readers.html", f"Who read patient {patient}", **context)


class ReadersEndpoint(RestrictedViewSet):
    queryset = Patient.objects.all()

    @extend_schema(responses=EntrySerializer(many=True), filters=False)
    @action(detail=True)
    def readers(self, request: Request, pk: str) -> Response:
        """Each read and download of the patient's records, or of a result that holds them. For owners."""
        patient = self.get_object()
        require(self.user, Action.ADMINISTER, patient.project_id)
        return self.get_paginated_response(EntrySerializer(self.paginate_queryset(reads_of(patient)), many=True).data)
