"""Reading a fitted model: the paper's Figures 5 and 6 and its Table 3."""

from collections.abc import Sequence

import numpy as np

from cytocore.evaluation.model_results import BestSubset, Coefficient, Interpretation, NamedPopulation, PathSteps
from cytocore.predictors.base import Predictor
from cytocore.predictors.model import Path, Weights

MAX_SUBSET_SIZE = 50
MAX_PATH_FEATURES = 100


def interpret(predictor: Predictor, classes: Sequence[str]) -> Interpretation:
    """`classes` are the target's, or the risk groups of a time to an event."""
    weights, path = predictor.weights(), predictor.path()
    return Interpretation(
        weight_kind=weights.kind,
        coefficients=_coefficients(weights, classes),
        candidate_features=len(weights.names),
        tubes=predictor.needs_.tubes,
        needs=predictor.needs_.names,
        blend=predictor.blend(),
        populations=[
            NamedPopulation(
                name=each.name,
                enriched_in=classes[each.enriched_in],
                quartiles={name: tuple(row) for name, row in zip(classes, each.class_shares.tolist(), strict=True)},
            )
            for each in predictor.populations()
        ],
        path=_path_steps(path) if path else None,
        subsets=[
            BestSubset(
                size=len(each.features), features=each.features, step=each.step, l1_norm=each.l1_norm, error=each.error
            )
            for each in (path.best_subsets() if path else [])
            if len(each.features) <= MAX_SUBSET_SIZE
        ],
    )


def _coefficients(weights: Weights, classes: Sequence[str]) -> list[Coefficient]:
    sizes, has_classes = weights.magnitudes, weights.values.ndim > 1
    return [
        Coefficient(
            feature=weights.names[column],
            coefficient=float(sizes[column] if has_classes else weights.values[column]),
            by_class=dict(zip(classes, weights.values[column].tolist(), strict=True)) if has_classes else None,
        )
        for column in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ]


def _path_steps(path: Path) -> PathSteps:
    magnitudes = path.magnitudes
    values = path.coefficients if path.coefficients.ndim == 2 else magnitudes
    ranked = np.lexsort((-magnitudes.max(axis=0), -magnitudes[path.chosen]))
    shown = ranked[: min(np.count_nonzero(magnitudes.any(axis=0)), MAX_PATH_FEATURES)]
    return PathSteps(
        lambdas=path.lambdas.tolist(),
        l1_norms=path.l1_norms.tolist(),
        sizes=np.count_nonzero(magnitudes, axis=1).tolist(),
        criterion=path.criterion,
        errors=path.errors.tolist(),
        standard_errors=path.standard_errors.tolist(),
        chosen=int(path.chosen),
        features=[path.names[column] for column in shown],
        coefficients=values[:, shown].T.round(6).tolist(),
    )
