from collections.abc import Callable, Mapping
from functools import partial, wraps

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.forms import AuthenticationForm as MemberLoginForm
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import URLPattern, URLResolver, path
from django.utils.http import url_has_allowed_host_and_scheme
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from apps.core.errors import refusal_of
from apps.jobs.queue import queue_view
from apps.projects.requests import UserRequest
from apps.projects.submissions import only_once
from apps.projects.throttling import over_allowance
from cytoplatform.guards import too_many
from cytoplatform.manual import manual_view


class LoginForm(AuthenticationForm):
    confirm_login_allowed = MemberLoginForm.confirm_login_allowed  # Django's admin would insist on staff
    error_messages = MemberLoginForm.error_messages


class Workbench(UnfoldAdminSite):
    index_title = "Home"
    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        """Any active user may enter: their roles in projects decide what they see."""
        return request.user.is_active

    def get_urls(self) -> list[URLPattern | URLResolver]:
        # That shortcut looks up a row of any table, which would tell what exists in other projects.
        own = [url for url in super().get_urls() if getattr(url, "name", None) != "view_on_site"]
        return [
            path("manual/<path:name>", self.admin_view(manual_view), name="manual"),
            path("queue/", self.admin_view(queue_view), name="queue"),
            *own,
        ]

    def admin_view(
        self, view: Callable[..., HttpResponseBase], cacheable: bool = False
    ) -> Callable[..., HttpResponseBase]:
        @wraps(view)
        def guarded(request: UserRequest, *args: object, **kwargs: object) -> HttpResponseBase:
            if over_allowance(request.user.pk):
                return too_many(request, "Too many requests. Try again in a minute.")
            try:
                return only_once(request, partial(view, request, *args, **kwargs))
            except Exception as error:
                if reason := refusal_of(error):
                    return _refusal(request, reason)
                raise

        return super().admin_view(guarded, cacheable)

    def login(self, request: HttpRequest, extra_context: Mapping[str, object] | None = None) -> HttpResponse:
        return super().login(request, {"sso_name": settings.OIDC_ISSUER and settings.OIDC_NAME})

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[object]:
        """Django would build its own menu for every page, and none shows it."""
        return []

    def app_index(self, request: HttpRequest, *args: object, **kwargs: object) -> HttpResponse:
        """Navigation follows the work, so Django's apps have no pages."""
        return redirect("admin:index")


def _refusal(request: HttpRequest, reason: str) -> HttpResponse:
    """A refused form leads back to the page that it was on."""
    if request.method != "POST":
        return render(request, "400.html", {"reason": reason}, status=400)
    messages.error(request, reason)
    origin = request.headers.get("Referer", "")
    return redirect(origin if url_has_allowed_host_and_scheme(origin, request.get_host()) else request.get_full_path())
