"""The OpenAPI schema, and whether the API keeps to it. EXAMPLES=50 makes a longer run."""

import os
from io import StringIO

import pytest
import schemathesis
from django.core.management import call_command
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from apps.projects.models import User
from apps.projects.services import issue_token

pytestmark = pytest.mark.django_db
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture
def application(monkeypatch):
    """The site, inside the test's transaction, where no worker could end a job that it waits for."""
    monkeypatch.setattr("apps.analyses.api.jobs.WaitSerializer.validate", lambda *_: {"wait": 0})
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield get_wsgi_application()
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


def test_the_schema_is_valid_and_has_no_warnings():
    call_command("spectacular", validate=True, fail_on_warn=True, stdout=StringIO())


def test_generated_requests_meet_no_server_error_and_no_mismatch(world, application):
    User.objects.filter(pk=world.users["owner"].pk).update(is_superuser=True)  # to reach the accounts too
    headers = {"Authorization": f"Token {issue_token(user=world.users['owner'], name='test').secret}"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/?format=json", application)
    answered, failures = set(), []

    for result in schema.get_all_operations():
        operation = result.ok()
        listing = "/".join(operation.path.split("/")[:4]) + "/"
        rows = schema[listing]["GET"].Case().call(headers=headers).json()["results"] if listing in set(schema) else []

        @settings(
            max_examples=int(os.environ.get("EXAMPLES", 2)),
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=operation.as_strategy())
        def check(case):
            if rows and "id" in (case.path_parameters or {}):  # noqa: B023
                case.path_parameters["id"] = rows[0]["id"]  # noqa: B023
            with transaction.atomic():
                response = case.call_and_validate(headers=headers, checks=CHECKS)
                transaction.set_rollback(True)
            answered.update([case.operation.label] * (response.status_code < 300))

        try:
            check()
        except (Exception, BaseExceptionGroup) as failure:
            failures.append(f"{operation.label}: {getattr(failure, 'exceptions', failure)!r:.600}")
    assert not failures, "\n".join(failures)
    assert len(answered) > 60
