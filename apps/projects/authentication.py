from typing import TYPE_CHECKING

from django.utils.timezone import now
from drf_spectacular.authentication import BasicScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.request import Request

from apps.projects.models import Token, User

if TYPE_CHECKING:  # DRF's views import the settings that name this module
    from drf_spectacular.openapi import AutoSchema
    from rest_framework.views import APIView


class TokenAuthentication(authentication.TokenAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        """A header that holds no valid token is refused: a browser's login must not do the work in its place."""
        scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() in ("", "basic"):
            return None
        if scheme.lower() not in ("token", "bearer"):
            raise AuthenticationFailed("Send the token as `Authorization: Token SECRET`.")
        return self.authenticate_credentials(secret.strip())

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        valid = Token.objects.filter(digest=Token.digest_of(key), expiry__gt=now(), user__is_active=True)
        token = valid.select_related("user").first()
        if token is None:
            raise AuthenticationFailed("This token is unknown, expired or revoked.")
        token.user.token = token
        return token.user, token


class PasswordAuthentication(authentication.BasicAuthentication):
    def authenticate_credentials(self, userid: str, password: str, request: Request | None = None) -> tuple[User, None]:
        # django-axes marks the request that it is given, and its middleware looks at Django's own.
        return super().authenticate_credentials(userid, password, getattr(request, "_request", None))


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: "AutoSchema") -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "The token's secret alone."}


class PasswordScheme(BasicScheme):
    target_class = "apps.projects.authentication.PasswordAuthentication"


class IsAuthenticatedWithinScope(IsAuthenticated):
    message = "This token is read-only."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        read_only = isinstance(request.auth, Token) and request.auth.read_only
        return super().has_permission(request, view) and (request.method in SAFE_METHODS or not read_only)
