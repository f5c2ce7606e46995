"""Single sign-on against a small OpenID Connect provider on loopback, which can be made to lie."""

import hashlib
import json
import threading
import time
from base64 import urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from apps.projects.models import User

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


class Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        endpoints["userinfo_endpoint"] = "person"
        discovery = {"issuer": issuer} | {name: f"{issuer}/{path}" for name, path in endpoints.items()}
        person = {"sub": "7", "preferred_username": "asked", "email": "asked@example.org"}
        self.answer({"/keys": {"keys": [KEY.as_dict(private=False)]}, "/person": person}.get(self.path, discovery))

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        self.answer({"access_token": "x", "token_type": "Bearer", "id_token": self.server.id_tokens.pop(challenge)})

    def answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@pytest.fixture(scope="module")
def provider():
    with HTTPServer(("127.0.0.1", 0), Provider) as server:
        server.issuer, server.id_tokens = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sign_on(db, provider, settings, client, monkeypatch):
    settings.OIDC_ISSUER, settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = provider.issuer, "lab", "secret"
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def flow(name, destination="", key=KEY, state=None, **lies):
        asked = dict(parse_qsl(urlsplit(client.get("/sso/", {"next": destination})["Location"]).query))
        now = int(time.time())
        claims = {
            "iss": provider.issuer,
            "aud": "lab",
            "sub": "7",
            "iat": now,
            "exp": now + 60,
            "nonce": asked["nonce"],
        }
        named = {"preferred_username": name} if name else {}
        token = jwt.encode({"alg": "RS256", "kid": "1"}, claims | named | lies, key)
        provider.id_tokens[asked["code_challenge"]] = token
        return client.get("/sso/finish/", {"code": "c", "state": state or asked["state"]}, follow=True)

    return flow


def test_a_first_login_makes_an_account_without_roles_that_later_logins_find(sign_on, client):
    assert "Log in with your institution" in client.get("/admin/login/").text
    assert "You are in no project yet" in sign_on("user1").text
    client.logout()
    assert sign_on("renamed", "/admin/projects/token/").redirect_chain == [("/admin/projects/token/", 302)]
    assert [(user.username, user.has_usable_password()) for user in User.objects.all()] == [("user1", False)]


def test_a_name_at_the_provider_cannot_take_over_an_account(sign_on, client):
    User.objects.create(username="admin")
    assert "exists already" in sign_on("Admin").text
    assert "_auth_user_id" not in client.session


@pytest.mark.parametrize(
    "lie", [{"state": "x"}, {"key": OTHER_KEY}, {"nonce": "x"}, {"aud": "x"}, {"iss": "x"}, {"exp": 1}]
)
def test_an_answer_that_does_not_check_out_logs_nobody_in(sign_on, lie):
    assert "did not confirm" in sign_on("user1", **lie).text
    assert not User.objects.exists()


def test_a_login_never_leads_to_another_site(sign_on):
    assert sign_on("user1", "//example.invalid/").redirect_chain == [("/admin/", 302)]


def test_a_name_and_an_address_that_only_userinfo_gives_are_asked_for(sign_on):
    sign_on(None)
    assert list(User.objects.values_list("username", "email")) == [("asked", "asked@example.org")]
