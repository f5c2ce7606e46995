import pytest

from apps.cohorts.models import Patient, Study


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
