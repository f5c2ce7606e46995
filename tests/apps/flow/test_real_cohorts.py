import csv

import pytest

from apps.flow.models import Tube


def test_dream6_reproduces_the_published_statistics_of_every_instrument_file(bench, reference_data):
    bench.load(reference_data / "aml-raw/fcs", reference_data / "aml-raw/files.csv", preset="dream6")
    with (reference_data / "aml-359/per_tube_statistics.csv").open() as file:
        published = {
            (row["subject"], f"T{row['tube']}:{row['marker']}:{name}"): float(row[name])
            for row in csv.DictReader(file)
            for name in ("mean", "sd")
        }
    means = bench.means(features="means_and_sds")
    ours = {(sample, name): value for sample, values in means.items() for name, value in values.items()}
    assert len(ours) == 29 * 7 * 2
    assert ours == pytest.approx({key: published[key] for key in ours}, rel=1e-6)
    assert not Tube.objects.filter(flagged=True).exists()


@pytest.mark.parametrize(
    "sheets",
    [
        ["AML-flowrepository.csv"],
        ["AMLTraining.csv"],
        ["DREAM6_AML_FilesTubesAndSubjects.CSV", "DREAM6_AML_TrainingSet.csv"],
    ],
)
def test_the_studys_own_sheets_name_its_files(bench, reference_data, sheets):
    paths = [reference_data / "aml-359/sheets" / name for name in sheets]
    files = bench.load(reference_data / "aml-raw/fcs/0036.FCS", *paths, commit=False)
    assert files["0036.FCS"][:3] == ["imported", "5", "T4"]


def test_crohn_tells_disease_from_health(bench, reference_data):
    files = bench.load(reference_data / "crohn")
    assert len({line[1] for line in files.values() if line[0] == "imported"}) == 95
    result = bench.run("cross_validate", label="Health status", methods=["mean_lasso"], repeats=1).result
    assert result["methods"]["mean_lasso"]["auc_roc"] >= 0.95


def test_hiv_loses_the_channel_whose_antibodies_differ_between_the_classes(bench, reference_data):
    bench.load(reference_data / "hiv")
    assert "52 samples not among those given" in bench.warnings
    source = bench.source()
    assert len(source.members) == 32
    assert [each.marker for each in source.tubes["T2"].features[3:]] == ["IgG", "CD38", "CD19", "CD27", "CD20"]


def test_the_swapped_tube_is_the_only_one_flagged(bench, reference_data):
    bench.load(reference_data / "unlabelled-panels")
    (tube,) = Tube.objects.filter(flagged=True)
    assert (Tube.objects.count(), tube.file_name) == (14, "fs2/FI05_000599_005.csv.gz")
    assert "backbone" in [flag["code"] for flag in tube.flags]


def test_tube_4_scores_patients_that_the_model_has_not_seen(bench, reference_data):
    folder = reference_data / "aml-tube4"
    header, *rows = (folder / "fcs_info.csv").read_text().splitlines()
    for part, preset in ("train", None), ("test", "none"):
        sheet = bench.write(f"{part}.csv", "\n".join([header, *(row for row in rows if part in row)]))
        bench.load(folder, sheet, cohort=part, preset=preset)
    model = bench.run("train", "train", label="Label", method="mean_lasso", repeats=0).result["model"]
    # The new cohort's own recipe differs: the model's must be the one that counts.
    assert bench.run("evaluate", "test", model=model, label="Label").result["auc_roc"] >= 0.9
