import json
import logging

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError

from apps.jobs.models import Job, Part
from apps.projects.services import ensure_default_owner, find_project
from cytoplatform.operations import web
from cytoplatform.operations.first_login import describe_login
from cytoplatform.operations.logs import JSONFormatter
from cytoplatform.operations.production import refuse_unsafe_settings


def test_liveness_needs_no_login_no_database_and_no_known_host(client):
    assert client.get("/healthz", headers={"Host": "container"}).json() == {"status": "ok"}


def test_readiness_names_the_server_that_is_down_and_nothing_more(client, db, settings, tmp_path):
    assert client.get("/readyz").status_code == 200
    settings.CELERY_BROKER_URL = f"redis+socket://{tmp_path}/none"
    down = client.get("/readyz")
    assert (down.status_code, down.json()) == (503, {"database": "ok", "queue": "down", "storage": "ok"})


@pytest.mark.parametrize(("token", "sent"), [("", "Bearer "), ("right", "Bearer wrong"), ("right", "")])
def test_metrics_need_their_token(client, settings, token, sent):
    settings.METRICS_TOKEN = token
    assert client.get("/metrics", headers={"Authorization": sent}).status_code == 401


def test_metrics_show_the_backlog(client, db, settings):
    user = ensure_default_owner()
    job = Job.objects.create(project=find_project(user, "default"), user=user, kind="train")
    Part.objects.create(job=job, stage=0, queue="long")
    Part.objects.create(job=job, stage=0, queue="long", status="running", renewed="2020-01-01T00:00Z")
    settings.METRICS_TOKEN = "right"
    lines = client.get("/metrics", headers={"Authorization": "Bearer right"}).text.splitlines()
    assert 'cytoplatform_jobs{kind="train",status="queued"} 1.0' in lines
    assert 'cytoplatform_parts{queue="long",state="waiting"} 1.0' in lines
    assert 'cytoplatform_parts{queue="long",state="lapsed"} 1.0' in lines
    assert 'cytoplatform_parts{queue="short",state="waiting"} 0.0' in lines


def test_a_request_is_logged_by_its_view_and_user_and_not_by_its_query(client, db, caplog):
    client.force_login(user := ensure_default_owner())
    with caplog.at_level(logging.INFO):
        response = client.get("/api/v1/jobs/?search=Jane")
    [line] = [JSONFormatter().format(record) for record in caplog.records]
    expected = {"view": "api:jobs-list", "status": 200, "user": user.pk, "request": response["X-Request-ID"]}
    assert json.loads(line).items() >= expected.items()
    assert "Jane" not in line


def test_an_exception_is_logged_by_type_and_place_and_not_by_its_text(caplog):
    try:
        float("Jane")
    except ValueError:
        logging.getLogger("apps").exception("failed")
    line = JSONFormatter().format(caplog.records[0])
    assert json.loads(line)["exception"] == "ValueError"
    assert __file__ in line
    assert "Jane" not in line


@pytest.fixture
def production(settings):
    settings.SITE_URL = "https://localhost"
    settings.SECURE_SSL_REDIRECT = settings.SESSION_COOKIE_SECURE = settings.CSRF_COOKIE_SECURE = True
    settings.SECURE_HSTS_SECONDS = 3600
    settings.SECURE_HSTS_INCLUDE_SUBDOMAINS = settings.SECURE_HSTS_PRELOAD = True
    refuse_unsafe_settings()
    return settings


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("SITE_URL", "http://localhost", "CYTOPLATFORM_URL"),
        ("SECRET_KEY", "secret", "SECRET_KEY"),
        ("ALLOWED_HOSTS", ["*"], "ALLOWED_HOSTS"),
        ("DEBUG", True, "DEBUG"),
        ("REDIS_URL", "redis://redis.invalid", "REDIS_URL"),
        ("METRICS_TOKEN", "short", "CYTOPLATFORM_METRICS_TOKEN"),
        ("OIDC_ISSUER", "http://localhost", "OIDC_ISSUER"),
    ],
)
def test_production_refuses_an_unsafe_setting_by_name(production, name, value, named):
    setattr(production, name, value)
    with pytest.raises(ImproperlyConfigured, match=named):
        refuse_unsafe_settings()


def test_only_production_listens_beyond_loopback():
    with pytest.raises(CommandError, match="CYTOPLATFORM_URL"):
        web.listen("0.0.0.0", 0)


def test_a_port_in_use_is_named():
    with web.listen("127.0.0.1", 0) as taken, pytest.raises(CommandError, match="already in use"):
        web.listen("127.0.0.1", taken.getsockname()[1])


def test_the_first_password_is_shown_until_it_is_changed(db, settings, tmp_path):
    settings.HOME, settings.PASSWORD_HASHERS = tmp_path, ["django.contrib.auth.hashers.MD5PasswordHasher"]
    first = describe_login()
    user = ensure_default_owner()
    assert user.check_password(first.split()[-1])
    assert describe_login() == first
    user.set_password("a password of my own")
    user.save()
    assert "changepassword" in describe_login()
    assert not list(tmp_path.iterdir())
