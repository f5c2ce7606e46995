from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm as MemberLoginForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite

from apps.projects.throttling import over_allowance
from cytoplatform.guards import too_many


class LoginForm(AuthenticationForm):
    confirm_login_allowed = MemberLoginForm.confirm_login_allowed  # Django's admin would insist on staff
    error_messages = MemberLoginForm.error_messages


class Workbench(UnfoldAdminSite):
    index_title = "Home"
    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        """Any active user may enter: their roles in projects decide what they see."""
        return request.user.is_active

    def admin_view(self, view: Callable[..., HttpResponse], cacheable: bool = False) -> Any:
        @wraps(view)
        def throttled(request: Any, *args: Any, **kwargs: Any) -> HttpResponse:
            if over_allowance(request.user.pk):
                return too_many(request, "Too many requests. Try again in a minute.")
            return view(request, *args, **kwargs)

        return super().admin_view(throttled, cacheable)

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        return super().login(request, {"sso_name": settings.OIDC_ISSUER and settings.OIDC_NAME})

    def app_index(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """Navigation follows the work, so Django's apps have no pages."""
        return redirect("admin:index")
