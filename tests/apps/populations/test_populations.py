"""Finding, saving, using and exporting populations, through the API and real workers."""

import csv
import io
import json
import zipfile
from dataclasses import dataclass

import anndata
import numpy as np
import pytest
from django.core.management import CommandError, call_command
from numpy.testing import assert_allclose, assert_array_equal

from cytocore.flow.fcs import read_fcs
from cytocore.flow.fcs_writer import write_fcs

MARKERS = ["CD3", "CD4", "CD19", "pS6"]
LEVELS = np.array([[400, 400, 0, 0], [400, 0, 0, 0], [0, 0, 400, 0]])  # helper T, other T and B cells


@dataclass
class Lab:
    project: object
    user: object
    api: object
    folder: object

    def add(self, numbers, cohort="c"):
        """Sample n has 100 helper T cells, 60 other T cells and 20 + n B cells. Odd ones have pS6 in their B cells."""
        folder = self.folder / f"{cohort}{numbers[0]}"
        folder.mkdir()
        keywords = {"$SRC": "Erika Mustermann"}
        for place, marker in enumerate(MARKERS, 1):
            keywords |= {
                f"$P{place}N": f"FL{place}",
                f"$P{place}S": marker,
                f"$P{place}R": "4096",
                f"$P{place}E": "0,0",
            }
        for number in numbers:
            kinds = np.repeat([0, 1, 2], [100, 60, 20 + number])
            values = LEVELS[kinds] + np.outer(kinds == 2, [0, 0, 0, 300 * (number % 2)]) + 1.0
            values = values * np.random.default_rng(number).lognormal(0, 0.2, values.shape)
            with (folder / f"Mustermann{number}.fcs").open("wb") as file:
                write_fcs(file, values.astype(np.float32), keywords)
        rows = [f"Mustermann{n}.fcs,P{n},{'treated' if n % 2 else 'control'},{30 + n}" for n in numbers]
        (folder / "sheet.csv").write_text("\n".join(["file,patient,label,age", *rows]))
        self.command("import_flow", folder, "--preset", "mass", cohort=cohort)

    def command(self, *arguments, cohort="c"):
        place = {"project": str(self.project.pk), "user": self.user.username}
        call_command(*map(str, arguments), "--cohort", cohort, **place, stdout=io.StringIO(), stderr=io.StringIO())

    def cohort(self, name="c"):
        return next(each["id"] for each in self.api.get("/api/v1/cohorts/").json()["results"] if each["name"] == name)

    def post(self, path, status, **body):
        response = self.api.post(f"/api/v1/{path}", body, format="json")
        assert response.status_code == status, response.content
        return response.json()

    def run(self, kind, cohort="c", **params):
        job = self.post("jobs/?wait=60", 202, kind=kind, cohort=self.cohort(cohort), params=params)
        assert (job["status"], job["error"]) == ("succeeded", "")
        return job

    def named(self):
        """The job that finds the three kinds, and a set in which they have plain names."""
        job = self.run("find_populations", populations=3)
        by_size = sorted(job["result"]["populations"], key=lambda each: -each["share"])
        edits = [
            {"action": "rename", "populations": [found["name"]], "name": name}
            for found, name in zip(by_size, ["Helpers", "Killers", "B"], strict=True)
        ]
        return job, self.post("population-sets/", 201, job=job["id"], edits=edits)

    def gate(self):
        gate = {"type": "rectangle", "name": "CD3/T", "axes": [{"channel": "CD3"}], "bounds": [[3, None]]}
        response = self.api.patch(f"/api/v1/cohort-recipes/{self.cohort()}/", {"gates": [gate]}, format="json")
        assert response.status_code == 200, response.content

    def counts(self, cohort="c"):
        samples = self.run("gate_statistics", cohort).get("result")["samples"]
        return {each["patient"]: {row["gate"]: row["events"] for row in each["gates"]} for each in samples}


@pytest.fixture
def lab(worker, project, member, api_as, tmp_path):
    user = member("manager")
    lab = Lab(project, user, api_as(user), tmp_path)
    lab.add(range(8))
    return lab


def test_a_saved_set_is_versioned_and_serves_wherever_a_gate_does(lab, member, api_as):
    job, first = lab.named()
    result = job["result"]
    assert sorted(each["events"] for each in result["populations"]) == [188, 480, 800]
    assert sum(each["share"] for each in result["populations"]) == pytest.approx(1)
    assert any(each["name"].startswith("B cells") for each in result["populations"])
    assert not lab.api.get(f"/api/v1/jobs/{job['id']}/").json()["cohort_changed"]

    merge = [{"action": "merge", "populations": ["Helpers", "killers"], "name": "T"}]
    preview = lab.post(f"population-maps/{job['id']}/preview/", 200, set=first["id"], edits=merge)
    assert {each["name"]: each["events"][3] for each in preview["populations"]} == {"T": 160, "B": 23}
    assert "10²" in [tick["text"] for tick in preview["channels"][0]["ticks"]]
    second = lab.post("population-sets/", 201, based_on=first["id"], edits=merge)
    assert (second["name"], second["version"]) == ("Populations", 2)
    lab.post("population-sets/", 409, based_on=first["id"], edits=[merge[0] | {"name": "Another's T"}])
    viewer = api_as(member("viewer"))
    assert viewer.post("/api/v1/population-sets/", {"based_on": first["id"]}, format="json").status_code == 403
    assert api_as(member("analyst")).delete(f"/api/v1/population-sets/{first['id']}/").status_code == 403

    lab.add([8, 9])
    assert lab.counts()["P9"] == {"T": 160, "B": 29}
    best = min(lab.run("compare_groups", groups="label")["result"]["tests"], key=lambda test: test["p_value"] or 1)
    assert (best["population"], best["marker"]) == ("B", "pS6")
    tests = lab.run("compare_groups", groups="label", dataset=second["dataset"])["result"]["tests"]
    assert {test["population"] for test in tests} == {"T", "B"}
    means = lab.run("extract_features", dataset="within B")["result"]["samples"]
    assert_allclose([row["values"]["T1:CD19"] for row in means], np.arcsinh(401 / 5), atol=0.2)

    lab.add([10, 11], "later")
    lab.post("population-sets/", 201, based_on=second["id"], cohort=lab.cohort("later"))
    assert lab.counts("later")["P11"] == {"T": 160, "B": 31}


def test_a_cohort_of_several_parts_has_each_samples_own_counts(lab):
    lab.add(range(8, 28))
    result = lab.run("find_populations", populations=3)["result"]
    found = {row["patient"]: sorted(row["events"]) for row in result["samples"]}
    assert found == {f"P{number}": [20 + number, 60, 100] for number in range(28)}


def test_a_model_carries_the_populations_that_it_was_trained_on(lab):
    _, saved = lab.named()
    models = [
        lab.run("train", dataset=dataset, label="label", method="mean_lasso", folds=2)["result"]["model"]
        for dataset in ("within B", saved["dataset"])
    ]
    assert lab.api.delete(f"/api/v1/population-sets/{saved['id']}/").status_code == 204
    lab.add([10, 11], "later")
    for model in models:
        predictions = lab.run("predict", "later", model=model)["result"]["predictions"]
        assert [each["call"] for each in predictions] == ["control", "treated"]


def test_exports_hold_each_cells_population_and_gates_and_no_name(lab, tmp_path):
    lab.gate()
    lab.command("export_cells", tmp_path / "unsaved.h5ad")
    assert anndata.read_h5ad(tmp_path / "unsaved.h5ad").obs["population"].notna().all()

    job = lab.run("find_populations", dataset="within CD3/T", populations=2)
    small, large = sorted(job["result"]["populations"], key=lambda each: each["share"])
    lab.post("population-sets/", 201, job=job["id"])
    (row,) = (
        row for row in lab.run("gate_statistics")["result"]["samples"][0]["gates"] if row["gate"] == large["name"]
    )
    assert (row["parent"], row["share"], row["share_of_all"]) == ("CD3/T", 100 / 160, 100 / 180)

    lab.command("export_cells", tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    third = cells[cells.obs["patient"] == "P3"]
    assert list(cells.var_names) == MARKERS
    assert third.obs["population"].astype(object).fillna("").tolist() == (
        [large["name"]] * 100 + [small["name"]] * 60 + [""] * 23
    )
    assert third.obs["CD3|T"].tolist() == [True] * 160 + [False] * 23
    assert_array_equal(np.isfinite(third.obsm["X_tsne"]).all(axis=1), third.obs["CD3|T"])
    assert (set(third.obs["label"]), set(third.obs["age"])) == ({"treated"}, {33.0})
    original = read_fcs(tmp_path / "c0/Mustermann3.fcs").values
    assert_allclose(third.X, np.arcsinh(original / 5), atol=1e-5)

    export = lab.run("export_cells", format="fcs")
    content = lab.api.get(f"/api/v1/cell-exports/{export['id']}/").getvalue()
    assert b"Mustermann" not in content + (tmp_path / "cells.h5ad").read_bytes()
    archive = zipfile.ZipFile(io.BytesIO(content))
    sheet = csv.DictReader(io.StringIO(archive.read("sheet.csv").decode("utf-8-sig")))
    file = read_fcs(archive.read(next(row["file"] for row in sheet if row["patient"] == "P3")))
    numbers = {name: int(number) for number, name in json.loads(archive.read("populations.json"))["T1"].items()}
    assert file.channels[4:] == ["population", "gate CD3/T"]
    assert_array_equal(file.values[:, :4], original)
    assert_array_equal(file.values[:, 4], np.repeat([numbers[large["name"]], numbers[small["name"]], 0], [100, 60, 23]))
    assert_array_equal(file.values[:, 5], third.obs["CD3|T"])

    (tmp_path / "cells.zip").write_bytes(content)
    lab.command("import_flow", tmp_path / "cells.zip", cohort="again")
    assert lab.run("extract_features", "again")["result"]["features"] == [f"T1:{marker}" for marker in MARKERS]
    with pytest.raises(CommandError, match="for AnnData"):
        lab.command("export_cells", tmp_path / "cells.csv")


def test_withdrawal_reaches_the_map_and_the_export(lab):
    job, export = lab.run("find_populations", populations=3), lab.run("export_cells")
    patient = next(each for each in lab.api.get("/api/v1/patients/").json()["results"] if each["code"] == "P7")
    lab.post(f"patients/{patient['id']}/withdraw/", 200, confirm="P7")

    result = lab.api.get(f"/api/v1/jobs/{job['id']}/result/").json()
    assert sorted(each["events"] for each in result["populations"]) == [161, 420, 700]
    shown = lab.api.get(f"/api/v1/population-maps/{job['id']}/").json()
    assert sorted(each["patient"] for each in shown["samples"]) == [f"P{number}" for number in range(7)]
    assert len(lab.api.get(f"/api/v1/population-maps/{job['id']}/cells/").json()["x"]) == 161 + 420 + 700
    assert lab.api.get(f"/api/v1/cell-exports/{export['id']}/").status_code == 404


def test_an_analyst_explores_merges_splits_and_saves_in_the_browser(lab, browser, live_server, admin_as):
    from playwright.sync_api import expect

    job = lab.run("find_populations", populations=3)
    context = browser.new_context()
    cookies = admin_as(lab.user).cookies.values()
    context.add_cookies([{"name": each.key, "value": each.value, "url": live_server.url} for each in cookies])
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(f"{live_server.url}/admin/jobs/job/{job['id']}/change/")
    names = page.locator("#explorer-heat .name button")
    page.select_option("#explorer-split", "annotation:label")
    expect(page.locator("#explorer-maps figcaption")).to_have_text(["control: 732 cells", "treated: 736 cells"])

    names.filter(has_text="T cells").nth(0).click()
    names.filter(has_text="T cells").nth(1).click(modifiers=["Shift"])
    page.fill("#explorer-rename [name=name]", "<b>T</b>")
    page.get_by_role("button", name="Merge 2").click()
    expect(page.locator("#explorer-title")).to_have_text("<b>T</b>")
    expect(page.locator("#explorer-shares [title$=': 88.9%']")).to_have_count(1)
    expect(page.locator(".explorer-plot").first).to_contain_text("10²")
    page.select_option("#explorer-by", "CD4")
    page.get_by_role("button", name="Split in two").click()
    expect(names).to_have_count(3)
    page.get_by_role("button", name="Save set").click()
    page.get_by_role("link", name="Use this set").click()
    expect(page.locator(".cp-table").first).to_contain_text("<b>T</b> CD4 high")
    assert lab.api.get(f"/api/v1/jobs/{job['id']}/files/map-1.png/").content.startswith(b"\x89PNG")
    assert not errors
    context.close()
