"""What an installation that other people reach must satisfy before it starts."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks
from django.core.exceptions import ImproperlyConfigured

LOOPBACK = {"localhost", "127.0.0.1", "::1"}
SHORTEST_TOKEN = 20


@checks.register(checks.Tags.security, deploy=True)
def check_production(**_: object) -> list[checks.CheckMessage]:
    return [checks.Error(message, id=f"cytoplatform.E{number:03}") for number, message in _unsafe_settings()]


def refuse_unsafe_settings() -> None:
    if not settings.SITE_URL:
        return
    found = checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True)
    if problems := [f"- {each.msg}" for each in found if each.is_serious(checks.WARNING) and not each.is_silenced()]:
        raise ImproperlyConfigured("\n".join(["These settings are not safe for production:", *problems]))


def _unsafe_settings() -> Iterator[tuple[int, str]]:
    site, redis = urlsplit(settings.SITE_URL), urlsplit(settings.REDIS_URL)
    if site.scheme != "https" or not site.hostname or site.path:
        yield 1, "CYTOPLATFORM_URL must be the site's https address without a path, such as https://cyto.example.org."
    if "*" in settings.ALLOWED_HOSTS:
        yield 2, "ALLOWED_HOSTS must name the site's hosts, not '*'."
    if redis.hostname and redis.hostname not in LOOPBACK and not redis.password:
        yield 3, "REDIS_URL must hold a password: whoever can write to Redis commands the workers."
    if 0 < len(settings.METRICS_TOKEN) < SHORTEST_TOKEN:
        yield 4, f"CYTOPLATFORM_METRICS_TOKEN must have at least {SHORTEST_TOKEN} characters."
    if settings.OIDC_ISSUER and not settings.OIDC_ISSUER.startswith("https://"):
        yield 5, "OIDC_ISSUER must be an https address."
