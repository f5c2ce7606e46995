"""How well held-out scores rank samples, by the AUC or by Harrell's C, and whether chance could do as well."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from scipy.stats import mannwhitneyu

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.evaluation.concordance import pair_counts
from cytocore.evaluation.delong import RocArea, mean_area, roc_area
from cytocore.evaluation.intervals import cover_delong, roc_interval, wilson_interval
from cytocore.evaluation.results import CHANCE_LEVEL, Interval, Verdict
from cytocore.targets import Classes, Survival, Target, count_patients

# In a cross-validation each of two patients helps to train the model that scores the other. So a chance likeness
# between them counts twice, and a statistic varies up to twice as much as it would on patients who trained nothing.
CROSS_VALIDATION_VARIANCE = 2.0
MOST_EXACT = 50  # patients; for fewer, the normal tail is far too heavy


@dataclass(frozen=True)
class Ranking:
    area: RocArea  # the share of pairs that are ordered rightly, as a mean over the repeats
    interval: Interval
    chance_variance: float  # of that share, for scores that have nothing to do with the target

    def p_value(self, *, cross_validated: bool) -> float:
        variance = self.chance_variance * (CROSS_VALIDATION_VARIANCE if cross_validated else 1)
        return float(ndtr((0.5 - self.area.value) / np.sqrt(variance)))

    def interval_under(self, verdict: Verdict) -> Interval:
        """An interval holds every value that is not rejected, and so 0.5 unless the method tells."""
        low, high = self.interval
        return low if verdict.tells else min(low, 0.5), high


def verdict_of(p_value: float, repeats: int) -> Verdict:
    return Verdict(tells=p_value < CHANCE_LEVEL, p_value=p_value, repeats=repeats)


def rank(target: Target, scores: FloatArray, fold_of: IntArray) -> Ranking:
    """`scores` is repeats × scored classes × samples, and `fold_of` repeats × samples."""
    if isinstance(target, Survival):
        return _rank_times(target, scores[:, 0], fold_of)
    area = area_under_roc(target, scores)
    variances = [_auc_chance_variance(is_case, target.patients) for is_case in target.is_case]
    # The areas of k classes, each against the rest, are about as many independent ones as k − 1.
    variance = float(np.mean(variances)) / (len(target.classes) - 1)
    return Ranking(area, roc_interval(area, *smallest_contrast(target)), variance)


def single_feature_p(target: Target, scores: FloatArray, ranking: Ranking) -> float:
    """The chance that one unrelated feature ranks as well as these scores, either way up."""
    is_one_sample_each = len(target) == target.patients.max() + 1
    if isinstance(target, Classes) and target.positive and is_one_sample_each and len(target) <= MOST_EXACT:
        cases, controls = scores[:, 0, target.codes == 1], scores[:, 0, target.codes == 0]
        return float(np.median(mannwhitneyu(cases, controls, axis=1, method="exact").pvalue))
    return 2 * ranking.p_value(cross_validated=False)


def area_under_roc(target: Classes, scores: FloatArray) -> RocArea:
    """The mean over the repeats and the scored classes."""
    areas = [
        roc_area(is_case, column, target.patients)
        for repeat in scores
        for is_case, column in zip(target.is_case, repeat, strict=True)
    ]
    return mean_area(areas)


def smallest_contrast(target: Classes) -> tuple[int, int]:
    """The patients in the rarest scored class, and the patients outside it."""
    return min((count_patients(target, is_case), count_patients(target, ~is_case)) for is_case in target.is_case)


def _rank_times(target: Survival, risks: FloatArray, fold_of: IntArray) -> Ranking:
    counts = [pair_counts(target, *repeat) for repeat in zip(risks, fold_of, strict=True)]
    earlier, later, right = np.mean(counts, axis=0)
    pairs = earlier.sum()
    if not pairs:
        raise InputError("No patient is known to outlast another of the same fold. Add patients, or use fewer folds.")
    value = float(right.sum() / (2 * pairs))
    area = RocArea(value, np.bincount(target.patients, right - value * (earlier + later)) / pairs)
    variance = _chance_variance(earlier - later, pairs, target.patients)
    return Ranking(area, cover_delong(area, wilson_interval(value, 0.25 / variance)), variance)


def _auc_chance_variance(is_case: BoolArray, patients: IntArray) -> float:
    cases, controls = int(is_case.sum()), int((~is_case).sum())
    return _chance_variance(np.where(is_case, controls, -cases), cases * controls, patients)


def _chance_variance(balance: FloatArray | IntArray, pairs: float, patients: IntArray) -> float:
    """Kendall's, of the share of pairs that a random ranking orders rightly; of two classes, Mann and Whitney's.

    A sample's `balance` is the pairs in which it should rank higher, less those in which it should rank lower.
    All samples of a patient are taken to stand or fall together.
    """
    by_patient = np.bincount(patients, np.abs(balance))
    samples_each = len(patients) / len(by_patient)
    return float((by_patient @ by_patient + pairs * samples_each**2) / (12 * pairs**2))
