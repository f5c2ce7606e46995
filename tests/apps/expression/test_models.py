from copy import copy
from io import StringIO

import pandas as pd
import pytest
from django.core.management import call_command
from django.urls import reverse

from apps.analyses.services import run_anew
from apps.cohorts.models import Cohort
from apps.diagnosis.models import TrainedModel
from apps.jobs.waiting import wait


def test_a_model_says_which_genes_it_took_and_scores_one_sample_of_another_run(lab):
    simulated = lab.simulate("sim", samples=50)
    matrix = pd.read_csv(lab.folder / "sim/matrix.tsv", sep="\t", index_col=0)
    matrix.loc["1007_s_at"] = matrix.loc["CD14"] * 1.5
    lab.load("old", lab.write("old.tsv", matrix.iloc[:, :40].to_csv(sep="\t")), lab.folder / "sim/sheet.csv")
    settings = {"label": "subtype", "positive": "monocytic", "method": "mean_lda", "repeats": 0}
    assert lab.run("train", "old", **settings).result["genes"] == "all 395 genes or probes of the matrix"
    model = TrainedModel.objects.get().pk
    of_cd_genes = lab.run("train", "old", **settings, cd_genes=True)
    assert of_cd_genes.result["genes"] == "the 394 CD genes"
    # Release 0.1.0 took the CD genes, and stored no choice.
    as_first_stored = copy(of_cd_genes)
    as_first_stored.params = {name: value for name, value in of_cd_genes.params.items() if "gene" not in name}
    assert wait(run_anew(user=lab.user, job=as_first_stored), 60).params == of_cd_genes.params

    def predictions(cohort, values):
        assert lab.load(cohort, lab.write(f"{cohort}.tsv", values.to_csv(sep="\t")), scale="linear").error == ""
        return lab.run("predict", cohort, model=model).result["predictions"]

    together = predictions("new", matrix.iloc[:, 40:])
    assert [each["call"] == "monocytic" for each in together] == [
        name == "monocytic" for name in simulated.subgroups[40:]
    ]
    (alone,) = predictions("deeper", matrix.iloc[:, [40]] * 30)
    assert alone["score"] == pytest.approx(together[0]["score"], rel=1e-3)
    (fewer,) = predictions("fewer", matrix.iloc[:, [40]].drop("CD4"))
    assert fewer["call"] == together[0]["call"]
    (distorted,) = predictions("distorted", matrix.iloc[:, [40]] ** 0.6)
    assert (distorted["call"], "Check the scale" in distorted["withheld"]) == (None, True)


def test_a_matrix_stays_offered_beside_tubes(lab, admin_as):
    lab.simulate("sim", samples=12)
    assert len(lab.run("extract_features", "sim").result["features"]) == 394
    call_command("simulate_flow", str(lab.folder / "tubes"), patients=4, events=100, stdout=StringIO())
    call_command(
        "import_flow",
        str(lab.folder / "tubes"),
        cohort="sim",
        conflicts="keep",
        project=lab.project.name,
        user=lab.user.username,
        stdout=StringIO(),
    )
    form = admin_as(lab.user).get(reverse("admin:cohorts_cohort_analyse", args=[Cohort.objects.get().pk, "train"]))
    assert {name for name, _ in form.context["form"].fields["dataset"].choices} == {"", "flow", "matrix"}
