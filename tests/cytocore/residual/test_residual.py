import csv

import numpy as np
import pytest
from scipy.stats import multivariate_t

from cytocore import InputError
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.simulation import simulate_patients
from cytocore.measurements import MemoryTube
from cytocore.residual.density import Mixture
from cytocore.residual.limits import Blank
from cytocore.residual.measuring import NormalMarrows, measure_residual_disease

PEOPLE = simulate_patients(24, seed=5)
PATIENT = next(each for each in PEOPLE if each.subtype == "myeloblastic" and each.blast_share > 0.3)


def marrow(patient, events=12_000, instrument=1, tubes=("T4", "T6")):
    acquired = {tube: patient.acquire(tube, events, instrument) for tube in tubes}
    return {tube: MemoryTube(preprocess(file, PRESETS["dream6"])) for tube, file in acquired.items()}


@pytest.fixture(scope="module")
def normals():
    return NormalMarrows([marrow(each, 6000) for each in PEOPLE if each.label == "normal"])


@pytest.fixture(scope="module")
def clones(normals):
    return normals.learn_clones(marrow(PATIENT))


def test_the_density_is_that_of_a_mixture_of_t_distributions():
    events = np.random.default_rng(0).gamma(2, size=(3, 500)) * [[1], [1000], [0.01]]
    mixture = Mixture.from_rows(Mixture.fit(events).to_rows())
    unit = events.std(axis=1)
    parts = zip(mixture.weights, mixture.means / unit, mixture.covariances / np.outer(unit, unit), strict=True)
    expected = sum(weight * multivariate_t(mean, shape, df=4).pdf(events.T / unit) for weight, mean, shape in parts)
    assert mixture.log_density(events, 4) == pytest.approx(np.log(expected / unit.prod()), abs=1e-3)


@pytest.mark.parametrize("usual_count", [1, 30])
def test_few_normal_marrows_reach_the_limit_of_nine_others(usual_count):
    random = np.random.default_rng(0)
    counts = random.poisson(usual_count * random.gamma(2, 1 / 2, (300, 10)))
    reached = [row[0] >= Blank(row[1:], np.full(9, 30_000)).fewest_detected(30_000, 0.02) for row in counts]
    assert np.mean(reached) < 0.04


def test_disease_is_measured_and_a_regenerating_marrow_is_not_mistaken_for_it(normals, clones):
    positive = normals.measure(marrow(PATIENT.follow_up(1, 0.01)), clones).result
    assert (positive.status, positive.basis) == ("detected", "diagnostic sample")
    assert 0.6 < positive.percent < 1.5
    negative = normals.measure(marrow(PATIENT.follow_up(2, 0, regenerating=True), 20_000), clones).result
    assert negative.status == "not detected"
    assert negative.percent < negative.limit < 0.1


def test_a_regenerating_marrow_is_neither_a_changed_clone_nor_negative_without_a_diagnosis(normals, clones):
    for visit in range(3, 9):
        regenerating = marrow(PATIENT.follow_up(visit, 0, regenerating=True))
        assert normals.measure(regenerating, clones).result.status != "detected"
    assert normals.measure(regenerating, {}).result.status == "not evaluable"


def test_a_clone_that_has_drifted_is_found_by_being_unlike_normal(normals, clones):
    drifted = marrow(PATIENT.follow_up(3, 0.1, drift=2))
    for known in (clones, {}):
        result = normals.measure(drifted, known).result
        assert (result.status, result.basis) == ("detected", "unlike normal")
        assert 7 < result.percent < 13


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"events": 800}, "limit of detection"),
        ({"events": 50}, "no tube of 200 events"),
        ({"instrument": 2}, "instrument's settings"),
    ],
)
def test_a_sample_that_cannot_show_the_disease_is_not_negative(normals, clones, change, reason):
    result = normals.measure(marrow(PATIENT.follow_up(1, 0.001), **change), clones).result
    assert result.status == "not evaluable"
    assert reason in result.reason


def test_a_sample_without_the_clones_tube_is_not_negative(normals, clones):
    result = normals.measure(marrow(PATIENT.follow_up(2, 0), tubes=["T4"]), {"T6": clones["T6"]}).result
    assert result.status == "not evaluable"
    assert "lacks the tubes" in result.reason


def test_arrays_that_do_not_fit_are_refused():
    events = np.random.default_rng(0).normal(size=(300, 3))
    with pytest.raises(InputError, match="at least 3 people"):
        measure_residual_disease(events, [events, events])
    with pytest.raises(InputError, match="normals has 2 channels"):
        measure_residual_disease(events, [events[:, :2]] * 3)


def test_real_leukaemias_diluted_into_held_out_normals(reference_data):
    """Two of the ten normals; benchmarks/residual.py takes them all."""
    with (reference_data / "aml-raw" / "files.csv").open() as sheet:
        rows = [row for row in csv.DictReader(sheet) if row["TubeNumber"] == "4"]
    tubes = {"normal": [], "aml": []}
    for row in rows:
        file = read_events(reference_data / "aml-raw" / "fcs" / f"{int(row['FCSFileName']):04}.FCS")
        tubes[row["Label"]].append(MemoryTube(preprocess(file, PRESETS["dream6"])))

    for held_out in (tubes["normal"][0], tubes["normal"][8]):
        normals = NormalMarrows([{"T4": tube} for tube in tubes["normal"] if tube is not held_out])
        for leukaemia in tubes["aml"]:
            clones = normals.learn_clones({"T4": MemoryTube(leukaemia.events()[:, ::2])})
            unseen = leukaemia.events()[:, 1::2]
            diluted = np.hstack([held_out.events(), unseen[:, : held_out.events().shape[1] // 99]])
            whole, hundredth, blank = (
                normals.measure({"T4": tube}, clones).result
                for tube in (MemoryTube(unseen), MemoryTube(diluted), held_out)
            )
            assert 1 / 1.5 < 100 * hundredth.percent / whole.percent < 1.5
            assert (hundredth.status, blank.status) == ("detected", "not detected")
