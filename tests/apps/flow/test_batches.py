import anndata
import numpy as np
import pytest
from django.core.management import call_command

from apps.cohorts.models import Patient, Sample, Study
from apps.flow.gating.plotting import plot_tube
from apps.flow.gating.services import change_recipe
from apps.flow.models import BatchCorrection, Tube
from apps.jobs.kinds import report_of
from cytocore.flow.fcs_writer import write_fcs

CELLS = np.array([[300, 5000, 40, 30], [320, 4000, 3000, 40], [600, 40, 50, 9000]])  # simulated, in linear units
GAINS = {"Ulm": [1, 1, 1, 1], "Kiel": [1.5, 0.2, 4, 0.5]}


@pytest.fixture
def sites(bench):
    """Six patients at each site, of whom the first is the same donor. Kiel's have more CD4 T cells."""
    rows = ["file,patient,sample,site,anchor"]
    keywords = {}
    for number, (name, stain) in enumerate([("FSC-A", ""), ("FL1-A", "CD3"), ("FL2-A", "CD4"), ("FL3-A", "CD15")], 1):
        keywords |= {f"$P{number}N": name, f"$P{number}S": stain, f"$P{number}R": "262144", f"$P{number}E": "0,0"}
    for site, gains in GAINS.items():
        for number in range(6):
            shares = [0.3, 0.3, 0.4] if site == "Ulm" or not number else [0.15, 0.6, 0.25]
            cells = CELLS[bench.random.choice(3, 600, p=shares)] * bench.random.lognormal(0, 0.25, (600, 4))
            with bench.write(f"files/{site}{number}.fcs", "").open("wb") as file:
                write_fcs(file, (cells * gains).astype(np.float32), keywords)
            patient = f"{site}{number}" if number else "donor"
            rows.append(f"{site}{number}.fcs,{patient},{site}{number},{site},{'no' if number else 'yes'}")
    bench.write("sheet.csv", "\n".join(rows))
    bench.load("files", "sheet.csv")
    return bench


@pytest.mark.parametrize("control", [None, "Anchor = YES"])
def test_a_corrected_cohort_has_one_scale_in_features_gates_and_plots(sites, control, admin_as, api_as):
    drawn = {"type": "rectangle", "name": "T", "axes": [{"channel": "CD3"}], "bounds": [[0.53, 1]]}
    change_recipe(user=sites.user, cohort=sites.cohort(), gates=[drawn])

    def t_cells(sample):
        return plot_tube(Tube.objects.get(sample__code=sample), sites.cohort()).gates[0].events / 600

    assert t_cells("Kiel1") < 0.1
    job = sites.run("correct_batches", batch="site", reference="ulm", control=control)
    gains = {row["channel"]: row["gain"] for row in job.result["corrections"]}
    assert [gains[marker] for marker in ("CD3", "CD4", "CD15")] == pytest.approx([5, 0.25, 2], rel=0.15)
    assert job.result["told_before"]["accuracy"] > 0.9

    means = sites.means()
    assert means["Kiel0"] == pytest.approx(means["Ulm0"], rel=0.08)
    shares = {row["sample"]: row["gates"][0]["share"] for row in sites.run("gate_statistics").result["samples"]}
    assert (shares["Ulm1"], shares["Kiel1"]) == pytest.approx((0.6, 0.75), abs=0.06)  # a real difference is kept
    assert t_cells("Kiel1") == pytest.approx(shares["Kiel1"])
    assert report_of(job).files["channels.svg"].content("svg")
    assert "Stop correcting" in admin_as(sites.user).get(sites.cohort().get_absolute_url()).text

    api = api_as(sites.user)
    [row] = api.get("/api/v1/batch-corrections/").json()["results"]
    assert api.delete(f"/api/v1/batch-corrections/{row['id']}/").status_code == 204
    assert t_cells("Kiel1") < 0.1


def test_the_form_takes_no_annotation_for_the_batch_unasked(sites, admin_as):
    page = admin_as(sites.user).get(f"/admin/cohorts/cohort/{sites.cohort().pk}/analyse/correct_batches/")
    batch = page.context["form"].fields["batch"]
    assert [value for value, _ in batch.choices] == ["", "anchor", "site"]
    assert batch.required


def test_exported_cells_are_corrected(sites, tmp_path):
    sites.run("correct_batches", batch="site")
    target = str(tmp_path / "cells.h5ad")
    call_command("export_cells", target, cohort="c", project=str(sites.project.pk), user=sites.user.username)
    cells = anndata.read_h5ad(target)
    kiel, ulm = (cells[cells.obs["sample"] == sample].X for sample in ("Kiel0", "Ulm0"))
    assert np.quantile(kiel, 0.9, axis=0) == pytest.approx(np.quantile(ulm, 0.9, axis=0), rel=0.05)


def test_a_correction_that_would_make_the_batches_easier_to_tell_is_not_used(bench):
    """The sites' files have the same quantiles. Only their cells' shapes differ, which alignment takes for gains."""
    rows, keywords = ["file,patient,site"], {}
    for number, stain in enumerate(["CD3", "CD4"], 1):
        keywords |= {f"$P{number}N": f"FL{number}-A", f"$P{number}S": stain, f"$P{number}R": "1024"}
    for site, peaks in ("Ulm", [200, 400]), ("Kiel", [260, 340]):
        for number in range(8):
            cells = bench.random.choice(peaks, (600, 1)) + bench.random.normal(0, 10, (600, 2))
            for first, level in (0, 100), (90, 500), (180, 300):
                cells[first : first + 90] = bench.random.normal(level, 20, (90, 2))
            with bench.write(f"files/{site}{number}.fcs", "").open("wb") as file:
                write_fcs(file, bench.random.permutation(cells).astype(np.float32), keywords)
            rows.append(f"{site}{number}.fcs,{site}{number},{site}")
    bench.write("sheet.csv", "\n".join(rows))
    bench.load("files", "sheet.csv", preset="none")
    job = bench.run("correct_batches", batch="site", reference="Ulm")
    assert job.result["told_after"]["accuracy"] > job.result["told_before"]["accuracy"] + 0.1
    assert not job.result["applied"]
    assert not BatchCorrection.objects.exists()
    assert "easier to tell" in " ".join(report_of(job).warnings)


def test_only_a_manager_changes_the_cohort_and_a_correction_lapses_with_its_recipe(sites, member):
    manager, sites.user = sites.user, member("analyst")
    assert not sites.run("correct_batches", batch="site").result["applied"]
    sites.user = manager
    assert sites.run("correct_batches", batch="site").result["applied"]
    change_recipe(user=manager, cohort=sites.cohort(), preset="none")
    job = sites.run("extract_features")
    assert "Correct again" in " ".join(job.result["warnings"])
    means = {row["sample"]: list(row["values"].values()) for row in job.result["samples"]}
    assert np.divide(means["Kiel0"], means["Ulm0"]) == pytest.approx(GAINS["Kiel"], rel=0.25)


def test_patients_of_two_studies_who_share_a_code_count_as_two(sites):
    other = Study.objects.create(project=sites.project, name="other")
    for number in 1, 2:  # Kiel is left with four patients, under two codes
        Sample.objects.filter(code=f"Kiel{number + 2}").update(study=other)
        Patient.objects.filter(code=f"Kiel{number + 2}").update(study=other, code=f"Kiel{number}")
    sites.cohort().samples.remove(*Sample.objects.filter(code__in=["Kiel0", "Kiel5"]))

    assert sites.run("correct_batches", batch="site").result["told_before"] is not None
