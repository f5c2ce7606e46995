from django.contrib.auth.forms import AuthenticationForm as MemberLoginForm
from django.http import HttpRequest
from unfold.forms import AuthenticationForm
from unfold.sites import UnfoldAdminSite


class LoginForm(AuthenticationForm):
    confirm_login_allowed = MemberLoginForm.confirm_login_allowed  # Django's admin would insist on staff


class Workbench(UnfoldAdminSite):
    index_title = "Home"

    def has_permission(self, request: HttpRequest) -> bool:
        """Any active user may enter: their roles in projects decide what they see."""
        return request.user.is_active
