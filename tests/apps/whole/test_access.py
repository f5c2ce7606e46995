"""Every route of the URL table, as an anonymous user, an outsider and each role."""

import re
from contextlib import contextmanager

import pytest
from django.contrib import admin
from django.db import transaction

from apps.analyses.analysis import analyses
from apps.audit.models import Entry
from apps.cohorts.models import Cohort, Sample
from apps.flow.models import Tube
from apps.projects.models import Action, Project, Restricted, Token, User
from apps.projects.services import create_project
from tests.apps.whole.routes import walk

pytestmark = pytest.mark.django_db

PUBLIC = {"admin:login", "sso-start", "sso-finish", "schema", "api-docs"}
NO_SUCH_ID = 987654
FOR_MANAGERS = {"api:tubes-original", "admin:flow_tube_original"}
ORDINARY_PAGES = ("-list", "-detail", "report", "_changelist", "_change", "_add", "_delete", "_history")
ANALYSTS_CHANGE = (
    "populations.populationset",
    "jobs.",
    "analyses.snapshot",
    "diagnosis.",
    "expression.expressionanalysis",
)


@pytest.fixture(scope="module")
def routes(world):
    return list(walk(world))


@pytest.fixture(autouse=True)
def _no_throttle(settings):
    settings.REQUESTS_PER_MINUTE = 10**6


@pytest.fixture
def outsider(world):
    """A superuser, who owns another project with a cohort."""
    user = User.objects.create(username="outsider", is_staff=True, is_superuser=True)
    user.cohort = Cohort.objects.create(project=create_project(user=user, name="elsewhere"), name="own")
    return user


@contextmanager
def changes_to(world):
    """Gives the kinds of record that were written, and undoes it all."""
    changed, since = set(), Entry.objects.first().pk
    with transaction.atomic():
        yield changed
        entries = Entry.objects.filter(pk__gt=since, project=world.project).exclude(action__in=["read", "download"])
        changed |= set(entries.values_list("model", flat=True))
        transaction.set_rollback(True)


def text_of(response):
    return b"".join(response).decode(errors="replace").lower()


def plausible_body(world, route, owners_api):
    """A request that the owner could make, so that a refusal is due to who asks and not to what is asked."""
    samples, tubes = (list(model.objects.values_list("pk", flat=True)[:2]) for model in (Sample, Tube))
    cohort = Cohort.objects.get(project=world.project, flow_setup__isnull=False)
    body = {"project": world.project.pk, "cohort": cohort.pk, "samples": samples, "tubes": tubes, "post": "yes"}
    if route.is_private and route.model is not Token and route.name.startswith("api:"):
        shown = owners_api.get(f"/api/v1/{route.address.split('/')[3]}/{route.row.pk}/")
        body |= {key: value for key, value in shown.json().items() if value is not None}
    body |= dict.fromkeys(["name", "description", "code", "value", "exclusion", "reason", "alias", "notes"], "changed")
    special = {
        "withdraw": lambda: {"confirm": route.row.code},
        "cohorts-add": lambda: {"samples": samples},
        "cohorts-remove": lambda: {"samples": samples},
        "cohort-recipes-detail": lambda: {"preset": "none"},
        "jobs-list": lambda: {"kind": "extract_features", "cohort": cohort.pk, "params": {"dataset": "flow"}},
        "-bulk": lambda: [body],
    }
    return next((make() for ending, make in special.items() if route.name.endswith(ending)), body)


def send(client, route, method, address, body):
    """Keys that the endpoint does not know are taken out of the body, for good."""
    if not route.name.startswith("api:"):
        return client.post(address, body)
    response = getattr(client, method)(address, body, content_type="application/json")
    errors = response.json()["errors"] if response.status_code == 400 else []
    unknown = [error["field"].rpartition(".")[2] for error in errors if error["code"] == "unknown"]
    for key in unknown:
        del (body[0] if isinstance(body, list) else body)[key]
    return send(client, route, method, address, body) if unknown else response


def test_without_a_login_only_the_login_and_the_schema_answer(world, routes, client):
    for route in routes:
        if route.name not in PUBLIC:
            for method in route.methods:
                response = getattr(client, method)(route.address)
                refused = response.status_code == 401 or response.get("Location", "").startswith("/admin/login/")
                assert refused, (method, route.name, response.status_code)


def test_an_outsider_sees_nothing_and_cannot_tell_what_exists(world, routes, outsider, admin_as):
    client = admin_as(outsider)
    for route in routes:
        if "get" in route.methods and route.name not in PUBLIC:
            response = client.get(route.address)
            text = re.sub(rf"{world.secret}-\w+|{world.secret} token", "", text_of(response))  # accounts are theirs
            assert world.secret not in text, route.name
            assert response.status_code < 500
            if route.names_a_row and route.model is not Token:
                absent = client.get(route.address_of(NO_SUCH_ID))
                assert response.status_code == absent.status_code in (403, 404), route.name


def test_counts_filters_searches_and_autocompletes_show_an_outsider_nothing(world, routes, outsider, admin_as):
    client = admin_as(outsider)
    User.objects.filter(pk=outsider.pk).update(is_superuser=False)
    for route in routes:
        if route.is_private and route.name.endswith(("-list", "_changelist")):
            relations = [field for field in route.model._meta.concrete_fields if field.is_relation]
            queries = [{field.name: field.value_from_object(route.row)} for field in relations]
            for query in [query for query in queries if all(query.values())][:3]:
                there, absent = (client.get(route.address, each) for each in (query, dict.fromkeys(query, NO_SUCH_ID)))
                assert there.status_code == absent.status_code, (route.name, query)
                assert world.secret not in text_of(there), (route.name, query)
                if route.name.startswith("api:") and there.status_code == 200:
                    assert there.json()["count"] == absent.json()["count"], (route.name, query)
    completed = 0
    for model in admin.site._registry:
        for field in model._meta.get_fields():
            if field.is_relation and field.concrete:
                query = {
                    "app_label": model._meta.app_label,
                    "model_name": model._meta.model_name,
                    "field_name": field.name,
                }
                response = client.get("/admin/autocomplete/", query)
                assert world.secret not in text_of(response), query
                completed += response.status_code == 200
    assert completed > 5
    assert world.secret not in text_of(client.get("/admin/search/", {"s": world.secret[:3], "extended": 1}))


def test_each_role_reads_what_it_may(world, routes, admin_as):
    clients = {role: admin_as(user) for role, user in world.users.items()}
    for route in routes:
        if "get" in route.methods and route.name not in PUBLIC:
            needs = Action.CURATE if route.name in FOR_MANAGERS else getattr(route.model, "view_action", Action.VIEW)
            for action, (role, client) in zip(Action, clients.items(), strict=True):
                response = client.get(route.address)
                text = text_of(response)
                assert response.status_code < 500, (role, route.name)
                if action < Action.CURATE:
                    assert world.file_name not in text, (role, route.name)
                if action < needs and route.names_a_row:
                    assert response.status_code in (403, 404), (role, route.name)
                if response.status_code == 200 and route.name.startswith("api:") and action >= needs:
                    break  # a higher role gets the same


def test_each_role_changes_only_what_it_may(world, routes, outsider, admin_as):
    clients = {role: admin_as(user) for role, user in (world.users | {"outsider": outsider}).items()}
    changed_by = {role: set() for role in clients}
    for route in routes:
        for method in set(route.methods) - {"get"} if route.is_private else ():
            address, body = route.address, plausible_body(world, route, clients["owner"])
            for role, client in clients.items():
                if role == "owner" or (role == "manager" and route.name.endswith("withdraw")):
                    continue  # the erasure of files cannot be rolled back
                with changes_to(world) as changed:
                    response = send(client, route, method, address, body)
                assert response.status_code < 500, (role, method, route.name)
                changed_by[role] |= {(model, route.name) for model in changed if model != "projects.token"}
                if role == "outsider":
                    assert world.secret not in text_of(response).replace(f"{world.secret}-", ""), route.name
    assert changed_by["outsider"] == changed_by["viewer"] == set()
    assert ("jobs.job", "api:jobs-list") in changed_by["analyst"]
    assert not [(model, name) for model, name in changed_by["analyst"] if not model.startswith(ANALYSTS_CHANGE)]
    assert len({name for _, name in changed_by["manager"]}) > 20, "The requests are too wrong to prove anything."
    assert not [model for model, _ in changed_by["manager"] if model.startswith("projects.")]


def test_bulk_actions_reach_only_what_the_user_may_change(world, routes, outsider, admin_as):
    for user in (outsider, world.users["viewer"]):
        create_project(user=user, name=f"of {user}")  # so that the pages offer every action
        client = admin_as(user)
        for route in routes:
            if route.is_private and route.model is not Token and route.name.endswith("_changelist"):
                form = client.get(route.address).context["action_form"]
                for action, _ in form.fields["action"].choices[1:] if form else ():
                    body = {"action": action, "_selected_action": route.row.pk, "post": "yes", "apply": "1"}
                    with changes_to(world) as changed:
                        response = client.post(route.address, body | {"name": "x", "value": "x", "reason": "x"})
                    assert not changed, (route.name, action)
                    assert user != outsider or world.secret not in text_of(response).replace(f"{world.secret}-", "")


def test_another_projects_rows_cannot_be_named_as_foreign_keys(world, routes, outsider, admin_as):
    client, owner = admin_as(outsider), admin_as(world.users["owner"])
    for route in routes:
        if route.is_private and route.name.startswith("api:") and "post" in route.methods and not route.arguments:
            body = plausible_body(world, route, owner)
            for each in body if isinstance(body, list) else [body]:
                each |= {"project": outsider.cohort.project_id, "user": outsider.username, "role": "owner"}
            with changes_to(world) as changed:
                response = send(client, route, "post", route.address, body)
                strays = [model for model in admin.site._registry if _points_into(world, model)]
            assert response.status_code < 500 and not changed and not strays, route.name


def _points_into(world, model):
    if not issubclass(model, Restricted) or model is Project:
        return False
    relations = [f for f in model._meta.get_fields() if f.concrete and hasattr(f.related_model, "project")]
    elsewhere = model.objects.exclude(project=world.project)
    return any(elsewhere.filter(**{f"{field.name}__project": world.project}).exists() for field in relations)


def test_job_parameters_cannot_name_another_projects_rows(world, outsider, admin_as):
    client, named = admin_as(outsider), 0
    for kind, analysis in analyses().items():
        assert world.secret not in text_of(client.get(f"/admin/cohorts/cohort/{outsider.cohort.pk}/analyse/{kind}/"))
        for name, field in analysis.params.fields().items():
            rows = getattr(getattr(field, "child_relation", field), "queryset", None)
            if rows is not None:
                pk = rows.model.objects.filter(project=world.project).first().pk
                params = {name: [pk] if hasattr(field, "child_relation") else pk}
                body = {"kind": kind, "cohort": outsider.cohort.pk, "params": params}
                errors = client.post("/api/v1/jobs/", body, content_type="application/json").json()["errors"]
                assert (f"params.{name}", "does_not_exist") in [(each["field"], each["code"]) for each in errors]
                named += 1
    assert named >= 2


def test_every_page_for_people_opens_for_the_owner_without_a_foreign_asset(world, routes, admin_as):
    client = admin_as(world.users["owner"])
    for route in routes:
        if route.name.endswith(("_changelist", "_change")) and route.is_private:
            page = client.get(route.address)
            assert page.status_code == 200, route.name
            assert not re.search(r'src="(https?:)?//|<script>', page.text), route.name


def test_every_download_is_in_the_trail(world, routes, admin_as):
    client, downloads = admin_as(world.users["owner"]), 0
    for route in routes:
        if "get" in route.methods and route.is_private and not route.name.endswith(ORDINARY_PAGES):
            response = client.get(route.address)
            if response.get("Content-Disposition", "").startswith("attachment"):
                assert Entry.objects.filter(action="download", route=route.address).exists(), route.name
                downloads += 1
    assert downloads > 20


def test_no_endpoint_ignores_a_misspelt_key(world, routes, admin_as):
    client = admin_as(world.users["owner"])
    for route in routes:
        for method in {"post", "patch"} & set(route.methods) if route.name.startswith("api:") else ():
            if not route.name.endswith(("-cancel", "-again", "-anew", "-preview", "-commit")):  # they take no body
                body = [{"misspelt": 1}] if route.name in ("api:samples-bulk", "api:patients-bulk") else {"misspelt": 1}
                response = getattr(client, method)(route.address, body, content_type="application/json")
                if response.status_code == 415:
                    response = client.post(route.address, body)
                assert response.status_code == 403 or "misspelt" in response.json()["errors"][0]["field"], route.name
