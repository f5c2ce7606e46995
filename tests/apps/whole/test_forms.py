"""Every form of the admin, found by opening its page, and sent as people send forms by mistake."""

from html.parser import HTMLParser
from urllib.parse import urljoin

import pytest
from django.db import connection, transaction

from apps.analyses.analysis import analyses
from apps.audit.models import Entry
from apps.cohorts.models import Cohort
from apps.projects.models import User
from apps.projects.services import create_project
from tests.apps.whole.routes import walk

pytestmark = pytest.mark.django_db
TYPED = {"text", "textarea", "number", "email", "search", "password"}
SLIPS = ["", "9" * 30, "-1", "é <b>, = \u202e" * 40]


class Forms(HTMLParser):
    """A page's forms that post: each one's address, values as shown, typed fields and buttons."""

    def __init__(self, page):
        super().__init__()
        self.forms, self.form, self.select = [], None, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "form":
            self.form = {"action": given.get("action") or "", "values": {}, "typed": [], "buttons": []}
            if given.get("method", "").lower() == "post" and "logout" not in self.form["action"]:
                self.forms.append(self.form)
        elif tag == "select":
            self.select = name
        elif not self.form or "__prefix__" in (name or ""):
            return
        elif tag == "option" and self.select and ("selected" in given or self.select not in self.form["values"]):
            self.form["values"][self.select] = given.get("value") or ""
        elif name and (tag == "button" or given.get("type") == "submit"):
            self.form["buttons"].append({name: given.get("value") or ""})
        elif name and tag in ("input", "textarea"):
            kind = given.get("type", "text")
            if kind != "file" and (kind not in ("checkbox", "radio") or "checked" in given):
                self.form["values"][name] = given.get("value") or ("on" if kind == "checkbox" else "")
            if kind in TYPED:
                self.form["typed"].append(name)


def forms_at(client, address):
    response = client.get(address)
    assert response.status_code < 500, address
    is_page = response.status_code == 200 and response["Content-Type"].startswith("text/html")
    return (
        [form | {"action": urljoin(address, form["action"])} for form in Forms(response.text).forms] if is_page else []
    )


def send(client, form, changes):
    """Sends it twice, as a double click does, and undoes it all. Gives whether it changed anything."""
    changed = Entry.objects.exclude(action__in=["read", "download"])
    with transaction.atomic():
        counts = [changed.count()]
        for _ in range(2):
            assert client.post(form["action"], form["values"] | changes).status_code < 500, (form["action"], changes)
            counts.append(changed.count())
            if counts[1] == counts[0]:
                break
        connection.check_constraints()
        transaction.set_rollback(True)
    assert counts[-1] == counts[1], f"{form['action']} acts twice"
    return counts[1] > counts[0]


def test_no_form_gives_a_server_error_or_acts_twice(world, admin_as, settings):
    settings.REQUESTS_PER_MINUTE = 10**6
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # quick
    User.objects.filter(pk=world.users["owner"].pk).update(is_superuser=True)
    client, acted = admin_as(world.users["owner"]), 0
    routes = [route for route in walk(world) if route.name.startswith("admin:") and route.name != "admin:login"]
    pages = [(route.address, route) for route in routes if not route.name.endswith(("_changelist", "_history"))]
    cohort = Cohort.objects.filter(project=world.project, flow_setup__isnull=False).first()
    pages += [(f"/admin/cohorts/cohort/{cohort.pk}/analyse/{kind}/", None) for kind in analyses()]

    for address, route in pages:
        for form in forms_at(client, address):
            attempts = form["buttons"][:4] or [{}]
            attempts += [attempts[0] | dict.fromkeys(form["typed"], slip) for slip in SLIPS if form["typed"]]
            if route and route.is_private and route.name.endswith(("_add", "_change", "_edit", "_rename")):
                other = route.model.objects.order_by("pk").first()  # whose name or id is taken
                attempts.append({name: getattr(other, name) for name in ("name", "code") if hasattr(other, name)})
            acted += sum(send(client, form, changes) for changes in attempts)
    assert acted > 30, "Too few of the forms were filled in well enough to act."


def test_every_page_opens_in_an_empty_project(world, admin_as):
    newcomer = User.objects.create(username="newcomer")
    cohort = Cohort.objects.create(project=create_project(user=newcomer, name="empty"), name="empty")
    client = admin_as(newcomer)
    pages = [route.address for route in walk(world) if route.name.startswith("admin:") and not route.arguments]
    for address in [*pages, *(f"/admin/cohorts/cohort/{cohort.pk}/analyse/{kind}/" for kind in analyses())]:
        for form in forms_at(client, address):
            send(client, form, {})
