import pytest
from django.db import DatabaseError, connection, transaction

from apps.analyses.withdrawal.services import withdraw
from apps.audit.actors import acting
from apps.audit.models import Entry
from apps.cohorts.models import Annotation, Cohort, Patient, Sample, Study
from apps.projects.models import User


@pytest.fixture
def sample(project):
    study = Study.objects.create(project=project, name="study")
    patient = Patient.objects.create(project=project, study=study, code="P-771")
    sample = Sample.objects.create(project=project, study=study, patient=patient, code="S-771")
    Annotation.objects.create(project=project, sample=sample, name="label", value="AML")
    return sample


def test_a_change_through_the_api_records_who_before_and_after(project, member, api_as):
    owner = member()
    api_as(owner).patch(f"/api/v1/projects/{project.pk}/", {"name": "clinic"})
    entry = Entry.objects.restrict(owner).get(action="update")
    assert (entry.user, entry.via, entry.changes) == (owner, "api", [("name", "lab", "clinic")])


def test_bulk_writes_and_memberships_of_cohorts_are_recorded(sample, project, member):
    manager = member("manager")
    with acting(lambda: manager.pk, "worker"):
        Annotation.objects.update(value="normal")
        Annotation.objects.update(value="normal")
        Cohort.objects.create(project=project, name="all").samples.add(sample)
    entries = Entry.objects.filter(user=manager, via="worker", project=project).order_by("pk")
    assert [entry.model for entry in entries] == ["cohorts.annotation", "cohorts.cohort", "cohorts.cohort_samples"]
    assert entries[0].changes == [("value", "AML", "normal")]


def test_a_write_that_goes_round_the_application_is_recorded(sample):
    connection.connection.execute("DELETE FROM cohorts_annotation")
    entry = Entry.objects.first()
    assert (entry.via, entry.action, entry.before["value"]) == ("database", "delete", "AML")


def test_a_password_changes_without_its_hash_entering_the_trail(db):
    user = User.objects.create(username="someone", password="first-hash")
    User.objects.filter(pk=user.pk).update(password="second-hash")
    assert Entry.objects.first().fields == ["password"]
    assert "-hash" not in str(list(Entry.objects.values()))


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM audit_entry",
        "TRUNCATE audit_entry",
        "UPDATE audit_entry SET after = '{}'",
        "UPDATE audit_entry SET before = NULL, after = NULL, via = 'api'",
    ],
)
def test_the_database_keeps_the_trail_append_only(member, statement):
    member()
    with pytest.raises(DatabaseError, match="append-only"), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement)


def test_withdrawal_erases_values_and_keeps_who_changed_which_field(sample, member):
    manager = member("manager")
    with acting(lambda: manager.pk, "admin"):
        Annotation.objects.update(value="relapse")
        Sample.objects.update(code="S-772")
    withdraw(user=manager, patient=sample.patient)
    trail = str(list(Entry.objects.values("before", "after")))
    assert not [text for text in ("P-771", "S-771", "S-772", "AML", "relapse") if text in trail]
    assert [entry.fields for entry in Entry.objects.filter(user=manager)] == [[], ["code"], ["value"]]


def test_reads_and_downloads_are_recorded_and_only_owners_see_them(sample, project, member, admin_as, api_as):
    viewer, owner = member("viewer"), member()
    cohort = Cohort.objects.create(project=project, name="all")
    admin_as(viewer).get(cohort.get_absolute_url())
    query = f"?action=read&user={viewer}&model=cohorts.cohort&row={cohort.pk}"
    assert api_as(owner).get(f"/api/v1/audit/{query}").json()["count"] == 1
    assert api_as(member("manager")).get("/api/v1/audit/").json()["count"] == 0
    assert "S-771" in api_as(owner).get("/api/v1/audit/export/?search=s-771").text
    assert Entry.objects.filter(action="download", user=owner, project=project).count() == 1
