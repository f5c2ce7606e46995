"""What holds for every request: the content security policy, and refusals in the caller's own format."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views import defaults

CONTENT_SECURITY_POLICY = "; ".join(
    [
        "default-src 'self'",
        "script-src 'self' 'unsafe-eval'",  # Unfold's Alpine.js evaluates its attributes
        "style-src 'self' 'unsafe-inline'",
        "img-src 'self' data: blob:",
        "object-src 'none'",
        "base-uri 'none'",
        "form-action 'self'",
        "frame-ancestors 'none'",
    ]
)


def guard(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):  # PostgreSQL holds no such text
            response = _api_error(400, "invalid", "The address contains a null character.")
        elif "Transfer-Encoding" in request.headers and not request.META.get("CONTENT_LENGTH"):
            # Django would take such a body for an empty one.
            response = _api_error(411, "length_required", "Send the body with a Content-Length, not in chunks.")
        else:
            response = respond(request)
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return middleware


def too_many(request: HttpRequest, reason: str) -> HttpResponse:
    if _is_api(request):
        return _api_error(429, "throttled", reason)
    return render(request, "429.html", {"reason": reason}, status=429)


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    minutes = settings.AXES_COOLOFF_TIME.total_seconds() / 60
    return too_many(request, f"Too many wrong passwords. This account is locked for {minutes:.0f} minutes.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if _is_api(request):
        return _api_error(404, "not_found", "There is no such endpoint. Addresses end with a slash.")
    return defaults.page_not_found(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    if _is_api(request):
        return _api_error(500, "server_error", "The server met a fault. Its log has the details.")
    return defaults.server_error(request)


def _is_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def _api_error(status: int, code: str, message: str) -> HttpResponse:
    return JsonResponse({"errors": [{"field": None, "code": code, "message": message}]}, status=status)
