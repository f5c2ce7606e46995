import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cytocore import Aligner, InputError, MeanLasso
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.recipes import Recipe, Transform
from cytocore.flow.scales import Logicle
from cytocore.measurements import Channel, EventCohort, FeatureTable, MemoryTube
from cytocore.predictors.novelty import TrainingRange
from cytocore.predictors.storage import StoredModel, read_model, write_model

SCALE = Logicle()
MARKERS = ["CD45", "CD3", "CD15", "CD34"]
# Simulated lymphocytes, granulocytes, monocytes and blasts, in linear units.
CELLS = np.array([[9000, 5000, 30, 20], [1500, 40, 20000, 30], [6000, 30, 900, 25], [500, 30, 40, 4000]])


def marrow(random, blasts=0.0, events=600):
    shares = np.append(random.dirichlet([6, 10, 3]) * (1 - blasts), blasts)
    cells = CELLS[random.choice(4, events, p=shares)] * random.lognormal(0, 0.06, 4)
    return cells * random.lognormal(0, 0.35, cells.shape) + random.normal(0, 25, cells.shape)


def cohort(linear, markers=MARKERS):
    channels = [Channel("T1", marker, marker, scale=SCALE) for marker in markers]
    tubes = [np.ascontiguousarray(SCALE(each[:, : len(markers)]).T, dtype=np.float32) for each in linear]
    return EventCohort({"T1": channels}, [{"T1": MemoryTube(events)} for events in tubes])


def patients(seed, count):
    random, ill = np.random.default_rng(seed), np.arange(count) % 2
    return [marrow(random, random.uniform(0.3, 0.9) * each) for each in ill], ill


@pytest.fixture(scope="module")
def model():
    samples, ill = patients(0, 14)
    return read_model(write_model(StoredModel(MeanLasso().fit(cohort(samples), ill), ["normal", "AML"]))).predictor


@pytest.mark.parametrize("seed", range(3))
def test_a_gain_on_linear_values_is_undone_whatever_the_cells_shares(seed):
    random = np.random.default_rng(seed)
    aligner = Aligner([SCALE] * 4).fit([SCALE(each) for each in patients(0, 6)[0]])
    sample = marrow(random, blasts=0.8)
    aligned = aligner.transform(SCALE(sample * 10 ** random.uniform(-1, 1, 4)))
    assert np.abs(aligned - SCALE(sample)).mean() < 0.02


def test_a_marker_that_most_cells_have_gained_is_not_taken_for_a_gain():
    floor = 30
    aligner = Aligner([SCALE] * 4).fit([SCALE(np.maximum(each, floor)) for each in patients(0, 10)[0]])
    random = np.random.default_rng(0)
    sample = np.maximum(marrow(random), floor)
    myeloid = sample[:, 1] < 1000
    sample[myeloid, 3] += random.lognormal(7, 0.35, myeloid.sum())
    aligned = aligner.transform(SCALE(sample * [3, 0.3, 0.5, 2]))
    assert np.abs(aligned - SCALE(sample)).mean(axis=0).max() < 0.03


def test_a_data_frame_is_aligned_by_its_columns_names():
    frames = [pd.DataFrame(SCALE(each), columns=MARKERS) for each in patients(0, 4)[0]]
    aligner = Aligner().fit(frames)
    assert_array_equal(aligner.transform(frames[0][MARKERS[::-1]]), aligner.transform(frames[0].to_numpy()))
    assert_allclose(aligner.transform(300 * frames[0] - 40), frames[0], atol=0.06)


@pytest.mark.parametrize(
    ("sample", "message"),
    [(np.ones((5, 2)), "at least 30 events"), (np.ones((50, 3)), "3 channels"), (np.full((50, 2), np.nan), "finite")],
)
def test_a_sample_that_cannot_be_aligned_is_refused_with_the_cause(sample, message):
    constant_channel = np.column_stack([np.arange(100), np.ones(100)])
    with pytest.raises(InputError, match=message):
        Aligner().fit([constant_channel]).transform(sample)


def test_calls_hold_on_another_instrument_and_do_not_depend_on_the_other_samples(model):
    samples, ill = patients(1, 6)
    shifted = cohort([each * [0.1, 4, 0.2, 10] for each in samples])
    together = model.predictions(shifted)
    assert together.withheld == [None] * 6
    assert_array_equal(together.calls, ill)
    assert model.predictions(shifted.take([2])).scores == together.scores[2]


def test_samples_on_the_training_scale_are_read_as_they_are(model):
    samples = cohort(patients(2, 10)[0])
    prepared = model.prepare(samples)
    assert prepared.withheld == [None] * 10
    assert_array_equal(model.decision_function(prepared), model.model_.scores(model.describe(samples)))


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda cells: cells[:, [0, 2, 1, 3]], "CD3 and CD15 look swapped"),
        (lambda cells: cells @ (np.eye(4) + 0.3 * np.eye(4, k=1)), "compensation"),
        (lambda cells: np.random.default_rng(0).lognormal(6, 1.5, cells.shape), "tube T1"),
    ],
)
def test_a_file_that_no_gain_can_mend_is_withheld(model, spoil, reason):
    samples = [spoil(each) for each in patients(3, 4)[0][::2]]
    assert all(reason in withheld for withheld in model.predictions(cohort(samples)).withheld)


def test_a_disease_that_moves_every_cell_is_not_aligned_away():
    random, ill = np.random.default_rng(4), np.arange(12) % 2
    model = MeanLasso().fit(cohort([marrow(random) * [1, 1, 1 + each, 1] for each in ill]), ill)
    found = model.predictions(cohort([marrow(random) * [1, 1, 2, 1], marrow(random) * 20]))
    assert (found.calls[0], found.withheld[0]) == (1, None)
    assert "aligning it would erase" in found.withheld[1]


def test_a_held_out_site_is_aligned_to_the_training_fold():
    samples, ill = patients(5, 16)
    data = cohort([*samples[:10], *(each * [1, 8, 0.05, 30] for each in samples[10:])])
    fold = [(np.arange(10), np.arange(10, 16))]
    [aligned], [as_is] = (MeanLasso(preparation=steps).score_folds(data, ill, None, fold) for steps in (None, []))
    assert_array_equal(aligned.predictions.calls, ill[10:])
    assert (as_is.predictions.calls != ill[10:]).any()


@pytest.mark.parametrize(("rows", "columns"), [(40, 5000), (20, 10), (200, 50)])
def test_held_out_rows_of_a_skewed_table_are_seldom_out_of_distribution(rows, columns):
    random, names = np.random.default_rng(0), [f"x{column}" for column in range(columns)]
    loadings = random.normal(0, 0.3, (3, columns))

    def table(count, gain=1):
        logs = random.normal(size=(count, 3)) @ loadings + 0.4 * random.standard_t(5, (count, columns))
        return FeatureTable(names, gain * np.exp(logs))

    ranges = [TrainingRange.of(table(rows)) for _ in range(5)]
    assert np.mean([bool(found) for each in ranges for found in each.departures(table(60))]) <= 0.03
    assert np.mean([bool(found) for each in ranges for found in each.departures(table(10, gain=30))]) >= 0.9


def test_ranges_as_release_0_1_0_stored_them_show_another_export(reference_data):
    def read(paths):
        files = [read_events(path) for path in paths]
        tubes = [MemoryTube(preprocess(file, recipe, range(7))) for file in files]
        return EventCohort({"T4": channels}, [{"T4": tube} for tube in tubes])

    recipe = Recipe((Transform(Logicle(top=1024), "all_but_forward_scatter"),))
    channels = [Channel("T4", f"CD{number}", f"CD{number}") for number in range(7)]
    training = read(sorted(reference_data.glob("aml-tube4/*.fcs")))
    sheet = pd.read_csv(reference_data / "aml-raw/files.csv").query("TubeNumber == 4")
    other_export = read(reference_data / f"aml-raw/fcs/{number:04}.FCS" for number in sheet.FCSFileName)

    def departures(rows, samples):
        learned = TrainingRange.of(training.take(rows))
        return TrainingRange(learned.features, learned.low, learned.high).departures(samples)

    assert all(departures(range(20), other_export))
    held_out = [departures(np.delete(np.arange(20), row), training.take([row]))[0] for row in range(20)]
    assert sum(map(bool, held_out)) <= 1
