"""Curation changes only what was asked for, and what was exported imports again unchanged."""

import io
import zipfile
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from xlsxwriter import Workbook

from apps.cohorts.models import Annotation, Cohort, Patient, Sample, Study
from apps.imports import services, staging
from apps.imports.destination import Destination
from apps.imports.importer import importer_of
from apps.imports.models import FeatureRow, FeatureSet, Import
from cytocore.errors import InputError
from cytocore.tables.reading import read_table

TABLE = """sample,patient,label,sex,age,Blasts,note,CD3,CD4
S1,P1,AML,F,61,45%,"1,5",0.5,1.25
S2,P1,remission,F,62,3%,see chart,1.5,0.125
S3,P2,normal,M,9,2%,,2.5,3.5
S4,P3,,M,,,,0.75,
"""


@pytest.fixture
def manager(member):
    return member("manager")


@pytest.fixture
def api(manager, api_as):
    return api_as(manager)


@pytest.fixture
def stage(project, manager):
    def stage(content, kind="import_sheet", cohort="aml", name="t.csv", **options):
        content = content.encode() if isinstance(content, str) else content
        draft = services.create_import(user=manager, project=project, kind=kind, cohort_name=cohort, options=options)
        file = staging.Incoming(name, len(content), lambda: io.BytesIO(content))
        services.add_files(user=manager, draft=draft, files=[file])
        return draft

    return stage


@pytest.fixture
def load(stage, manager):
    """Imports without a worker."""

    def load(*arguments, is_preview=False, **options):
        draft = stage(*arguments, **options)
        importer, destination = importer_of(draft), Destination(draft, manager, is_preview=is_preview)
        return destination.result(importer.apply(destination, importer.plan(draft, SimpleNamespace())))

    return load


@pytest.fixture(autouse=True)
def cohort(load):
    load(TABLE, "import_features", columns={"Blasts": "annotation"})
    return Cohort.objects.get()


def chosen(api, condition):
    return " ".join(row["code"] for row in api.get("/api/v1/samples/", {"where": condition}).json()["results"])


def values(name):
    return {sample.code: sample.values[name] for sample in Sample.objects.all() if name in sample.values}


def patch(api, code, **annotations):
    model = Sample if code.startswith("S") else Patient
    url = f"/api/v1/{model._meta.model_name}s/{model.objects.get(code=code).pk}/"
    return "".join(error["message"] for error in api.patch(url, {"annotations": annotations}).json().get("errors", []))


def test_bounds_are_kept_and_compared(api, load):
    load("sample,Age\nS3,<1\nS4,> 89\n", conflicts="replace")
    assert values("age") == {"S1": "61", "S2": "62", "S3": "<1", "S4": ">89"}
    expected = {
        "age >= 60": "S1 S2 S4",
        "age > 89": "S4",
        "age > 95": "",
        "age < 95": "S1 S2 S3",
        "age < 1": "S3",
        "age = 89": "",
        "age = >89": "S4",
    }
    assert {condition: chosen(api, condition) for condition in expected} == expected
    assert api.get(f"/api/v1/cohorts/{Cohort.objects.get().pk}/overview/csv/?colour=age").status_code == 200


def test_a_later_sheet_cannot_change_an_annotations_type(load):
    with pytest.raises(InputError, match=r'row 2: .*age holds numbers, and "old"'):
        load("sample,age\nS4,old\n")
    load("sample,label\nS4,3\n")
    assert set(Annotation.objects.values_list("name", "kind").filter(name="label")) == {("label", "category")}


def test_a_corrected_slip_makes_numbers_of_a_column(api, load):
    load("sample,WBC\nS1,12\nS2,30.5\nS3,4O\n")
    assert chosen(api, "WBC > 20") == "S2"
    load("sample,WBC\nS3,40\n", conflicts="replace")
    assert set(Annotation.objects.filter(name="WBC").values_list("kind", flat=True)) == {"number"}


def test_a_value_goes_to_its_annotations_level_or_is_questioned(api):
    assert "Set it on the patient" in patch(api, "S1", Sex="M")
    assert "whose values differ" in patch(api, "P1", label="AML")
    assert (patch(api, "S3", Sex="F"), patch(api, "P3", label="aml")) == ("", "")
    assert (values("sex")["S3"], values("label")["S4"]) == ("F", "AML")
    assert not Annotation.objects.filter(name="sex", patient=None).exists()
    assert not Annotation.objects.filter(name="label", sample=None).exists()


def test_unknown_deletes_nothing_and_two_spellings_are_one_name(api, admin_as, manager):
    assert "read as no value" in patch(api, "S1", label="unknown")
    assert "too. Keep one" in patch(api, "S1", Site="Ulm", site="Kiel")
    sample = Sample.objects.get(code="S4")
    form = {"code": "S4", "patient": sample.patient_id, "annotations-TOTAL_FORMS": 2, "annotations-INITIAL_FORMS": 0}
    for names, refusal in (("Site", "site"), "Two annotations are named"), (("Sex", "x"), "belongs to the patient"):
        rows = {f"annotations-{at}-{key}": name for at, name in enumerate(names) for key in ("name", "value")}
        assert refusal in admin_as(manager).post(sample.get_absolute_url(), form | rows).text
    assert (values("label")["S1"], sample.annotations.count()) == ("AML", 0)


def test_a_taken_id_is_refused_on_the_form(admin_as, manager):
    sample, empty = Sample.objects.get(code="S4"), {"annotations-TOTAL_FORMS": 0, "annotations-INITIAL_FORMS": 0}
    for url, form in [
        (sample.get_absolute_url(), {"code": "S1", "patient": sample.patient_id}),
        ("/admin/cohorts/sample/add/", {"code": "S1", "patient": sample.patient_id}),
        (sample.patient.get_absolute_url(), {"code": "P1"}),
    ]:
        assert "of this study has this id" in admin_as(manager).post(url, form | empty).text


def test_a_stand_ins_annotations_go_to_the_real_patient(load):
    load("sample,sex,CD3,CD4\nS5,F,0.25,4.5\n", "import_features")
    load("sample,patient\nS5,P5\n")
    assert Patient.objects.get(code="P5").values == {"sex": "F"}


def test_the_preview_counts_the_values_that_empty_cells_leave(load):
    preview = load("sample,label\nS1,\nS2,AML\nS4,\n", conflicts="replace", is_preview=True)
    assert next(table.rows for table in preview.tables if table.key == "classes") == [["label", "AML: 2; no value: 1"]]
    assert "Empty cells replace nothing" in preview.warnings[0]
    assert values("label")["S1"] == "AML"


def test_fractions_do_not_join_percentages(load):
    with pytest.raises(InputError, match=r"could be 0\.45% or 45%"):
        load("sample,Blasts\nS4,0.4\n")
    load("sample,Blasts\nS4,0.4%\n")
    first, second = "id,Lymph\nA1,45%\nA2,30.5%\n", "id,Lymph\nA3,0.45\nA4,0.2\n"
    for cohort, (before, after) in {"one": (first, second), "two": (second, first)}.items():
        load(before, "import_features", cohort, name=f"{cohort}.csv")
        with pytest.raises(InputError, match=r"could be 0\.45% or 45%"):
            load(after, "import_features", cohort)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_every_export_of_two_studies_imports_again_unchanged(api, load, cohort, extension):
    load("sample,label,age,CD3,CD4\nS1,normal,>89,7.5,8.5\nX2,AML,70,9.5,\n", "import_features", "other", dataset="t")
    cohort.samples.add(*Sample.objects.all())

    def stored():
        return [list(model.objects.values()) for model in (Study, Patient, Sample, Annotation, FeatureSet, FeatureRow)]

    before = stored()
    for path in f"cohorts/{cohort.pk}", "samples", "patients", f"feature-tables/{FeatureSet.objects.get().pk}":
        exported = api.get(f"/api/v1/{path}/export/{extension}/").content
        result = load(exported, "import_features" if "feature" in path else "import_sheet", name=f"e.{extension}")
        assert (result.counts["Samples"], stored()) == (6, before), path


def test_the_patients_download_has_the_labels_that_the_list_shows(admin_as, manager):
    table = read_table(admin_as(manager).get("/admin/cohorts/patient/export.xlsx?q=P2").content)
    assert [dict(zip(table.columns, row, strict=True)) for row in table.rows] == [
        {"patient": "P2", "study": "aml", "sex": "M", "label": "normal", "age": "9", "Blasts": "2"}
    ]


def test_worksheets_are_offered_and_joined(load, stage, admin_as, manager):
    with Workbook(content := io.BytesIO()) as book:
        for name, row in {"Ulm": ["S1", "Ulm"], "Kiel": ["S3", "Kiel"]}.items():
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["sample", "site"])
            sheet.write_row(1, 0, row)
    page = admin_as(manager).get(stage(content.getvalue(), name="s.xlsx").get_absolute_url()).text
    assert 'name="worksheets" value="Kiel"' in page
    assert 'and not "Kiel"' in load(content.getvalue(), name="s.xlsx").warnings[0]
    load(content.getvalue(), name="s.xlsx", worksheets=["Ulm", "Kiel"])
    assert values("site") == {"S1": "Ulm", "S3": "Kiel"}


def test_a_search_keeps_the_corrections_typed_before_it(stage, admin_as, manager):
    draft = stage("sample,site\nS1,Ulm\nS2,Kiel\n")
    form = {"do": "find", "find": "S2", "cohort_name": "aml", "conflicts": "stop"}
    form[f"cell-{draft.files.get().pk}-1-2"] = "Bonn"
    assert "Kiel" in admin_as(manager).post(draft.get_absolute_url(), form, follow=True).text
    assert [each["value"] for each in Import.objects.get(pk=draft.pk).options["corrections"]] == ["Bonn"]


@pytest.mark.parametrize("method", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2, zipfile.ZIP_DEFLATED])
def test_a_zip_with_damaged_content_is_refused(stage, method):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        archive.writestr("t.csv", TABLE * 20)
    draft = stage(content.getvalue()[:45] + b"\xff" * 20 + content.getvalue()[65:], name="a.zip")
    with pytest.raises(InputError, match=r"a\.zip is damaged"), staging.in_zip(draft.files.get()) as members:
        staging.stage(draft, members)


def test_what_the_first_release_stored_gets_one_name_type_and_level(project):
    for code, name, kind, value in [
        ("S4", "Age", "category", "> 89"),
        ("S1", "sex", "category", "M"),
        ("S1", "Site", "category", "Ulm"),
        ("S2", "Site", "category", "Ulm"),
        ("S1", "site", "category", "Kiel"),
    ]:
        Annotation.objects.create(
            project=project, sample=Sample.objects.get(code=code), name=name, kind=kind, value=value
        )
    import_module("apps.cohorts.migrations.0005_one_type_and_level").unify(apps, None)
    assert values("age") == {"S1": "61", "S2": "62", "S3": "9", "S4": ">89"}
    assert values("sex") == {"S1": "M", "S2": "F", "S3": "M", "S4": "M"}
    assert (values("Site"), values("site (2)")) == ({"S1": "Ulm", "S2": "Ulm"}, {"S1": "Kiel"})
    definitions = {(row.name, row.kind, row.sample_id is None) for row in Annotation.objects.all()}
    assert len(definitions) == len({name.lower() for name, _, _ in definitions})
