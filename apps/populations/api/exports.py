from django.http import FileResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import NotFound
from rest_framework.request import Request

from apps.jobs.artifacts import artifact_paths
from apps.jobs.models import Job, Status
from apps.populations.jobs.exporting import FILE_IS_DELETED
from apps.projects.viewsets import RestrictedViewSet


class CellExportViewSet(RestrictedViewSet):
    queryset = Job.objects.filter(kind="export_cells", status=Status.SUCCEEDED).select_related("snapshot")

    @extend_schema(responses={(200, "application/octet-stream"): OpenApiTypes.BINARY})
    def retrieve(self, request: Request, pk: str) -> FileResponse:
        """The file that the `export_cells` job with this id wrote."""
        paths = artifact_paths(self.get_object())
        if not paths:
            raise NotFound(FILE_IS_DELETED)
        name, path = paths.popitem()
        return FileResponse(path.open("rb"), as_attachment=True, filename=name, content_type="application/octet-stream")
