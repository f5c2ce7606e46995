import numpy as np
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.analyses.models import Snapshot
from apps.analyses.snapshots import freeze
from apps.cohorts.models import Annotation, Cohort, Patient, Sample
from apps.cohorts.summaries import cohort_summary
from apps.imports.destination import Destination
from apps.imports.features import store_features
from apps.imports.models import FeatureSet
from apps.imports.services import create_import
from apps.jobs.models import Job
from apps.projects.models import Project
from cytocore.overview import project as principal_components
from cytocore.tables.features import read_features
from cytocore.tables.reading import read_table

TABLE = b"""sample,patient,label,sex,age,drawn,T1:CD3,T2:CD4
S1,P1,AML,F,61,2024-01-15,0.5,1.25
S2,P1,remission,F,62,2025-02-20,1.5,0.125
S3,P2,normal,M,9,2023-12-01,2.5,3.5
S4,P3,,M,,,0.75,
"""
SAMPLES = "/admin/cohorts/sample/"


@pytest.fixture
def manager(member):
    return member("manager")


@pytest.fixture
def api(manager, api_as):
    return api_as(manager)


@pytest.fixture
def store(project, manager):
    def store(content, name):
        draft = create_import(user=manager, project=project, kind="import_features", cohort_name=name)
        target = Destination(draft, manager, is_preview=False)
        store_features(target, read_features(read_table(content)), "table")
        return target.cohort

    return store


@pytest.fixture(autouse=True)
def cohort(store):
    return store(TABLE, "aml")


def codes(response):
    return " ".join(row["code"] for row in response.json()["results"])


def pk(code):
    return Sample.objects.get(code=code).pk


def test_conditions_choose_samples(api):
    expected = {
        "label=aml": "S1",
        "Label = AML | normal": "S1 S3",
        "label != AML": "S2 S3",
        "label =": "S4",
        "sex = F": "S1 S2",
        "age >= 10": "S1 S2",
        "age = 9.0": "S3",
        "drawn < 31/01/2024": "S1 S3",
    }
    assert {where: codes(api.get("/api/v1/samples/", {"where": where})) for where in expected} == expected
    assert codes(api.get("/api/v1/samples/", {"where": ["sex=F", "age>61"]})) == "S2"
    for mistake in ("lable=AML", "age > old", "AML"):
        assert api.get("/api/v1/samples/", {"where": mistake}).json()["errors"][0]["field"] == "where"


def test_paging_misses_no_row_whatever_count_is_remembered(api, monkeypatch):
    def page(number):
        return api.get(f"/api/v1/samples/?page_size=1&page={number}")

    assert [page(number).json()["count"] for number in (1, 2, 4, "last")] == [4] * 4
    assert [page(number).status_code for number in (0, 5, "x", 10**30)] == [404] * 4
    patient = Patient.objects.first()
    Sample.objects.create(project=patient.project, study=patient.study, patient=patient, code="S5")
    assert page(1).json()["count"] == 5

    monkeypatch.setattr("apps.audit.remembering._changes_since", lambda *_: set())  # a change goes unnoticed
    page(1)
    Sample.objects.create(project=patient.project, study=patient.study, patient=patient, code="S6")
    assert page(5).json()["next"]
    assert (codes(page(6)), page(6).json()["count"], page(6).json()["next"]) == ("S6", 6, None)


def test_a_cohort_is_made_from_filters_and_edited(api, project):
    asked = {"project": project.pk, "name": "women", "selection": {"where": ["sex = F"]}}
    made = api.post("/api/v1/cohorts/", asked).json()
    url = f"/api/v1/cohorts/{made['id']}/"
    assert made["size"] == 2
    assert api.post(f"{url}add/", {"samples": [pk("S1"), pk("S3")]}).json() == {"changed": 1}
    assert api.post(f"{url}remove/", {"were": ["label = AML"]}).status_code == 400
    assert api.post(f"{url}remove/", {"where": ["label = AML"]}).json() == {"changed": 1}
    summary = api.get(f"{url}summary/").json()
    assert (summary["patients"], summary["datasets"]) == (2, {"table": "features"})
    assert summary["annotations"][0]["classes"] == {"normal": 1, "remission": 1}


def test_samples_of_another_project_cannot_be_named(api_as, member):
    other = Project.objects.create(name="other")
    api = api_as(member("manager", of=other))
    selection = {"samples": [pk("S1")]}
    assert api.post("/api/v1/cohorts/", {"project": other.pk, "name": "x", "selection": selection}).status_code == 400
    edits = [{"sample": pk("S1"), "name": "label", "value": "x"}]
    assert api.post("/api/v1/annotations/bulk/", {"project": other.pk, "edits": edits}).status_code == 400
    assert not Cohort.objects.filter(project=other).exists()


def test_bulk_edits_are_typed_and_all_or_none(api, project):
    def edit(*edits):
        listed = [{"sample": pk(code), "name": name, "value": value} for code, name, value in edits]
        return api.post("/api/v1/annotations/bulk/", {"project": project.pk, "edits": listed}).json()

    assert "age holds numbers" in edit(("S3", "label", "AML"), ("S4", "age", "old"))["errors"][0]["message"]
    assert Sample.objects.get(code="S3").values["label"] == "normal"
    assert edit(("S4", "LABEL", " aml"), ("S4", "age", "7,5"), ("S3", "label", None), ("S1", "age", "61")) == {
        "changed": 3
    }
    assert Sample.objects.get(code="S4").values == {"sex": "M", "label": "AML", "age": "7.5"}
    respelled = {"project": project.pk, "selection": {"where": ["label=AML"]}, "name": "label", "value": "Aml"}
    assert api.post("/api/v1/samples/annotate/", respelled).json() == {"changed": 2}


def test_patients_and_samples_are_written_with_their_annotations(api, cohort):
    study = Patient.objects.first().study_id
    (patient,) = api.post(
        "/api/v1/patients/bulk/", [{"study": study, "code": "P9", "annotations": {"sex": "f"}}]
    ).json()
    new = [{"patient": patient["id"], "code": code} for code in ("S9", "S1")]
    assert api.post("/api/v1/samples/bulk/", new).status_code == 400
    sample = api.post("/api/v1/samples/", new[0]).json()
    changed = api.patch(f"/api/v1/samples/{sample['id']}/", {"annotations": {"label": "NORMAL"}}).json()
    assert changed["annotations"] == {"sex": "F", "label": "normal"}
    one = api.post("/api/v1/annotations/", {"sample": sample["id"], "name": "Drawn", "value": "31.01.2024"}).json()
    assert (one["name"], one["kind"], one["value"]) == ("drawn", "date", "2024-01-31")


def test_studies_that_spell_a_class_differently_agree_in_a_joint_cohort(store, cohort):
    cohort.samples.add(*store(b"sample,Label,CD3\nX1,aml,0.5\n", "second").samples.all())
    frozen = freeze(cohort)
    first, *_, joined = (member.annotations.get(frozen.annotation("label")) for member in frozen.members)
    assert first == joined == "aml"


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_an_exported_feature_table_imports_to_the_same_data(api, store, cohort, extension):
    exported = api.get(f"/api/v1/feature-tables/{FeatureSet.objects.get().pk}/export/{extension}/").content
    first, second = freeze(cohort), freeze(store(exported, "copy"))
    assert [(each.sample, each.patient, each.annotations) for each in first.members] == [
        (each.sample, each.patient, each.annotations) for each in second.members
    ]
    tables = [frozen.datasets[0].load(frozen.members) for frozen in (first, second)]
    np.testing.assert_array_equal(tables[0].values, tables[1].values)


def test_a_gap_counts_only_for_the_tubes_in_use(cohort):
    (source,) = freeze(cohort).datasets
    assert (source.missing(source.members[3]), source.missing(source.members[3], ["T1"])) == (["T2:CD4"], [])
    assert source.load(source.members[3:], ["T1"]).values.tolist() == [[0.75]]


def test_what_a_result_depends_on_cannot_be_deleted(api, admin_as, manager, cohort, project):
    cohort.samples.remove(pk("S4"))
    job = Job.objects.create(project=project, kind="train", subject="aml", user=manager)
    frozen = {"content": freeze(cohort).content, "sample_ids": [pk("S1"), pk("S2"), pk("S3")]}
    Snapshot.objects.create(project=project, job=job, cohort=cohort, size=3, **frozen)
    assert api.delete(f"/api/v1/samples/{pk('S1')}/").status_code == 409
    assert api.delete(f"/api/v1/feature-tables/{FeatureSet.objects.get().pk}/").status_code == 409
    refusal = admin_as(manager).post(f"/admin/cohorts/cohort/{cohort.pk}/delete/", {"post": "yes"})
    assert cohort.snapshots.get().job.get_absolute_url() in refusal.text
    admin_as(manager).post(f"{SAMPLES}{pk('S1')}/delete/", {"post": "yes"})
    admin_as(manager).post(f"{SAMPLES}{pk('S4')}/delete/", {"post": "yes"})
    assert (Sample.objects.count(), Patient.objects.count()) == (3, 2)


def test_the_admin_edits_and_exports_what_its_filters_choose(admin_as, manager, cohort):
    client, query = admin_as(manager), f"?cohort={cohort.pk}&is:sex=F&where=age>0"
    everything = {"select_across": "1", "_selected_action": pk("S1")}
    assert b"2 samples" in client.post(SAMPLES + query, {"action": "annotate", "index": 0, **everything}).content
    client.post(SAMPLES + query, {"action": "annotate", "apply": "", "name": "site", "value": "=Ulm", **everything})
    client.post(SAMPLES + query, {"action": "add_to_cohort", "apply": "", "name": "women", **everything})
    assert Cohort.objects.get(name="women").samples.count() == 2
    assert client.get(f"{SAMPLES}export.csv{query}").content.decode().splitlines() == [
        "sample,patient,sex,label,age,drawn,site",
        "S1,P1,F,AML,61,2024-01-15,'=Ulm",
        "S2,P1,F,remission,62,2025-02-20,'=Ulm",
    ]


def test_a_viewer_reads_pages_and_changes_nothing(admin_as, member, cohort):
    client, before = admin_as(member("viewer")), Annotation.objects.count()
    for row in (cohort, Sample.objects.first(), Patient.objects.first(), FeatureSet.objects.get()):
        assert client.get(row.get_absolute_url()).status_code == 200
    client.post(SAMPLES, {"action": "annotate", "apply": "", "name": "a", "value": "b", "_selected_action": pk("S1")})
    assert Annotation.objects.count() == before


def test_the_overview_is_drawn_by_any_annotation(api, cohort):
    url = f"/api/v1/cohorts/{cohort.pk}/overview/"
    assert b"remission (1)" in api.get(f"{url}svg/?colour=label").content
    assert b">age<" in api.get(f"{url}svg/?colour=age").content
    assert api.get(f"{url}csv/?colour=nothing").json()["errors"][0]["field"] == "colour"


def test_the_overview_shows_principal_components():
    values = np.random.default_rng(0).normal(size=(30, 5)) * [1, 10, 100, 1, 1]
    left, singular, _ = np.linalg.svd((values - values.mean(axis=0)) / values.std(axis=0), full_matrices=False)
    found = principal_components(np.column_stack([values, np.full(30, 0.1)]))
    np.testing.assert_allclose(np.abs(found.points), np.abs(left * singular)[:, :2], atol=1e-9)
    np.testing.assert_allclose(found.shares, singular[:2] ** 2 / 150)


def test_an_edit_makes_only_the_counts_that_it_touches_be_counted_again(api, cohort):
    def summary():
        with CaptureQueriesContext(connection) as queries:
            found = cohort_summary(cohort)
        return found.samples, found.annotations[0].classes["AML"], sum("count(" in q["sql"].lower() for q in queries)

    assert (summary(), summary()) == ((4, 1, 2), (4, 1, 0))
    api.patch(f"/api/v1/samples/{pk('S4')}/", {"annotations": {"label": "AML"}})
    assert summary() == (4, 2, 1)
    cohort.samples.remove(pk("S1"))
    assert summary() == (3, 1, 2)
