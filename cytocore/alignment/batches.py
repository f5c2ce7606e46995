"""Batch effects within a cohort: one correction for each batch, and whether the batch can still be told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GroupKFold

from cytocore.alignment.axes import Adjustment
from cytocore.alignment.corrections import Correction
from cytocore.alignment.reference import MANY_EVENTS, Pool
from cytocore.arrays import FloatArray, IntArray
from cytocore.flow.scales import Scale

FOLDS = 10


def batch_corrections(
    batches: Mapping[str, Sequence[FloatArray]], reference: str, scales: Sequence[Scale | None]
) -> dict[str, list[Correction]]:
    """What takes each channel of each other batch to the reference batch. Samples are channels × events.

    Each sample is aligned alone, and a batch takes the median of its samples' adjustments. So differences between the
    patients of a batch are kept, and a few leukaemias do not sway it.
    """
    learned = Pool(batches[reference], scales).reference

    def usual(samples: Sequence[FloatArray]) -> Adjustment:
        found = [learned.adjustment(events, MANY_EVENTS).as_array() for events in samples]
        return Adjustment(*np.median(found, axis=0))

    own = usual(batches[reference])
    others = (name for name in batches if name != reference)
    return {name: learned.axes.corrections(usual(batches[name]) - own) for name in others}


@dataclass(frozen=True)
class Telling:
    accuracy: float  # the mean over the batches of the share of their samples that are recognised
    chance: float
    p_value: float


def tell_batches(features: FloatArray, batches: IntArray, patients: IntArray) -> Telling | None:
    """How well shrinkage LDA recognises the batch of patients whom it has not seen. None if they are too few."""
    enough = [code for code in np.unique(batches) if len(np.unique(patients[batches == code])) >= 3]
    if len(enough) < 2:
        return None
    kept = np.isin(batches, enough)
    features, batches, patients = features[kept], batches[kept], patients[kept]
    features = features[:, np.ptp(features, axis=0) > 0]
    calls = np.full(len(batches), -1)
    for train, test in GroupKFold(min(FOLDS, len(np.unique(patients)))).split(features, groups=patients):
        counts = np.bincount(batches[train])
        train = train[counts[batches[train]] > 1]
        if (present := len(np.unique(batches[train]))) > 1 and features.size:
            model = LinearDiscriminantAnalysis("lsqr", "auto", priors=np.full(present, 1 / present))
            calls[test] = model.fit(features[train], batches[train]).predict(features[test])
    accuracy, chance = np.mean([np.mean(calls[batches == code] == code) for code in enough]), 1 / len(enough)
    # As many equally divided patients as would give the mean of the batches' shares the same variance.
    trials = round(len(enough) ** 2 / sum(1 / len(np.unique(patients[batches == code])) for code in enough))
    test = binomtest(round(accuracy * trials), trials, chance, alternative="greater")
    return Telling(float(accuracy), chance, float(test.pvalue))


def share_explained(quantiles: FloatArray, batches: IntArray) -> FloatArray:
    """For each channel, the share of the variance of its quantiles (samples × channels × levels) between batches."""
    centred = quantiles - quantiles.mean(axis=0)
    between = sum(np.sum(batches == code) * centred[batches == code].mean(axis=0) ** 2 for code in np.unique(batches))
    return np.sum(between, axis=1) / np.maximum((centred**2).sum(axis=(0, 2)), 1e-300)
