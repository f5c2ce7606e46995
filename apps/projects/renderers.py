from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from rest_framework import renderers

from apps.projects.documents import encode

CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "svg": "image/svg+xml",
    "png": "image/png",
}


class JSONRenderer(renderers.JSONRenderer):
    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else encode(data)


def attachment(name: str, content: bytes) -> HttpResponse:
    return HttpResponse(
        content,
        content_type=CONTENT_TYPES.get(name.rpartition(".")[2], "application/octet-stream"),
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )
