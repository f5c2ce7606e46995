import io
import shutil
import zipfile

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.db import connection

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Cohort, Patient, Sample
from apps.files import storage
from apps.files.models import StoredFile
from apps.flow.cache import read_original
from apps.flow.models import Channel, PanelTube, Tube
from apps.imports.importer import draft_of
from apps.imports.services import discard
from cytocore.errors import InputError
from cytocore.flow.fcs import read_fcs
from cytocore.flow.files import read_events

B_CELLS = ("CD45", "CD19", "Kappa", "Lambda")
SECRET = "Mustermann"


def events(source, tube="T1", **options):
    return source.load(source.members, **options).samples[0][tube].events()


def test_only_managers_see_names_and_originals(bench, member, api_as, admin_as):
    original = bench.fcs(f"{SECRET} Erika.fcs", keywords={"$SRC": SECRET, "PATIENT NAME": SECRET})
    bench.load()
    tube, viewer = Tube.objects.get(), member("viewer")
    api, admin = api_as(viewer), admin_as(viewer)
    copy = api.get(f"/api/v1/tubes/{tube.pk}/fcs/").content
    assert np.array_equal(read_fcs(copy).values, read_fcs(original).values)
    archive = b"".join(api.get("/api/v1/tubes/archive/").streaming_content)
    assert zipfile.ZipFile(io.BytesIO(archive)).read(f"tube-{tube.pk}.fcs") == copy
    pages = [
        "/admin/flow/tube/",
        tube.get_absolute_url(),
        tube.sample.get_absolute_url(),
        bench.cohort().get_absolute_url(),
    ]
    responses = [*map(admin.get, pages), api.get("/api/v1/tubes/")]
    assert {response.status_code for response in responses} == {200}
    assert not any(SECRET.encode() in seen for seen in [copy, archive, *(response.content for response in responses)])
    assert api.get(f"/api/v1/tubes/{tube.pk}/original/").status_code == 403
    assert admin.get(f"/admin/flow/tube/{tube.pk}/original/").status_code == 403

    manager = api_as(bench.user)
    assert SECRET in manager.get(f"/api/v1/tubes/{tube.pk}/").json()["file_name"]
    assert b"".join(manager.get(f"/api/v1/tubes/{tube.pk}/original/").streaming_content) == original.read_bytes()


def test_a_deidentified_table_loses_its_columns_of_ids(bench, api_as):
    bench.write("P1.csv", "patient_id,FSC-A,CD3,note\n" + "".join(f"4711,{n},2,{SECRET}\n" for n in range(9)))
    bench.load()
    copy = api_as(bench.user).get(f"/api/v1/tubes/{Tube.objects.get().pk}/fcs/").content
    assert read_fcs(copy).channels == ["FSC-A", "CD3"]


def test_withdrawal_erases_files_names_and_caches(bench, settings):
    bench.fcs(f"{SECRET}.fcs")
    bench.fcs("other.fcs")
    bench.write("sheet.csv", f"file,patient\n{SECRET},P77\nother,P2\n")
    bench.load()
    bench.means()
    key, cache = Tube.objects.get(sample__code="P77").file.key, settings.CACHE_ROOT / str(bench.project.pk)
    assert any(cache.rglob("*.npy"))
    withdraw(user=bench.user, patient=Patient.objects.get(code="P77"))
    assert not default_storage.exists(key) and not any(cache.rglob("*.npy"))
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT count(*) FROM {table} AS whole WHERE whole::text ~ '{SECRET}|\\mP77\\M'")
            assert (table, cursor.fetchone()) == (table, (0,))
    assert list(bench.means()) == ["P2"]


def test_statistics_are_cached_under_every_input_and_the_cache_can_be_lost(bench, settings):
    bench.fcs("P1.fcs")
    bench.load(preset="none")
    computed = []

    def total():
        tube = bench.source().load(bench.source().members).samples[0]["T1"]
        return tube.statistic("total", lambda events: computed.append(1) or events.sum(axis=1)).tolist()

    first = total()
    assert (total(), len(computed)) == (first, 1)
    for path in (settings.CACHE_ROOT / str(bench.project.pk)).rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:130])
    assert (total(), len(computed)) == (first, 2)
    Channel.objects.filter(label="CD45").update(is_feature=False)
    assert total() == [first[0], *first[2:]]
    bench.load(preset="mass")
    assert total()[1] < first[2] / 10


def test_new_files_are_read_under_a_models_own_panel_and_recipe(bench):
    bench.fcs("old/P1_a.fcs")
    bench.fcs("old/P1_b.fcs", B_CELLS)
    bench.load("old", cohort="old", preset="none")
    bench.fcs("new/P2.fcs", ("Lambda", "CD19", "CD45"), levels={"CD19": 300})
    bench.load("new", cohort="new", preset="mass")
    source = bench.source("new").read_as(bench.source("old").definition())
    (sample,) = source.members
    assert source.missing(sample, ["T1", "T2"]) == ["T1", "T2:Kappa"]
    assert source.missing(sample, ["T2:CD19"]) == []
    assert events(source, "T2", tubes=["T2:CD19"]).mean(axis=1).round(-1).tolist() == [100, 100, 300, 100]
    with pytest.raises(InputError, match="panel cannot be read"):
        source.read_as({"tubes": 3})


def test_a_cohort_of_two_recipes_needs_a_choice(bench, api_as):
    for name, preset in ("a", "none"), ("b", "mass"):
        bench.fcs(f"{name}/P1.fcs")
        bench.load(name, cohort=name, preset=preset)
    both = Cohort.objects.create(project=bench.project, name="c")
    both.samples.set(Sample.objects.all())
    with pytest.raises(InputError, match="different recipes"):
        bench.means()
    tube = Tube.objects.first()
    setup = {"cohort": both.pk, "panel": tube.panel_tube.panel_id, "recipe": tube.recipe_id}
    assert api_as(bench.user).post("/api/v1/setups/", setup).status_code == 201
    assert [round(row["values"]["T1:CD3"], -1) for row in bench.run("extract_features").result["samples"]] == [100, 100]


def test_a_manager_resolves_channels_once(bench, api_as):
    bench.fcs("first/P1.fcs")
    bench.fcs("first/P2.fcs", ("CD45", "CD3", "CD4", "OKT8"))
    bench.load("first", preset="none")
    assert "Only some files of tube T1 have CD8 or OKT8" in bench.warnings
    api, ids = api_as(bench.user), dict(Channel.objects.values_list("label", "pk"))
    assert api.post(f"/api/v1/channels/{ids['CD4']}/merge/", {"into": ids["CD8"]}).status_code == 400
    assert api.post(f"/api/v1/channels/{ids['OKT8']}/merge/", {"into": ids["CD8"]}).status_code == 200
    assert api.patch(f"/api/v1/channels/{ids['CD4']}/", {"marker": "cd5 PE"}).json()["label"] == "CD5-PE"
    bench.fcs("second/P3.fcs", ("CD45", "CD3", "CD4", "OKT8"))
    bench.load("second")
    assert {tuple(values)[-2:] for values in bench.means().values()} == {("T1:CD5-PE", "T1:CD8")}


def test_a_tube_that_is_set_aside_stays_out_of_analyses(bench, admin_as):
    bench.fcs("P1_a.fcs")
    bench.fcs("P1_b.fcs", B_CELLS)
    bench.load()
    PanelTube.objects.filter(name="T2").update(set_aside=True)
    assert bench.source().tubes_in_use == ["T1"]
    job = bench.run("extract_features")
    table = admin_as(bench.user).get(f"/admin/jobs/job/{job.pk}/files/features.csv").content.decode()
    assert table.splitlines()[0] == "sample,patient,T1:FSC-A,T1:CD45,T1:CD3,T1:CD4,T1:CD8"


def test_moving_swapped_tubes_back_clears_their_flags(bench, api_as):
    stains = [("CD45", f"CD{n}", f"CD{n + 10}", f"CD{n + 20}") for n in (1, 2, 3)]
    for sample, levels in ("P1", (100, 100, 200)), ("P2", (200, 200, 100)):
        for number, (markers, level) in enumerate(zip(stains, levels, strict=True)):
            bench.fcs(f"{sample}_{number}.fcs", markers, levels={"CD45": level})
    bench.load()
    one, other = Tube.objects.filter(flagged=True)
    assert (one.file_name, other.file_name) == ("P1_2.fcs", "P2_2.fcs")
    for tube, sample in (one, other.sample_id), (other, one.sample_id):
        assert api_as(bench.user).patch(f"/api/v1/tubes/{tube.pk}/", {"sample": sample}).status_code == 200
    assert not Tube.objects.filter(flagged=True).exists()


def test_exclusion_needs_a_reason_and_a_used_tube_cannot_be_deleted(bench, admin_as, api_as):
    bench.fcs("P1.fcs")
    bench.fcs("P2.fcs", events=20)
    bench.load()
    used, poor = Tube.objects.all()
    action = {"action": "exclude_tubes", "_selected_action": poor.pk}
    for reason in ("", "clog"):
        admin_as(bench.user).post("/admin/flow/tube/", action | {"reason": reason})
        assert Tube.objects.get(pk=poor.pk).exclusion == reason
    assert list(bench.means()) == ["P1"]
    key = poor.file.key
    assert api_as(bench.user).delete(f"/api/v1/tubes/{used.pk}/").status_code == 409
    assert api_as(bench.user).delete(f"/api/v1/tubes/{poor.pk}/").status_code == 204
    assert StoredFile.objects.get() == used.file and not default_storage.exists(key)


def test_another_data_set_of_a_file_can_be_chosen(bench, api_as, reference_data):
    shutil.copy(reference_data / "aml-raw/fcs/0004.FCS", bench.folder)
    bench.load(preset="none")
    tube, api = Tube.objects.get(), api_as(bench.user)
    assert (tube.data_set, tube.data_sets) == (1, 2)
    assert api.patch(f"/api/v1/tubes/{tube.pk}/", {"data_set": 3}).status_code == 400
    assert api.patch(f"/api/v1/tubes/{tube.pk}/", {"data_set": 2}).status_code == 200
    assert np.array_equal(
        events(bench.source(), "T4")[0], read_fcs(bench.folder / "0004.FCS", 1).values[:, 0].astype("f4")
    )


def test_a_table_is_parsed_once_and_its_numbers_go_with_its_file(bench, settings, monkeypatch):
    rows = "".join(f"{row},0.{row}7,{'NA' if row == 5 else row / 3},cell\n" for row in range(300))
    expected = read_events(bench.write("P1.csv", f"FSC,Comp-CD3,CD4,kind\n{rows}"))
    bench.load()
    stored = Tube.objects.get().file
    parsed = storage.cached_copy(storage.PARSED, stored.key)

    def read():
        found = read_original(stored.project_id, stored.sha256, 1)
        assert found.metadata == expected.metadata
        np.testing.assert_array_equal(found.values, expected.values)

    whole = parsed.read_bytes()
    for size in 0, 20, len(whole) - 32:  # as a crash may leave it
        parsed.write_bytes(whole[:size])
        read()
        assert parsed.read_bytes() == whole
    monkeypatch.setattr("apps.flow.cache.read_events", None)
    read()

    bench.write("other/P2.csv", f"FSC,Comp-CD3,CD4,kind\n{rows}1,2,3,cell")
    preview = bench.attempt("other", commit=False)
    assert len(list(parsed.parents[1].glob("*/*"))) == 2
    discard(draft_of(preview))
    assert list(parsed.parents[1].glob("*/*")) == [parsed]
