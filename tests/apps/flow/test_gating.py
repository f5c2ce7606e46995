import csv
import io

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import reverse

from apps.cohorts.curation import add_to_cohort
from apps.cohorts.models import Cohort
from apps.flow.gating import steps
from apps.flow.gating.services import recipe_of
from apps.flow.models import Channel, Recipe, Tube
from cytocore.flow import recipes
from cytocore.flow.fcs_writer import write_fcs
from cytocore.flow.presets import PRESETS
from cytocore.flow.recipes import Linearise, Margins, Transform
from cytocore.flow.scales import Arcsinh

BIG = {"type": "rectangle", "name": "Big", "axes": [{"channel": "FSC-A"}], "bounds": [[500, None]]}
BRIGHT = {"type": "rectangle", "name": "CD34+", "parent": "Big", "axes": [{"channel": "CD34"}], "bounds": [[500, None]]}
MATRIX = b"FL1-A,FL2-A\n1,0.5\n0,1\n"


class Study:
    """Two tubes of 200 events. Half of them are big, and in T2 of AML patients a fifth are CD34 bright."""

    def __init__(self, name, patients, project, user, api, folder):
        self.api, self.events = api, {}
        (folder := folder / name).mkdir()
        random, rows = np.random.default_rng(patients), ["file,patient,tube,label"]
        for patient in range(patients):
            for tube, marker in ("T1", "CD3"), ("T2", "CD34"):
                values = random.uniform(100, 400, (200, 4)).astype(np.float32)
                values[::2, 0] += 500
                values[::5, 2] += 500 * (tube == "T2" and patient % 2)
                keywords = {"$P3S": marker, "$P4S": "CD45"}
                for number, detector in enumerate(["FSC-A", "SSC-A", "FL1-A", "FL2-A"], 1):
                    keywords |= {f"$P{number}N": detector, f"$P{number}R": "1024", f"$P{number}E": "0,0"}
                with (folder / f"{patient}-{tube}.fcs").open("wb") as file:
                    write_fcs(file, values, keywords)
                rows.append(f"{patient}-{tube}.fcs,{name}{patient},{tube},{'aml' if patient % 2 else 'normal'}")
                self.events[f"{name}{patient}", tube] = values
        (folder / "sheet.csv").write_text("\n".join(rows))
        arguments = [str(folder), "--sheet", str(folder / "sheet.csv"), "--cohort", name, "--preset", "none"]
        call_command("import_flow", *arguments, project=str(project.pk), user=user.username, stdout=io.StringIO())
        self.cohort = Cohort.objects.get(name=name)
        self.url = f"/api/v1/cohort-recipes/{self.cohort.pk}/"
        self.tube = Tube.objects.get(sample__code=f"{name}1", panel_tube__name="T2")

    def change(self, **changes):
        return self.api.patch(self.url, changes, "json")

    def upload(self, what, content, **fields):
        return self.api.post(f"{self.url}{what}/", {"file": SimpleUploadedFile("file", content), **fields}, "multipart")

    def counts(self):
        plot = self.api.get(f"/api/v1/tubes/{self.tube.pk}/plot/", {"cohort": self.cohort.pk}).json()
        return {gate["name"]: gate["events"] for gate in plot["gates"]}

    def run(self, kind, **params):
        job = self.api.post("/api/v1/jobs/", {"kind": kind, "cohort": self.cohort.pk, "params": params}, "json").json()
        for _ in range(3):  # a new worker may still be compiling
            if job.get("status") in ("queued", "running"):
                job = self.api.get(f"/api/v1/jobs/{job['id']}/?wait=60").json()
        assert job.get("status") == "succeeded", job
        return job


@pytest.fixture
def manager(member):
    return member("manager")


@pytest.fixture
def make_study(worker, project, manager, api_as, tmp_path):
    return lambda name="study", patients=2: Study(name, patients, project, manager, api_as(manager), tmp_path)


def problem(response):
    return response.json()["errors"][0]["message"]


def test_gates_are_stored_exchanged_and_follow_the_recipe_and_the_panel(make_study, member, api_as, admin_as, manager):
    study = make_study()
    seen = study.api.get(study.url)["ETag"]
    assert study.change(gates=[BRIGHT, BIG]).status_code == 200
    assert study.counts() == {"Big": 100, "CD34+": 20}
    assert study.api.patch(study.url, {"gates": []}, "json", headers={"If-Match": seen}).status_code == 412
    assert api_as(member("analyst")).patch(study.url, {"gates": []}, "json").status_code == 403
    assert "CD99, which the panel lacks" in problem(study.change(gates=[BIG | {"axes": [{"channel": "CD99"}]}]))
    apart = BIG | {"axes": [{"channel": "CD3"}]}
    assert "No tube has all the channels of gate “CD34+”" in problem(study.change(gates=[apart, BRIGHT]))

    assert study.change(preset="fluorescence").json()["gates"][1]["bounds"][0][0] < 1
    channel = Channel.objects.get(label="CD34")
    assert study.api.patch(f"/api/v1/channels/{channel.pk}/", {"label": "Stem"}, "json").status_code == 200
    assert study.counts() == {"Big": 100, "CD34+": 20}

    document = study.api.get(f"{study.url}gating-ml/", {"tube": "T2"}).content
    assert study.change(gates=[], preset="none").status_code == 200
    assert "FL1-A is CD3 in T1 and Stem in T2" in problem(
        study.upload("gating-ml", document.replace(b"<channel", b"<other"))
    )
    page, admin = reverse("admin:flow_tube_recipe", args=[study.tube.pk]), admin_as(manager)
    assert (
        admin.post(
            page, {"change": "gates", "file": SimpleUploadedFile("gates.xml", document), "tube": "T2"}
        ).status_code
        == 302
    )
    assert study.counts() == {"Big": 100, "CD34+": 20}
    assert Recipe.objects.count() <= 4


def test_a_matrix_and_steps_of_ones_own_reach_the_features(make_study, member, admin_as, manager):
    study = make_study()
    assert "not among the file's channels" in problem(study.upload("matrix", MATRIX.replace(b"FL1", b"FL7")))
    typo = {"step": "transform", "scale": {"type": "log"}, "channels": ["CD54"]}
    assert "CD54, which the panel lacks" in problem(study.change(steps=[typo]))
    assert study.upload("matrix", MATRIX).status_code == 200
    assert b"FL1-A,1.0,0.5" in study.api.get(f"{study.url}matrix/").content

    page, admin = reverse("admin:flow_tube_recipe", args=[study.tube.pk]), admin_as(manager)
    fields = {"change": "steps", "margins": "keep", "compensation": "uploaded", "scale": "arcsinh", "cofactor": "150"}
    assert "W ≤ M / 2" in admin.post(page, fields | {"scale": "logicle", "width": "3"}).text
    assert admin_as(member("analyst")).post(page, fields).status_code == 403
    assert "arcsinh (cofactor 150)" in admin.post(page, fields, follow=True).text
    _, _, fl1, fl2 = study.events["study0", "T1"].T
    features = study.run("extract_features")["result"]["samples"][0]["values"]
    assert features["T1:CD45"] == pytest.approx(np.arcsinh((fl2 - 0.5 * fl1) / 150).mean(), rel=1e-5)


def test_gates_give_a_table_features_and_models_that_carry_them(make_study):
    study, unseen = make_study(patients=12), make_study("unseen")
    study.change(gates=[BIG, BRIGHT])
    table = study.api.get(f"/api/v1/jobs/{study.run('gate_statistics')['id']}/files/gates.csv/").text
    rows = {(row["sample"], row["tube"], row["gate"]): row for row in csv.DictReader(io.StringIO(table))}
    assert len(rows) == 12 * 3
    bright, empty = rows["study1", "T2", "CD34+"], rows["study0", "T2", "CD34+"]
    assert [float(bright[name]) for name in ("events", "% of parent", "% of all")] == [20, 20, 10]
    assert float(bright["CD45 median"]) == pytest.approx(np.median(study.events["study1", "T2"][::10, 3]))
    assert (empty["events"], empty["CD45 median"]) == ("0", "")

    features = study.run("extract_features", dataset="within Big")["result"]["samples"][0]["values"]
    assert features["T1:SSC-A"] == pytest.approx(study.events["study0", "T1"][::2, 1].mean(), rel=1e-6)
    for dataset in ("within Big", "gate statistics"):
        model = study.run("train", label="label", method="mean_lasso", dataset=dataset, repeats=0)["result"]["model"]
        predictions = unseen.run("predict", model=model)["result"]["predictions"]
        assert [row["call"] for row in predictions] == ["normal", "aml"]


def test_a_sub_cohort_inherits_gates_and_adjustments_which_follow_renames(make_study, manager):
    study = make_study()
    study.change(gates=[BIG, BRIGHT], steps=[{"step": "linearise"}])
    wide = {"sample": study.tube.sample_id, "gate": BIG | {"bounds": [[0, None]]}}
    assert study.api.post(f"{study.url}adjusted/", wide, "json").status_code == 204
    assert study.counts() == {"Big": 200, "CD34+": 40}
    study.change(gates=[BIG | {"name": "Large"}, BRIGHT | {"parent": "Large"}])
    study.change(preset="mass")
    whole, study.cohort = study.cohort, Cohort.objects.create(project=study.cohort.project, name="part")
    add_to_cohort(user=manager, cohort=study.cohort, samples=whole.samples.filter(code="study1"))
    assert recipe_of(study.cohort) == recipe_of(whole)
    assert study.counts()["Large"] == 200
    reset = {"sample": study.tube.sample_id, "name": "Large"}
    assert study.api.post(f"/api/v1/cohort-recipes/{study.cohort.pk}/reset/", reset, "json").status_code == 204
    assert len(study.api.get(f"{study.url}adjusted/").json()) == 2
    assert study.counts()["Large"] == 100


def test_gates_follow_a_channel_that_is_renamed_in_one_tube_and_survive_their_own_export(make_study, admin_as, manager):
    study = make_study()
    leukocytes = {"type": "rectangle", "name": "CD45+", "axes": [{"channel": "CD45"}], "bounds": [[0, None]]}
    study.change(gates=[leukocytes, BRIGHT | {"parent": "CD45+"}])
    channel = Channel.objects.get(label="CD45", panel_tube__name="T2")
    assert study.api.patch(f"/api/v1/channels/{channel.pk}/", {"label": "LCA"}, "json").status_code == 200
    dim = leukocytes | {"name": "Any", "parent": "CD45+", "axes": [{"channel": "LCA"}]}
    gates = study.change(gates=[leukocytes, BRIGHT | {"parent": "CD45+"}, dim]).json()["gates"]
    expected = {"CD45+": 200, "CD34+": 40, "Any": 200}
    assert study.counts() == expected
    rows = study.run("gate_statistics")["result"]["samples"][1]["gates"]
    assert [row["tube"] for row in rows] == ["T1"] * 2 + ["T2"] * 3

    first = Tube.objects.filter(panel_tube__name="T1").first()
    page, admin = reverse("admin:flow_tube_recipe", args=[first.pk]), admin_as(manager)
    document = admin.get(page, {"download": "gates"}).content
    assert study.upload("gating-ml", document).json()["gates"] == gates
    study.change(gates=[])
    admin.post(page, {"change": "gates", "file": SimpleUploadedFile("gates.xml", document)})
    assert study.counts() == expected
    unknown = study.upload("gating-ml", document.replace(b"FL1-A", b"FL9-A").replace(b'"CD34"', b'"CD99"')).json()
    assert [gate["name"] for gate in unknown["left_out"]] == ["CD34+"]
    marked = study.upload("gating-ml", document.replace(b'name="FL2-A"', b'name="Comp-FL2-A"'))
    assert "the files hold no spillover matrix" in problem(marked)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_form_of_steps_changes_nothing_untouched(preset):
    current = PRESETS[preset]
    asked = steps.StepsSerializer(current, data=steps.to_fields(current))
    assert asked.is_valid()
    assert steps.to_steps(asked.validated_data, current) == list(current.steps)


def test_the_form_of_steps_changes_what_was_asked_and_keeps_single_channels():
    single = Transform(Arcsinh(7), ("CD3",))
    recipe = recipes.Recipe((*PRESETS["fluorescence"].steps, single))
    fields = steps.to_fields(recipe) | {"margins": "all", "compensation": "none", "scale": "arcsinh", "cofactor": 150}
    assert steps.to_steps(fields, recipe) == [Margins("all"), Linearise(), Transform(Arcsinh(150)), single]
    assert steps.to_steps(fields | {"scale": "none"}, recipe)[2:] == [single]


def test_replicates_pool_and_excluded_samples_are_listed(make_study, admin_as, manager):
    study = make_study(patients=4)
    seen = study.api.get(study.url)["ETag"]
    for _ in range(2):  # a double click
        assert (
            study.api.patch(study.url, {"gates": [BIG, BRIGHT]}, "json", headers={"If-Match": seen}).status_code == 200
        )
    replicate = Tube.objects.get(sample__code="study2", panel_tube__name="T2")
    Tube.objects.filter(pk=replicate.pk).update(sample=study.tube.sample)
    plot = study.api.get(f"/api/v1/tubes/{study.tube.pk}/plot/", {"cohort": study.cohort.pk}).json()
    assert [(gate["share"], gate["pooled_share"]) for gate in plot["gates"]] == [(0.5, 0.5), (0.2, 0.1)]
    admin = admin_as(manager)
    following = Tube.objects.get(sample__code="study3", panel_tube__name="T2")
    assert admin.get(reverse("admin:flow_tube_plot", args=[study.tube.pk])).context["next"] == following.pk
    assert admin.get(reverse("admin:flow_tube_changelist"), {"q": "udy3"}).context["cl"].result_count == 2

    page = f"{reverse('admin:flow_tube_change', args=[following.pk])}?cohort={study.cohort.pk}"
    assert "tube-density" in admin.get(page).text
    saved = admin.post(page, {"exclusion": "clog", "sample": "study3", "panel_tube": following.panel_tube_id})
    assert saved.url == page.replace("change", "plot")
    Tube.objects.filter(sample=following.sample).update(exclusion="clog")
    assert [row["sample"] for row in study.run("gate_statistics")["result"]["left_out"]] == ["study3"]


def test_a_manager_draws_edits_and_deletes_gates(make_study, browser, live_server, admin_as, manager):
    study, page, errors = make_study(), browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    cookies = admin_as(manager).cookies.items()
    page.context.add_cookies([{"name": name, "value": each.value, "url": live_server.url} for name, each in cookies])
    page.goto(f"{live_server.url}{reverse('admin:flow_tube_plot', args=[study.tube.pk])}#x=FSC-A&y=CD34")
    page.get_by_role("button", name="All events").wait_for()
    box = page.locator("#tube-density").bounding_box()

    def place(x, y):
        """Both axes run from 0 to 1024, with a margin of 2%."""
        across, up = ((value / 1024 + 0.02) / 1.04 for value in (x, y))
        return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]

    def drag(start, end):
        page.mouse.move(*place(*start))
        page.mouse.down()
        page.mouse.move(*place(*end))
        page.mouse.up()

    def save(name):
        page.get_by_label("The gate's name").fill(name)
        page.get_by_role("button", name="Save gate").click()
        page.get_by_role("button", name=name, exact=True).wait_for()

    page.get_by_role("button", name="Range").click()
    drag((500, 500), (1000, 500))
    save("<b>Big</b>")
    page.get_by_role("button", name="Ellipse").click()
    drag((20, 20), (480, 480))
    save("Small")
    page.get_by_role("button", name="Polygon").click()
    for corner in (50, 550), (950, 550), (950, 950), (50, 950), (50, 550):
        page.mouse.click(*place(*corner))
    save("Bright")
    assert study.counts() == {"<b>Big</b>": 100, "Small": 80, "Bright": 40}

    page.get_by_role("row", name="Small").get_by_role("button", name="Edit").click()
    page.locator(".handle").first.wait_for()
    drag((250, 250), (750, 750))
    save("Moved")
    page.get_by_role("row", name="Bright").get_by_role("button", name="Delete").click()
    page.get_by_role("row", name="Bright").wait_for(state="detached")
    assert study.counts() == {"<b>Big</b>": 100, "Moved": 20}
    page.get_by_role("row", name="Moved").get_by_role("button", name="Edit").click()
    page.locator(".handle").first.wait_for()
    drag((750, 750), (250, 250))
    page.get_by_role("button", name="Save for this sample only").click()
    page.get_by_role("button", name="Reset").wait_for()
    assert study.counts()["Moved"] == 80
    page.get_by_role("link", name="Recipe", exact=True).click()
    page.get_by_label("Gating-ML file").wait_for()
    page.wait_for_load_state()
    page.get_by_label("Gating-ML file").set_input_files({"name": "g.xml", "mimeType": "text/xml", "buffer": b"<a/>"})
    page.get_by_role("button", name="Import Gating-ML").click()
    page.get_by_text("This is not Gating-ML 2.0").wait_for()
    assert errors == []
    page.close()


def test_a_cohort_whose_files_are_gone_has_no_matrix_to_download(make_study):
    study = make_study()
    study.change(gates=[BIG])
    study.cohort.samples.clear()
    response = study.api.get(f"{study.url}matrix/")
    assert (response.status_code, problem(response)) == (
        400,
        "No matrix has been uploaded, and the cohort has no files.",
    )
