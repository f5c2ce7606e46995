"""What holds for every registered method."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from cytocore.errors import InputError
from cytocore.measurements import EventCohort, FeatureTable, MemoryTube, SampleError
from cytocore.predictors.registry import METHODS, make_predictor
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.statistics.tables import feature_table
from tests.cytocore.predictors.cohorts import dream_like, make_cohort, splits

pytestmark = pytest.mark.parametrize("method", METHODS)


@cache
def trained(method, classes=2):
    """Learning to align takes longer than these small models, and is the same for any number of classes."""
    return make_predictor(method, preparation=None if classes == 2 else []).fit(*dream_like(classes=classes))


def new_samples(classes=2):
    return dream_like(samples=12, classes=classes, seed=1)


def copied(predictor):
    return read_model(write_model(StoredModel(predictor, list("abc")[: predictor.n_classes_]))).predictor


def rearranged(cohort, arrange):
    """`arrange(tube, channels)` lists the channels that stay."""
    panel = {tube: kept for tube, channels in cohort.panel.items() if (kept := arrange(tube, channels))}
    rows = {tube: [cohort.panel[tube].index(channel) for channel in kept] for tube, kept in panel.items()}
    samples = [{tube: MemoryTube(sample[tube].events()[rows[tube]]) for tube in panel} for sample in cohort.samples]
    return EventCohort(dict(reversed(panel.items())), samples)


@pytest.mark.parametrize("classes", [2, 3])
def test_new_samples_are_called_and_explained(method, classes):
    predictor, (cohort, y) = trained(method, classes), new_samples(classes)
    predictions, contributions = predictor.predictions(cohort), predictor.contributions(cohort)
    assert (predictions.calls == y).mean() > 0.8
    assert_allclose(contributions.baseline + contributions.values.sum(axis=1), predictions.scores, atol=1e-9)
    sizes = np.abs(contributions.values).reshape(len(y), len(contributions.names), -1).sum(axis=(0, 2))
    assert contributions.names[sizes.argmax()].startswith("T2:")
    if METHODS[method].probabilities:
        assert_allclose(predictions.probabilities.sum(axis=1), 1)
        assert_array_equal(predictions.probabilities.argmax(axis=1), predictions.calls)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_stored_model_gives_the_same_answers(method, classes):
    predictor, (cohort, _) = trained(method, classes), new_samples(classes)
    copy = copied(predictor)
    assert_array_equal(copy.decision_function(cohort), predictor.decision_function(cohort))
    assert_array_equal(copy.predict(cohort), predictor.predict(cohort))
    assert_array_equal(copy.weights().values, predictor.weights().values)
    assert (copy.needs_, copy.params, copy.seed) == (predictor.needs_, predictor.params, predictor.seed)


def test_held_out_labels_cannot_change_held_out_scores(method):
    cohort, y = dream_like(effect=0.06)
    train, test = splits(y)[0]
    flipped = y.copy()
    flipped[test] = 1 - y[test]
    [honest], [other] = (
        make_predictor(method).score_folds(cohort, each, None, [(train, test)]) for each in (y, flipped)
    )
    assert np.ptp(honest.predictions.scores) > 0
    assert_array_equal(honest.predictions.scores, other.predictions.scores)
    assert_array_equal(honest.predictions.calls, other.predictions.calls)


def test_a_fold_is_the_model_of_its_training_samples_alone(method):
    cohort, y = dream_like()
    folds = splits(y)
    train, test = folds[1]
    cohort.samples[test[0]]["T2"].values[2:] *= 3  # would stretch any range that was learned from all samples
    in_company = make_predictor(method).score_folds(cohort, y, None, folds)[1]
    [alone] = make_predictor(method).score_folds(cohort, y, None, [(train, test)])
    fitted = make_predictor(method).fit(cohort.take(train), y[train])
    found = fitted.predictions(cohort.take(test))
    called = [reason is None for reason in found.withheld]
    assert_array_equal(in_company.predictions.scores, alone.predictions.scores)
    assert_allclose(alone.predictions.scores[called], found.scores[called], atol=1e-7)
    assert_allclose(alone.weights.values, fitted.weights().values, atol=1e-7)


def test_a_corrected_label_computes_no_statistic_again(method):
    def statistics():
        return sum(len(tube.statistics) for sample in cohort.samples for tube in sample.values())

    cohort, y = dream_like()
    make_predictor(method).score_folds(cohort, y, None, splits(y, 2))
    before = statistics()
    y[0] = 1
    make_predictor(method).score_folds(cohort, y, None, splits(y, 2))
    assert statistics() == before > 0


def test_a_sample_needs_only_the_models_channels_in_any_order_and_no_company(method):
    predictor, (cohort, _) = trained(method), new_samples()
    least = rearranged(cohort, lambda _, channels: [c for c in channels[::-1] if c in predictor.needs_.channels])
    assert_allclose(predictor.decision_function(least.take([3])), predictor.decision_function(cohort)[[3]], atol=1e-12)


def test_what_is_missing_is_refused_by_name(method):
    predictor, (cohort, _) = trained(method), new_samples()
    with pytest.raises(InputError, match="needs T2:CD34,"):
        predictor.predict(rearranged(cohort, lambda _, channels: [c for c in channels if c.marker != "CD34"]))
    with pytest.raises(InputError, match="needs tube T2,"):
        predictor.predict(rearranged(cohort, lambda tube, channels: channels if tube == "T1" else []))
    cohort.samples[4]["T2"] = MemoryTube(np.empty((7, 0), np.float32))
    with pytest.raises(SampleError, match="position 5 has no events in tube T2"):
        predictor.predict(cohort)
    del cohort.samples[2]["T2"]
    with pytest.raises(SampleError, match="position 3 lacks tube T2"):
        predictor.predict(cohort)


def test_only_a_sample_unlike_the_training_data_is_flagged(method):
    cohort, _ = dream_like()
    cohort.samples[5]["T2"].values[2] *= 10
    departures = trained(method).departures(cohort)
    assert [row for row, found in enumerate(departures) if found] == [5]
    assert {departure.feature for departure in departures[5]} <= {"T2:CD34:mean", "T2:CD34:sd"}


@pytest.mark.parametrize(
    ("tubes", "width", "scale", "origin"),
    [(1, 1, 1, 0), (10, 4, 1, 0), (1, 40, 1, 0), (1, 4, 3e4, 0), (1, 4, 1e-4, 0), (1, 4, 0.01, -14)],
)
def test_any_panel_on_any_scale_with_zeros_negatives_and_constants(method, tubes, width, scale, origin):
    def draw(random, tube, label):
        values = random.normal(size=(width, 150))
        values[: 1 + width // 4] += 2 * label
        values[:, :20] = 0
        values[max(width - 1, 1) :] = 0.3
        return origin + scale * values

    panel = {f"T{tube}": [f"M{tube}.{number}" for number in range(width)] for tube in range(tubes)}
    cohort, y = make_cohort(panel, draw)
    predictor = copied(make_predictor(method, preparation=[]).fit(cohort.take(range(14)), y[:14]))
    assert roc_auc_score(y[14:], predictor.decision_function(cohort.take(range(14, 24)))) > 0.9


def test_data_that_never_vary_give_equal_scores(method):
    cohort, y = make_cohort({"T": ["FSC", "A"]}, lambda *_: np.ones((2, 40)), samples=8)
    assert np.ptp(copied(make_predictor(method).fit(cohort, y)).decision_function(cohort)) == 0


def test_a_feature_table_serves_unless_events_are_needed(method):
    cohort, y = dream_like()
    table = feature_table(cohort, "means_and_sds")
    if METHODS[method].needs_events:
        with pytest.raises(InputError, match="needs each tube's events"):
            make_predictor(method).fit(table, y)
        return
    predictor = copied(make_predictor(method).fit(table, y))
    respelled = FeatureTable([name.upper() for name in table.names[::-1]], table.values[:, ::-1].copy())
    assert_allclose(predictor.decision_function(respelled), predictor.decision_function(table), atol=1e-12)
    respelled.values[1, respelled.names.index("T2:CD34:MEAN")] = np.nan
    with pytest.raises(SampleError, match="position 2 has no value for T2:CD34:mean"):
        predictor.predict(respelled)


def test_progress_rises_to_one_and_can_cancel(method):
    def cancel(done):
        raise TimeoutError

    cohort, y = dream_like(samples=12, events=60)
    reports = []
    make_predictor(method).score_folds(cohort, y, None, splits(y, 2), reports.append)
    assert np.diff(reports).min() > -1e-12 and reports[-1] == pytest.approx(1)
    with pytest.raises(TimeoutError):
        make_predictor(method).fit(cohort, y, progress=cancel)


@pytest.mark.parametrize(
    ("y", "message"),
    [([0] * 24, "all of one class"), ([0, 1], "needs one label"), (["a", None] * 12, "Sample 2 has no label")],
)
def test_unusable_labels_are_refused(method, y, message):
    with pytest.raises(InputError, match=message):
        make_predictor(method).fit(dream_like(events=5)[0], y)


def test_parameters_are_checked_and_cloned(method):
    assert clone(make_predictor(method).set_params(seed=3)).get_params()["seed"] == 3
    with pytest.raises(InputError, match="has no parameter depth"):
        make_predictor(method, depth=1)
