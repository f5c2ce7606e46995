"""The outermost middleware: it answers probes, and times and logs every other request.

Probes come by a container's own address and without TLS, so they are answered before the host and scheme are checked.
"""

import logging
import time
import uuid
from collections.abc import Callable
from http import HTTPMethod

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_LATEST

from cytoplatform.operations.health import CHECKS
from cytoplatform.operations.metrics import REQUEST_SECONDS, exposition

logger = logging.getLogger("cytoplatform.requests")


def observe(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if probe := PROBES.get(request.path.removesuffix("/")):
            response = probe(request)
            response["Cache-Control"] = "no-store"
            return response
        start = time.perf_counter()
        response = respond(request)
        response["X-Request-ID"] = uuid.uuid4().hex
        _record(request, response, time.perf_counter() - start)
        return response

    return middleware


def _record(request: HttpRequest, response: HttpResponse, seconds: float) -> None:
    # The view stands for the address, whose query may hold a patient's id.
    view = request.resolver_match.view_name if request.resolver_match else "none"
    method = request.method if request.method in HTTPMethod.__members__ else "other"
    REQUEST_SECONDS.labels(view, method, response.status_code).observe(seconds)
    fields = {
        "request": response["X-Request-ID"],
        "method": method,
        "view": view,
        "status": response.status_code,
        "seconds": round(seconds, 4),
        "user": _user_id(request),
    }
    logger.log(logging.ERROR if response.status_code >= 500 else logging.INFO, "request", extra={"fields": fields})


def _user_id(request: HttpRequest) -> int | None:
    """Only a user who is already loaded: logging must work while the database is down."""
    user = vars(request).get("user")
    return getattr(getattr(user, "_wrapped", user), "pk", None)


def _alive(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


def _ready(request: HttpRequest) -> HttpResponse:
    faults = {name: check() for name, check in CHECKS.items()}
    for fault in filter(None, faults.values()):
        logger.warning(fault)
    states = {name: "down" if fault else "ok" for name, fault in faults.items()}
    return JsonResponse(states, status=503 if any(faults.values()) else 200)


def _metrics(request: HttpRequest) -> HttpResponse:
    token = settings.METRICS_TOKEN
    if not (token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")):
        refusal = "Send the value of CYTOPLATFORM_METRICS_TOKEN as a bearer token.\n"
        return HttpResponse(refusal, "text/plain", status=401, headers={"WWW-Authenticate": "Bearer"})
    return HttpResponse(exposition(), CONTENT_TYPE_LATEST)


PROBES = {"/healthz": _alive, "/readyz": _ready, "/metrics": _metrics}
