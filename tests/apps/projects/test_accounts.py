import gc
from base64 import b64encode
from datetime import timedelta

import pytest
from django.contrib.sessions.models import Session
from django.utils import timezone

from apps.projects.models import Membership, Project, Token
from apps.projects.services import create_project
from apps.projects.throttling import _redis

PASSWORD = "correct horse battery"


@pytest.fixture
def user(member, settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # quick
    user = member()
    user.set_password(PASSWORD)
    user.save()
    return user


def basic(user, password):
    return {"Authorization": "Basic " + b64encode(f"{user}:{password}".encode()).decode()}


def test_a_password_gives_a_token_that_is_stored_hashed_and_can_be_revoked(user, client):
    issued = client.post("/api/v1/tokens/", {"name": "script"}, headers=basic(user, PASSWORD)).json()
    headers = {"Authorization": f"Token {issued['token']}"}
    assert issued["token"] not in str(list(Token.objects.values()))
    assert client.get("/api/v1/tokens/", headers=headers).json()["results"][0]["token"] is None
    assert client.post("/api/v1/tokens/", {"name": "another"}, headers=headers).status_code == 403
    assert client.delete(f"/api/v1/tokens/{issued['id']}/", headers=headers).status_code == 204
    assert client.get("/api/v1/projects/", headers=headers).status_code == 401


def test_a_token_expires_and_dies_with_its_account(user, member, api_as):
    member()  # another owner
    expired, orphaned = api_as(user), api_as(user)
    Token.objects.filter(pk=Token.objects.last().pk).update(expiry=timezone.now())
    assert [api.get("/api/v1/projects/").status_code for api in (expired, orphaned)] == [401, 200]
    user.is_active = False
    user.save()
    assert orphaned.get("/api/v1/projects/").status_code == 401


def test_a_token_can_be_read_only_or_limited_to_a_project(user, project, api_as):
    other = create_project(user=user, name="other")
    assert api_as(user, read_only=True).patch(f"/api/v1/projects/{project.pk}/", {"name": "x"}).status_code == 403
    limited = api_as(user, project=project)
    assert [row["id"] for row in limited.get("/api/v1/projects/").json()["results"]] == [project.pk]
    assert limited.get(f"/api/v1/projects/{other.pk}/").status_code == 404
    assert limited.post("/api/v1/projects/", {"name": "third"}).status_code == 403


@pytest.mark.parametrize("through", ["admin", "api"])
def test_five_wrong_passwords_lock_the_account(user, client, through):
    for _ in range(5):
        if through == "api":
            client.post("/api/v1/tokens/", headers=basic(user, "wrong"))
        else:
            client.post("/admin/login/", {"username": user.username, "password": "wrong"})
    assert client.post("/admin/login/", {"username": user.username, "password": PASSWORD}).status_code == 429
    assert client.post("/api/v1/tokens/", {"name": "x"}, headers=basic(user, PASSWORD)).status_code == 429


def test_a_login_lasts_while_it_is_used_and_ends_when_idle(user, client):
    client.post("/admin/login/", {"username": user.username, "password": PASSWORD})
    Session.objects.update(expire_date=timezone.now() + timedelta(minutes=1))
    assert client.get("/admin/").status_code == 200
    assert Session.objects.get().expire_date > timezone.now() + timedelta(minutes=29)
    Session.objects.update(expire_date=timezone.now())
    assert client.get("/admin/").status_code == 302


def test_requests_past_the_allowance_are_refused(user, api_as, admin_as, settings, monkeypatch):
    settings.REQUESTS_PER_MINUTE = 2
    monkeypatch.setattr("apps.projects.throttling._minute", lambda: "fixed")
    api = api_as(user)
    assert [api.get("/api/v1/projects/").status_code for _ in range(3)] == [200, 200, 429]
    assert admin_as(user).get("/admin/").status_code == 429


def test_a_project_keeps_an_owner(user, api_as):
    address = f"/api/v1/memberships/{Membership.objects.get().pk}/"
    assert api_as(user).patch(address, {"role": "viewer"}).status_code == 400
    assert api_as(user).delete(address).status_code == 400


def test_an_edit_of_a_stale_copy_is_refused(user, project, api_as, admin_as):
    api, client, address = api_as(user), admin_as(user), f"/api/v1/projects/{project.pk}/"
    opened = {"If-Match": api.get(address)["ETag"]}
    page = client.get(project.get_absolute_url())
    assert api.patch(address, {"name": "first"}, headers=opened).status_code == 200
    assert api.patch(address, {"name": "second"}, headers=opened).status_code == 412
    form = {"name": "third", "_fingerprint": page.context["fingerprint"]}
    assert "Someone else changed this" in client.post(project.get_absolute_url(), form, follow=True).text
    assert Project.objects.get().name == "first"


@pytest.mark.parametrize("address", ["/api/v1/nothing/", "/api/v1/projects/?name=%00", "/api/v1/projects/?page=x"])
def test_every_refusal_has_one_shape(user, api_as, address):
    answer = api_as(user).get(address)
    assert list(answer.json()["errors"][0]) == ["field", "code", "message"]
    assert "default-src 'self'" in answer["Content-Security-Policy"]


def test_a_client_that_loses_the_race_for_the_cache_leaves_its_connection_open(services, settings):
    client = _redis.__wrapped__(settings.REDIS_URL)
    connection = client.connection_pool.get_connection()
    connection.send_command("PING")
    del client
    gc.collect()
    assert connection.read_response() == b"PONG"
