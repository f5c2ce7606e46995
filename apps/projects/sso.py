"""Single sign-on by OpenID Connect: the code flow with PKCE, state and nonce."""

import logging
from functools import cache
from typing import TYPE_CHECKING

import msgspec
from django.conf import settings
from django.contrib import auth, messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from apps.projects.models import User
from cytocore.errors import InputError

if TYPE_CHECKING:
    from authlib.integrations.django_client import DjangoOAuth2App
    from authlib.oauth2.rfc6749 import OAuth2Token

logger = logging.getLogger(__name__)


class Claims(msgspec.Struct):
    """What the provider says of a person, under the names of OpenID Connect."""

    iss: str
    sub: str | int
    preferred_username: str | None = None
    email: str | None = None
    given_name: str | None = None
    family_name: str | None = None


def start(request: HttpRequest) -> HttpResponse:
    client, destination = _client(settings.OIDC_ISSUER), request.GET.get("next", "")
    request.session["sso_next"] = destination if url_has_allowed_host_and_scheme(destination, None) else ""
    try:
        return client.authorize_redirect(request, request.build_absolute_uri(reverse("sso-finish")))
    except OSError:
        return _back_to_login(request, "The sign-on provider does not answer.")


def finish(request: HttpRequest) -> HttpResponse:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    client = _client(settings.OIDC_ISSUER)
    try:
        user = _account_of(_claims(client, client.authorize_access_token(request)))
    except InputError as error:
        return _back_to_login(request, str(error))
    except (AuthlibBaseError, JoseError, KeyError, OSError, msgspec.ValidationError) as error:
        logger.warning("Single sign-on failed (%s).", type(error).__name__)
        return _back_to_login(request, "The sign-on provider did not confirm who you are.")
    destination = request.session.pop("sso_next", "")
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    return redirect(destination if destination.startswith("/") else "admin:index")


def _claims(client: "DjangoOAuth2App", token: "OAuth2Token") -> Claims:
    """A provider may give the name and address only at its UserInfo endpoint (OpenID Connect Core 5.4)."""
    signed = dict(token["userinfo"])
    if {"preferred_username", "email"} <= signed.keys() or "userinfo_endpoint" not in client.load_server_metadata():
        return msgspec.convert(signed, Claims)
    asked = dict(client.userinfo(token=token))
    if asked["sub"] != signed["sub"]:
        raise InputError("The sign-on provider described someone else.")
    return msgspec.convert(asked | signed, Claims)


def _account_of(claims: Claims) -> User:
    """Only the provider's subject identifies an account: names and addresses can be claimed by someone else."""
    subject = f"{claims.iss} {claims.sub}"
    user = User.objects.filter(sso_subject=subject).first()
    if user is None:
        name = (claims.preferred_username or claims.email or str(claims.sub))[:150]
        if User.objects.filter(username__iexact=name).exists():
            raise InputError(f'An account "{name}" exists already. Ask an administrator to link it to: {subject}')
        user = User.objects.create_user(
            name,
            claims.email or "",
            first_name=(claims.given_name or "")[:150],
            last_name=(claims.family_name or "")[:150],
            sso_subject=subject,
        )
    if not user.is_active:
        raise InputError("Your account is deactivated.")
    return user


def _back_to_login(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect("admin:login")


@cache
def _client(issuer: str) -> "DjangoOAuth2App":
    if not issuer:
        raise Http404
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "institution",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256", "default_timeout": 10},
    )
