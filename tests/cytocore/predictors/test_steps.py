"""A fitted step is learned from training samples alone, travels in the model file, and can withhold a sample."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from cytocore.arrays import FloatArray
from cytocore.measurements import EventCohort, MemoryTube, SampleError
from cytocore.predictors.registry import STEPS, make_predictor
from cytocore.predictors.steps import Prepared, Step
from cytocore.predictors.storage import StoredModel, read_model, write_model
from cytocore.statistics.tables import feature_table
from tests.cytocore.predictors.cohorts import dream_like, splits


@dataclass(frozen=True)
class FillGaps(Step):
    kind = "fill gaps"
    means: FloatArray

    @classmethod
    def learn(cls, data, classes, patients, seed):
        return cls(np.nanmean(data.values, axis=0))

    def apply(self, data):
        gaps = np.isnan(data.values)
        reasons = ["It has no values." if row.all() else None for row in gaps]
        return Prepared(replace(data, values=np.where(gaps, self.means, data.values)), reasons)

    def narrowed(self, needs):
        return self, replace(needs, columns=feature_table(dream_like(events=5)[0]).names)


@dataclass(frozen=True)
class UndoGain(Step):
    kind = "undo gain"
    changes_training = False
    level: float

    @classmethod
    def learn(cls, data, classes, patients, seed):
        return cls(float(np.median([sample["T2"].events().mean() for sample in data.samples])))

    def apply(self, data):
        def undone(tube):
            gain = tube.events().mean() / self.level
            return MemoryTube(tube.events() / gain) if gain > 2 else tube

        samples = [{**sample, "T2": undone(sample["T2"])} for sample in data.samples]
        return Prepared.unchanged(EventCohort(data.panel, samples))


def table_with_gaps():
    cohort, y = dream_like()
    table = feature_table(cohort)
    table.values[::3, 9] = table.values[4] = np.nan
    return table, y


def cohort_with_a_gain():
    cohort, y = dream_like()
    cohort.samples[4]["T2"].values[:] *= 5
    return cohort, y


@pytest.mark.parametrize(
    ("method", "step", "make"), [("mean_lda", FillGaps, table_with_gaps), ("edf_lasso", UndoGain, cohort_with_a_gain)]
)
def test_each_fold_learns_its_own_step(method, step, make):
    data, y = make()
    folds = splits(y)
    predictor = make_predictor(method, preparation=[step.learn])
    for (train, test), result in zip(folds, predictor.score_folds(data, y, None, folds), strict=True):
        expected = predictor.fit(data.take(train), y[train]).predictions(data.take(test))
        assert_allclose(result.predictions.scores, expected.scores, atol=1e-3)
        assert result.predictions.withheld == expected.withheld


def test_a_stored_step_treats_a_sample_alone_and_can_withhold_it(monkeypatch):
    monkeypatch.setitem(STEPS, FillGaps.kind, f"{__name__}:FillGaps")
    table, y = table_with_gaps()
    predictor = make_predictor("mean_lda", preparation=[FillGaps.learn]).fit(table, y)
    copy = read_model(write_model(StoredModel(predictor, ["normal", "AML"]))).predictor
    assert copy.decision_function(table.take([3])) == predictor.decision_function(table)[3]
    assert copy.predictions(table.take([3, 4])).withheld == [None, "It has no values."]
    with pytest.raises(SampleError, match=r"position 2 gets no call\. It has no values"):
        copy.predict(table.take([3, 4]))
