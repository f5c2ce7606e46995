"""Against a real OpenID Connect provider on loopback."""

import pytest
import requests
from oidc_provider_mock import run_server_in_thread

from apps.projects.models import User


@pytest.fixture(scope="module")
def issuer():
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread() as server:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        patch.setenv("no_proxy", "localhost")
        yield f"http://localhost:{server.server_port}"


@pytest.fixture
def approve(db, issuer, settings, client):
    """Logs in at the provider, and gives the address that it sends the browser back to."""
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = issuer, "cytoplatform", "secret"
    settings.ALLOWED_HOSTS = ["localhost"]
    client.defaults["SERVER_NAME"] = "localhost"

    def at_provider(subject, name, destination=""):
        requests.put(f"{issuer}/users/{subject}", json={"preferred_username": name}).raise_for_status()
        address = client.get("/sso/", {"next": destination})["Location"]
        assert "code_challenge=" in address
        return requests.post(address, data={"sub": subject}, allow_redirects=False).headers["Location"]

    return at_provider


def test_a_first_login_makes_an_account_without_roles_that_later_logins_find(approve, client):
    assert "Log in with your institution" in client.get("/admin/login/").text
    assert "You are in no project yet" in client.get(approve("s1", "user1"), follow=True).text
    client.logout()
    assert client.get(approve("s1", "renamed", "/admin/jobs/job/"))["Location"] == "/admin/jobs/job/"
    assert [(user.username, user.has_usable_password()) for user in User.objects.all()] == [("user1", False)]


def test_a_name_at_the_provider_cannot_take_over_an_account(approve, client):
    User.objects.create(username="admin")
    assert "exists already" in client.get(approve("s2", "Admin"), follow=True).text
    assert "_auth_user_id" not in client.session


def test_an_answer_with_another_state_logs_nobody_in(approve, client):
    page = client.get(approve("s3", "user3").replace("state=", "state=x"), follow=True)
    assert "did not confirm" in page.text
    assert not User.objects.exists()


def test_a_login_never_leads_to_another_site(approve, client):
    assert client.get(approve("s4", "user4", "//example.invalid/"))["Location"] == "/admin/"
