import csv
import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from django.core.files.storage import default_storage

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal.services import withdraw
from apps.catalog.models import Citation, Gene, GeneSet
from apps.cohorts.deletion import delete_samples
from apps.cohorts.models import Annotation, Cohort, Patient, Sample
from apps.core.errors import Conflict
from apps.expression.datasets import StoredMatrix
from apps.expression.models import Matrix
from apps.expression.services import delete_matrix
from apps.files.services import wanted_files
from apps.jobs.kinds import report_of
from apps.jobs.models import Job
from apps.jobs.services import delete_job, run_again
from apps.jobs.waiting import wait
from cytocore import InputError


def table(client, job, name):
    return list(csv.DictReader(io.StringIO(client.get(f"/api/v1/jobs/{job.pk}/files/{name}.csv/").getvalue().decode())))


def test_from_a_matrix_to_named_subgroups_that_a_classifier_can_learn(lab, api_as, admin_as, member):
    simulated, api, admin = lab.simulate("sim"), api_as(lab.user), admin_as(lab.user)
    job = lab.run("bayes_abc", "sim")
    assert job.headline.startswith("The 40 samples fall into 3 stable subgroups. 12 of 394 genes")
    assert {gene["symbol"] for gene in job.result["genes"]} == set().union(*simulated.markers.values())
    Gene.objects.filter(symbol="CD4").update(is_cd=False)
    assert wait(run_again(user=lab.user, job=job), 60).result == job.result
    Gene.objects.filter(symbol="CD4").update(is_cd=True)

    url, names = f"/api/v1/expression-analyses/{job.pk}/", ["<b>stem", "mono", "APL"]
    assert api.patch(url, {"names": ["a", "A", "b"]}).status_code == 400
    colleague = member("analyst")
    assert api_as(colleague).patch(url, {"names": names}).status_code == 403
    assert admin_as(colleague).get(f"/admin/expression/expressionanalysis/{job.pk}/change/").status_code == 403
    assert api_as(member("manager")).patch(url, {"names": names}).json()["names"] == names
    assert api_as(member("analyst")).post(f"{url}annotate/", {"annotation": "found"}).status_code == 403
    assert "Nothing was saved" in api.post(f"{url}annotate/", {"annotation": "Subtype"}).text
    form = {f"name_{number}": name for number, name in enumerate(names)} | {"annotation": "found"}
    assert admin.post(f"/admin/expression/expressionanalysis/{job.pk}/change/", form).status_code == 302
    saved = dict(Annotation.objects.filter(name="found").values_list("sample__code", "value"))
    assert Counter(zip(simulated.subgroups, map(saved.get, simulated.matrix.samples), strict=True)) == {
        ("immature", "<b>stem"): 18,
        ("monocytic", "mono"): 14,
        ("promyelocytic", "APL"): 8,
    }
    Sample.objects.create(**Sample.objects.values("project_id", "study_id", "patient_id")[0], code="its tubes")
    assert api.post(f"{url}annotate/", {"annotation": "found", "other_samples": True}).json()["samples"] == 41
    learned = lab.run("cross_validate", "sim", label="found", methods=["mean_lda"], repeats=1, folds=3)
    assert learned.result["methods"]["mean_lda"]["errors"] <= 2

    Citation.objects.create(project=lab.project, gene=Gene.objects.get(symbol="JAG1"), reference="Thrun 2022")
    report = api.get(f"/api/v1/jobs/{job.pk}/report/").text
    assert report.count("data:image/svg+xml") == 5
    assert "Thrun 2022" in report
    assert "&lt;b&gt;stem" in report
    assert next(row for row in table(api, job, "genes") if row["Gene"] == "CD339 (JAG1)")["Higher in"] == "APL"
    posteriors = table(api, job, "posteriors")
    assert np.mean([float(row["JAG1"]) for row in posteriors if row["Group"] == "APL"]) > 0.9
    assert all(block.content("xlsx") for name, block in report_of(job).files.items() if name.endswith(".xlsx"))
    assert "data:image/svg+xml" in api.get(f"/api/v1/matrices/{Matrix.objects.get().pk}/report/").text
    assert api.delete(f"/api/v1/matrices/{Matrix.objects.get().pk}/").status_code == 409


def test_known_groups_comparison_and_the_bridge_to_a_panel(lab, api_as):
    lab.simulate("one")
    lab.simulate("two", seed=1)
    first = lab.run("bayes_abc", "one", groups="Subtype", fixed=["Promyelocytic"])
    assert [(group["name"], group["size"]) for group in first.result["groups"]] == [
        ("promyelocytic", 8),
        ("Subgroup 1", 18),
        ("Subgroup 2", 14),
    ]
    genes = GeneSet.objects.create(project=lab.project, name="all but CD9")
    genes.genes.set(Gene.objects.filter(is_cd=True).exclude(symbol="CD9"))
    second = lab.run("bayes_abc", "two", groups="subtype", gene_set=genes.pk, clusters=2, components="BIC")
    assert "the subgroups took no part" in second.result["warnings"][0]
    assert all(float(row["q"]) < 1e-6 for row in table(api_as(lab.user), second, "genes"))

    comparison = lab.run("compare_analyses", "one", analysis=first.pk, other=second.pk)
    assert [pair["second"] for pair in comparison.result["groups"]] == ["promyelocytic", "immature", "monocytic"]
    assert (len(comparison.result["agree"]), comparison.result["conflict"]) == (11, [])
    cd9 = next(row for row in table(api_as(lab.user), comparison, "differences") if row["Gene"] == "CD9")
    assert (cd9["Verdict"], cd9[f"p_deg in two, analysis {second.pk}"]) == ("first only", "")
    assert b"CD" in report_of(comparison).files["agreement.svg"].content("svg")

    bridge = lab.run("bridge_panel", "one", analysis=first.pk, panel="dream6")
    tubes = {gene["symbol"]: gene["tubes"] for gene in bridge.result["measured"]}
    assert tubes == {"CD34": ["T6"], "KIT": ["T6"], "CD7": ["T3"], "CD2": ["T3"], "CD14": ["T5"], "FCGR1A": ["T5"]}
    lacking = {row["Antibody"] for row in table(api_as(lab.user), bridge, "lacking")}
    assert lacking == {"CD133", "CD11b", "CD85k", "CD339", "CD9", "CD148"}
    typed = lab.run(
        "bridge_panel", "one", analysis=first.pk, panel="DREAM6", channels=["CD14-FITC", "CD 34", "cd7+cd2"]
    )
    assert typed.headline.startswith('The panel "as typed" measures 4 of')

    for params, cause in [
        ({"groups": "subtype", "fixed": ["APL"]}, "There are: immature"),
        ({"fixed": ["APL"]}, "Name the annotation"),
        ({"clusters": 1}, "nothing to compare"),
        ({"genes": ["CD3"]}, "could be"),
    ]:
        with pytest.raises(InputError, match=cause):
            queue_analysis(user=lab.user, cohort=Cohort.objects.get(name="one"), kind="bayes_abc", params=params)


def test_withdrawal_erases_a_patient_from_the_matrix_and_the_results(lab):
    lab.simulate("sim")
    Annotation.objects.filter(sample__code="SIM-07").update(value="rare")
    job = lab.run("bayes_abc", "sim", groups="subtype")
    other = lab.run("bayes_abc", "sim", groups="subtype", fixed=["rare", "monocytic"])
    comparison = lab.run("compare_analyses", "sim", analysis=job.pk, other=other.pk)
    assert all("rare" in str(each.result) for each in (job, other, comparison))
    matrix = Matrix.objects.select_related("file").get()
    before = StoredMatrix(matrix).read([], range(40), ["JAG1", "CD34"]).log10

    withdraw(user=lab.user, patient=Patient.objects.get(code="SIM-07"))
    assert not default_storage.exists(matrix.file.key)
    before[6] = np.nan
    np.testing.assert_array_equal(
        StoredMatrix(Matrix.objects.get()).read([], range(40), ["JAG1", "CD34"]).log10, before
    )
    job = type(job).objects.get(pk=job.pk)
    assert "SIM-07" not in str(job.result)
    assert "rare" not in str(list(Job.objects.filter(snapshot__isnull=False).values("headline", "params", "result")))
    assert np.sum(job.result["cross_tables"][0]["counts"]) == sum(each["size"] for each in job.result["groups"]) == 39
    assert {gene["means"][3] for gene in job.result["other_genes"]} == {None}
    assert report_of(job).files["heat-map.svg"].content("svg")
    assert len(lab.run("bayes_abc", "sim").result["samples"]) == 39
    with pytest.raises(Conflict, match=f"no. {comparison.pk}"):
        delete_job(user=lab.user, job=job)


def test_a_deleted_sample_leaves_the_matrix_and_a_name_is_taken_once(lab, admin_as, api_as):
    lab.simulate("one")
    lab.simulate("two", seed=1)
    second, first = Matrix.objects.all()
    delete_samples(user=lab.user, samples=[Sample.objects.get(code="SIM-02", profiles__matrix=first)])
    first.refresh_from_db()
    missing = np.isnan(StoredMatrix(first).read([], range(40), ["CD34"]).log10)
    assert (first.samples, np.flatnonzero(missing).tolist()) == (39, [1])
    assert Matrix.objects.get(pk=second.pk).file == second.file

    taken = {"name": first.name.upper()}
    assert "This name is taken" in admin_as(lab.user).post(f"/admin/expression/matrix/{second.pk}/rename/", taken).text
    assert api_as(lab.user).patch(f"/api/v1/matrices/{second.pk}/", taken).status_code == 400


def test_subgroups_and_genes_are_set_against_survival(lab, api_as):
    simulated, random = lab.simulate("sim", samples=60), np.random.default_rng(0)
    times = random.exponential(np.where(np.array(simulated.subgroups) == "monocytic", 3, 60)).round(1) + 0.1
    rows = [
        f"{name},{min(time, 90)},{'DECEASED' if time < 90 else 'LIVING'}"
        for name, time in zip(simulated.matrix.samples, times, strict=True)
    ]
    sheet = lab.write("outcome.csv", "\n".join(["sample,OS_MONTHS,OS_STATUS", *rows]))
    assert lab.load("sim", lab.folder / "sim/matrix.tsv", sheet).error == ""

    job = lab.run("bayes_abc", "sim")
    assert job.result["survival"]["logrank_p"] < 1e-6
    assert np.argmin([curve["median"] for curve in job.result["survival"]["curves"]]) == 1
    assert b"Subgroup 2" in report_of(job).files["survival.svg"].content("svg")

    job = lab.run("compare_groups", "sim", time="OS_MONTHS", event="OS_STATUS")
    ratios = {each["feature"]: each["hazard_ratio"] for each in job.result["tests"] if each["q_value"] < 0.001}
    assert all(ratios[gene] > 2 for gene in simulated.markers["monocytic"])
    assert api_as(lab.user).get(f"/api/v1/jobs/{job.pk}/report/").text.count("data:image/svg+xml") == 2


def test_the_results_of_the_first_release_open_whole(lab, api_as):
    """They were made by release 0.1.0, of the same simulated cohort."""
    lab.simulate("one", samples=24)
    analysis = lab.run("bayes_abc", "one", groups="subtype", fixed=["promyelocytic"])
    other = lab.run("bayes_abc", "one")
    jobs = [
        analysis,
        lab.run("compare_analyses", "one", analysis=analysis.pk, other=other.pk),
        lab.run("bridge_panel", "one", analysis=analysis.pk, panel="DREAM6"),
    ]
    ids, api = dict(Sample.objects.values_list("code", "pk")), api_as(lab.user)

    def is_within(old, new):
        if isinstance(old, dict):
            return all(is_within(value, new[key]) for key, value in old.items() if key != "format")
        return all(map(is_within, old, new)) and len(old) == len(new) if isinstance(old, list) else old == new

    for job in jobs:
        stored = json.loads((Path(__file__).parent / f"version_1/{job.kind}.json").read_text())
        for sample in stored.get("samples", []):
            sample["sample_id"] = ids[sample["sample"]]
        params = {name: value for name, value in job.params.items() if name not in ("cd_genes", "time", "event")}
        Job.objects.filter(pk=job.pk).update(
            result=stored, params=params | ({"genes": None} if job == analysis else {})
        )
        assert is_within(stored, api.get(f"/api/v1/jobs/{job.pk}/result/").json())
        assert "CD339" in api.get(f"/api/v1/jobs/{job.pk}/report/").text
    again = wait(run_again(user=lab.user, job=Job.objects.get(pk=analysis.pk)), 60)
    assert len(again.result["genes"] + again.result["other_genes"]) == 16


def test_a_matrix_that_is_deleted_just_after_a_withdrawal_leaves_no_file(lab):
    lab.simulate("sim", samples=10)
    loaded_before = Matrix.objects.get()
    withdraw(user=lab.user, patient=Patient.objects.first())
    delete_matrix(user=lab.user, matrix=loaded_before)
    assert not wanted_files().exists()
