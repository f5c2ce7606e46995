"""Nobody is locked out, no name is ambiguous, and no request is taken for another."""

import ssl

import pytest
from kombu import Connection
from redis import ConnectionPool

from apps.audit.models import Entry
from apps.core.redis_urls import checking_certificates
from apps.projects.models import Membership, User
from apps.projects.services import issue_token


@pytest.fixture
def root(db):
    return User.objects.create(username="root", is_superuser=True)


def test_names_that_differ_only_in_case_are_refused(root, project, api_as, admin_as):
    api = api_as(root)
    assert api.post("/api/v1/users/", {"username": "Bea"}).status_code == 201
    assert api.post("/api/v1/users/", {"username": "bea"}).json()["errors"][0]["field"] == "username"
    assert api.post("/api/v1/projects/", {"name": "LAB"}).json()["errors"][0]["field"] == "name"
    assert "name is taken" in admin_as(root).post("/admin/projects/project/add/", {"name": "Lab"}).text


def test_the_last_superuser_and_a_projects_last_owner_stay_active(root, member, api_as):
    api, owner, heir = api_as(root), member("owner"), member("viewer")
    assert "only active superuser" in api.patch(f"/api/v1/users/{root.pk}/", {"is_active": False}).text
    assert "only active owner" in api.patch(f"/api/v1/users/{owner.pk}/", {"is_active": False}).text
    assert api.patch(f"/api/v1/users/{owner.pk}/", {"is_active": False, "successor": heir.username}).status_code == 200
    assert Membership.objects.get(user=heir).role == "owner"


def test_a_projects_page_is_saved_though_a_member_is_inactive(project, member, admin_as):
    client = admin_as(member("owner"))
    User.objects.filter(pk=member("viewer").pk).update(is_active=False)
    form = {"name": "renamed", "memberships-TOTAL_FORMS": 2, "memberships-INITIAL_FORMS": 2}
    for number, each in enumerate(Membership.objects.all()):
        form |= {f"memberships-{number}-id": each.pk, f"memberships-{number}-role": each.role}
    assert client.post(project.get_absolute_url(), form).status_code == 302
    project.refresh_from_db()
    assert project.name == "renamed"


def test_the_trail_names_the_member_and_the_project_of_a_role(project, member):
    viewer = member("viewer")
    Membership.objects.update(role="analyst")
    assert str(Entry.objects.first()) == f"Changed membership: {viewer} in lab"


def test_a_chunked_body_is_refused_and_not_taken_for_an_empty_one(project, member, api_as):
    chunked = {"HTTP_TRANSFER_ENCODING": "chunked", "CONTENT_LENGTH": ""}
    assert api_as(member()).patch(f"/api/v1/projects/{project.pk}/", {"name": "x"}, **chunked).status_code == 411


def test_a_token_given_in_the_reference_is_used_and_not_the_browsers_login(project, member, admin_as):
    user = member()
    browser, secret = admin_as(user), issue_token(user=user, name="reading", read_only=True).secret

    def rename(header):
        address = f"/api/v1/projects/{project.pk}/"
        return browser.patch(address, {"name": "x"}, "application/json", headers={"Authorization": header}).status_code

    assert [rename(f"Bearer {secret}"), rename(secret), rename("Bearer wrong")] == [403, 401, 401]


def test_the_apis_root_lists_its_endpoints(member, api_as):
    assert api_as(member()).get("/api/v1/").json()["cohorts"].endswith("/api/v1/cohorts/")


@pytest.mark.parametrize("options", ["", "?ssl_cert_reqs=CERT_REQUIRED", "?ssl_cert_reqs=required"])
def test_both_clients_of_redis_check_its_certificate(options):
    url = checking_certificates(f"rediss://127.0.0.1:6379/0{options}")
    assert Connection(url).ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}
    unconnected = ConnectionPool.from_url(url).make_connection()
    assert (unconnected.cert_reqs, unconnected.check_hostname) == (ssl.CERT_REQUIRED, True)
