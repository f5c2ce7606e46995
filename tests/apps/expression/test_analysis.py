import csv
import io
from collections import Counter

import numpy as np
import pytest
from django.core.files.storage import default_storage

from apps.analyses.services import queue_analysis
from apps.analyses.withdrawal.services import withdraw
from apps.catalog.models import Citation, Gene, GeneSet
from apps.cohorts.models import Annotation, Cohort, Patient, Sample
from apps.expression.models import Matrix
from apps.expression.source import StoredMatrix
from apps.jobs.kinds import report_of
from apps.jobs.services import run_again
from apps.jobs.waiting import wait
from cytocore import InputError


def table(client, job, name):
    return list(csv.DictReader(io.StringIO(client.get(f"/api/v1/jobs/{job.pk}/files/{name}.csv/").getvalue().decode())))


def test_from_a_matrix_to_named_subgroups_that_a_classifier_can_learn(lab, api_as, admin_as, member):
    simulated, api, admin = lab.simulate("sim"), api_as(lab.user), admin_as(lab.user)
    job = lab.run("bayes_abc", "sim")
    assert job.headline.startswith("The 40 samples fall into 3 stable subgroups. 12 of 394 genes")
    assert {gene["symbol"] for gene in job.result["genes"]} == set().union(*simulated.markers.values())
    assert wait(run_again(user=lab.user, job=job), 60).result == job.result

    url, names = f"/api/v1/expression-analyses/{job.pk}/", ["<b>stem", "mono", "APL"]
    assert api.patch(url, {"names": ["a", "A", "b"]}).status_code == 400
    assert api_as(member("analyst")).patch(url, {"names": names}).json()["names"] == names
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
    assert {gene["means"][3] for gene in job.result["other_genes"]} == {None}
    assert report_of(job).files["heat-map.svg"].content("svg")
    assert len(lab.run("bayes_abc", "sim").result["samples"]) == 39
