import pytest

from apps.audit.models import Entry
from apps.cohorts.models import Patient, Study
from apps.projects.models import User


@pytest.fixture
def api(project, member, api_as):
    study = Study.objects.create(project=project, name="study")
    Patient.objects.bulk_create(Patient(project=project, study=study, code=code, assumed=code == "b") for code in "abc")
    return api_as(member())


@pytest.mark.parametrize(
    ("query", "codes"),
    [("assumed=True", "b"), ("assumed=0", "ac"), ("assumed=", "abc"), ("ordering=-code&page_size=2", "cb")],
)
def test_lists_filter_order_and_page(api, query, codes):
    assert "".join(row["code"] for row in api.get(f"/api/v1/patients/?{query}").json()["results"]) == codes


@pytest.mark.parametrize("query", ["stduy=1", "assumed=maybe", "ordering=age", "page_size=0", "page_size=all"])
def test_a_query_that_is_not_understood_is_refused_by_name(api, query):
    assert [error["field"] for error in api.get(f"/api/v1/patients/?{query}").json()["errors"]] == [query.split("=")[0]]


def test_json_under_another_content_type_is_refused(api):
    address = f"/api/v1/patients/{Patient.objects.first().pk}/"
    assert api.patch(address, '{"code": "z"}', content_type="application/x-www-form-urlencoded").status_code == 415
    assert api.post("/api/v1/patients/bulk/", {"code": "z"}, format="multipart").status_code == 415


def test_a_value_that_the_database_cannot_hold_is_refused(api):
    assert api.get("/api/v1/audit/", {"since": "2020-01-01T00:00:00-23:40"}).status_code == 400


def fields_of(response):
    return [error["field"] for error in response.json()["errors"]]


def test_a_search_is_refused_where_there_is_none(api):
    assert fields_of(api.get("/api/v1/recipes/?search=x")) == ["search"]


def test_a_download_takes_its_own_type_as_accept(api):
    assert api.get("/api/v1/patients/export/csv/", headers={"Accept": "text/csv"}).text.startswith("patient,study")


def test_a_taken_name_is_refused_by_its_field(api, project):
    study = Study.objects.get().pk
    assert fields_of(api.post("/api/v1/studies/", {"project": project.pk, "name": "STUDY"})) == ["name"]
    assert fields_of(api.post("/api/v1/patients/", {"study": study, "code": "a"})) == ["code"]
    assert fields_of(api.post("/api/v1/patients/bulk/", [{"study": study, "code": "z"}] * 2)) == ["1.code"]


def test_a_wrong_value_is_refused_by_its_place(api, project):
    first, second, _ = Patient.objects.values_list("pk", flat=True)
    edits = [{"patient": first, "name": "age", "value": "61"}, {"patient": second, "name": "age", "value": "old"}]
    assert fields_of(api.post("/api/v1/annotations/bulk/", {"project": project.pk, "edits": edits})) == [
        "edits.1.value"
    ]
    assert fields_of(api.patch(f"/api/v1/patients/{first}/", {"annotations": {" ": "x"}})) == ["annotations. "]


def test_the_second_of_two_edits_of_a_label_is_refused(api):
    address = f"/api/v1/patients/{Patient.objects.first().pk}/"
    seen = api.get(address)["ETag"]
    first = api.patch(address, {"annotations": {"label": "AML"}}, headers={"If-Match": f'W/{seen[:-1]}-gzip"'})
    assert (first.status_code, first["ETag"]) == (200, api.get(address)["ETag"])
    assert api.patch(address, {"annotations": {"label": "normal"}}, headers={"If-Match": seen}).status_code == 412
    assert api.delete(address, headers={"If-Match": seen}).status_code == 412


def test_a_write_that_shows_a_patient_is_recorded_as_a_read(api):
    patient = Patient.objects.first().pk
    api.patch(f"/api/v1/patients/{patient}/", {})
    assert list(Entry.objects.filter(action="read").values_list("model", "rows")) == [("cohorts.patient", [patient])]


def test_only_a_superuser_with_an_unlimited_token_manages_accounts(api, api_as, project, member):
    root = member()
    User.objects.filter(pk=root.pk).update(is_superuser=True)
    assert (
        api.get("/api/v1/users/").status_code == api_as(root, project=project).get("/api/v1/users/").status_code == 403
    )
    api = api_as(root)
    assert set(fields_of(api.post("/api/v1/users/", {"username": "new", "password": "short"}))) == {"password"}
    made = api.post("/api/v1/users/", {"username": "new", "password": "long and unusual"}).json()
    address = f"/api/v1/users/{made['id']}/"
    assert fields_of(api.patch(address, {"password": "another long one"})) == ["password"]
    assert api.patch(address, {"is_active": False, "is_superuser": True}).status_code == 200
    new = User.objects.get(username="new", is_active=False, is_superuser=False)
    assert new.check_password("long and unusual")
