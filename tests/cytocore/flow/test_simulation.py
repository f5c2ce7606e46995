import csv
import hashlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import mannwhitneyu, ttest_ind

from cytocore import InputError
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.quality import check_backbone, check_tube, sketch
from cytocore.flow.simulation import simulate_cohort, simulate_patients, write_study


def means(cohort):
    return np.array([np.concatenate([tube.events().mean(axis=1) for tube in each.values()]) for each in cohort.samples])


@pytest.mark.parametrize("file_format", ["fcs", "csv"])
def test_the_files_hold_the_same_cohort_as_memory(tmp_path, file_format):
    write_study(tmp_path, 3, 300, seed=5, file_format=file_format)
    cohort, cases = simulate_cohort(3, 300, seed=5)
    with (tmp_path / "sheet.csv").open() as sheet:
        rows = list(csv.DictReader(sheet))
    assert len(rows) == 24
    assert [row["label"] == "aml" for row in rows[::8]] == list(cases)
    events = preprocess(read_events(tmp_path / rows[8 + 3]["file"]), PRESETS["dream6"])
    assert_array_equal(events, cohort.samples[1]["T4"].events())
    assert not np.array_equal(means(cohort), means(simulate_cohort(3, 300, seed=6)[0]))


def test_a_simulation_replaces_only_an_earlier_one(tmp_path):
    write_study(tmp_path, 3, 20)
    write_study(tmp_path, 2, 20)
    assert len(list(tmp_path.iterdir())) == 17
    (tmp_path / "sheet.csv").write_text("file,label\n")
    with pytest.raises(InputError, match="not simulated"):
        write_study(tmp_path, 2, 20)
    assert (tmp_path / "sheet.csv").read_text() == "file,label\n"


def test_the_study_sized_cohort_has_the_studys_cases_and_sound_tubes():
    patients = simulate_patients(359)
    assert sum(patient.label == "aml" for patient in patients) == 43
    for patient in patients[:5]:
        files = {tube: patient.acquire(tube, 2000) for tube in ("T1", "T4", "T6")}
        assert not any(map(check_tube, files.values()))
        events = {tube: preprocess(file, PRESETS["dream6"], [0, 1, 4]) for tube, file in files.items()}
        assert not check_backbone({tube: dict(zip("abc", sketch(each), strict=True)) for tube, each in events.items()})


def test_means_show_leukaemia_but_not_the_planted_population():
    cohort, cases = simulate_cohort(40, 500)
    assert ttest_ind(means(cohort)[cases == 1], means(cohort)[cases == 0]).pvalue.min() < 1e-5

    cohort, cases = simulate_cohort(40, 2000, planted=True)
    assert ttest_ind(means(cohort)[cases == 1], means(cohort)[cases == 0]).pvalue.min() > 0.05 / 49
    events = [sample["T6"].events() for sample in cohort.samples]
    shares = np.array([np.mean((cd34 > 0.6) & (cd38 < 0.35) & (dr < 0.35)) for _, _, dr, _, _, cd34, cd38 in events])
    assert mannwhitneyu(shares[cases == 1], shares[cases == 0]).statistic / 400 > 0.98
    assert shares[cases == 1].mean() == pytest.approx(0.01, abs=0.003)


def test_a_seed_gives_the_files_that_it_gave_in_the_first_release(tmp_path):
    write_study(tmp_path, 4, 100, seed=7)
    events = b"".join(read_events(path).values.tobytes() for path in sorted(tmp_path.glob("*.fcs")))
    assert hashlib.sha256(events).hexdigest()[:16] == "0561181f1852c977"


def test_follow_ups_are_added_to_the_same_diagnostic_files(tmp_path):
    write_study(tmp_path, 4, 50)
    diagnostic = {path.name: path.read_bytes() for path in tmp_path.glob("*.fcs")}
    write_study(tmp_path, 4, 50, follow_ups=2)
    assert all((tmp_path / name).read_bytes() == content for name, content in diagnostic.items())
    with (tmp_path / "sheet.csv").open() as sheet:
        later = [row for row in csv.DictReader(sheet) if row["visit"] != "day 0"]
    assert len(later) == 2 * 2 * 8
    assert {(row["label"], row["visit"]) for row in later} == {("aml", "day 28"), ("aml", "day 56")}
    write_study(tmp_path, 4, 50)
    assert len(list(tmp_path.iterdir())) == 33


def test_the_second_instrument_differs_by_its_gains():
    patient = simulate_patients(2)[0]
    first, second = (np.median(patient.acquire("T4", 2000, number).values, axis=0) for number in (1, 2))
    assert second[0] / first[0] == pytest.approx(0.85, abs=0.01)
    assert 10 ** ((second[2] - first[2]) / 256) == pytest.approx(2.5, rel=0.02)
