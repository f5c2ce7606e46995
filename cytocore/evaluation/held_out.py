"""What a method said of samples that it had not seen: one repeat as it travels between workers, and many as arrays."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from scipy.special import expit

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.evaluation.results import Chosen, Frequency
from cytocore.feature_names import parse_feature
from cytocore.predictors.model import Predictions, Weights

LEAST_PROBABILITY = 1e-300
LEADING = 10  # a model that uses every feature is told by those with the largest weights


class Repeat(Struct):
    """Every sample, held out once."""

    scores: list[list[float]]  # scored classes × samples; one row of risks for a time to an event
    calls: list[int]
    thresholds: list[float]  # of each sample's fold
    withheld: list[bool]
    fold_of: list[int]
    are_log_odds: bool
    candidates: int  # the most features that a fold's model could choose from
    chosen: dict[str, dict[str, int]]  # for each field of `Chosen`: the number of folds whose model uses each name


@dataclass(frozen=True)
class HeldOut:
    scores: FloatArray  # repeats × scored classes × samples
    calls: IntArray  # this and the next three: repeats × samples
    thresholds: FloatArray
    withheld: BoolArray
    fold_of: IntArray
    are_log_odds: bool

    @classmethod
    def of(cls, repeats: Sequence[Repeat]) -> "HeldOut":
        return cls(
            scores=np.array([each.scores for each in repeats]),
            calls=np.array([each.calls for each in repeats]),
            thresholds=np.array([each.thresholds for each in repeats]),
            withheld=np.array([each.withheld for each in repeats]),
            fold_of=np.array([each.fold_of for each in repeats]),
            are_log_odds=repeats[0].are_log_odds,
        )

    def shown(self, scores: FloatArray) -> FloatArray:
        """As probabilities, where the method has them."""
        return expit(scores) if self.are_log_odds else scores


def gather(tests: Sequence[IntArray], predictions: Sequence[Predictions], weights: Sequence[Weights]) -> Repeat:
    """One repeat, from each fold's held-out rows, their predictions, and the weights of its model."""
    order = np.argsort(np.concatenate(tests))
    sizes = [len(rows) for rows in tests]
    return Repeat(
        scores=np.hstack([class_scores(each) for each in predictions])[:, order].tolist(),
        calls=np.concatenate([each.calls for each in predictions])[order].tolist(),
        thresholds=np.repeat([each.threshold for each in predictions], sizes)[order].tolist(),
        withheld=np.array([bool(reason) for each in predictions for reason in each.withheld])[order].tolist(),
        fold_of=np.repeat(np.arange(len(tests)), sizes)[order].tolist(),
        are_log_odds=predictions[0].probabilities is not None,
        candidates=max((len(each.names) for each in weights), default=0),
        chosen=_count_chosen(weights),
    )


def class_scores(predictions: Predictions) -> FloatArray:
    """Scored classes × samples. Probabilities saturate, so they become log-odds against the rest."""
    if predictions.probabilities is None:
        scores = np.atleast_2d(predictions.scores.T)
        if len(scores) == 1:
            return scores
        return np.array([own - np.delete(scores, code, axis=0).max(axis=0) for code, own in enumerate(scores)])
    shares = np.maximum(predictions.probabilities.T, LEAST_PROBABILITY)
    log_odds = np.array([np.log(own / np.delete(shares, code, axis=0).sum(axis=0)) for code, own in enumerate(shares)])
    return log_odds[1:] if len(shares) == 2 else log_odds


def frequencies(repeats: Sequence[Repeat]) -> Chosen:
    folds = sum(max(each.fold_of) + 1 for each in repeats)
    levels = {}
    for level in repeats[0].chosen:
        counts = sum((Counter(each.chosen[level]) for each in repeats), Counter[str]())
        ranked = sorted(counts, key=lambda name: (-counts[name], name))
        levels[level] = [Frequency(name, counts[name] / folds) for name in ranked]
    return Chosen(**levels)


def _count_chosen(models: Sequence[Weights]) -> dict[str, dict[str, int]]:
    chosen: dict[str, Counter[str]] = defaultdict(Counter)
    # Each name is parsed once, however many folds use it: a matrix has tens of thousands.
    features = {name: parse_feature(name) for name in set().union(*(weights.names for weights in models))}
    marker_of = {name: feature.channel for name, feature in features.items()}
    for weights in models:
        sizes = weights.magnitudes
        columns = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
        used = [weights.names[column] for column in columns]
        chosen["features"].update(used)
        chosen["leading_features"].update(used[:LEADING])
        chosen["markers"].update({marker_of[name] for name in used})
        chosen["leading_markers"].update({marker_of[name] for name in used[:LEADING]})
        chosen["tubes"].update({tube for name in used if (tube := features[name].tube)})
    return {level: dict(counts) for level, counts in chosen.items()}
