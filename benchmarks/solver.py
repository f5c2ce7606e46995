"""The lasso path and nested cross-validation beside R's glmnet, on one core and on the same folds."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.peers import run_r
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.arrays import FloatArray, IntArray
from cytocore.solver.folds import assign_folds
from cytocore.solver.path import lasso_path, warm_up
from cytocore.solver.selection import choose_lambda

GLMNET = """
suppressMessages(library(glmnet))
family <- if (max(y) > 1) "multinomial" else "binomial"
invisible(glmnet(X[, 1:2], y, family))
path <- timed(function() glmnet(X, y, family), repeats)
nested <- timed(function() unlist(lapply(seq_len(nrow(inner)), function(fold) {
  train <- outer != fold - 1
  model <- cv.glmnet(X[train, ], y[train], family = family, foldid = inner[fold, train] + 1, type.measure = "class")
  as.numeric(predict(model, X[!train, ], s = "lambda.min", type = "class"))
})))
beta <- path$result$beta
answer(path_seconds = path$seconds, nested_seconds = nested$seconds, calls = nested$result,
       lambdas = path$result$lambda,
       coefficients = if (is.list(beta)) simplify2array(lapply(beta, as.matrix)) else as.matrix(beta))
"""


def run(quick: bool) -> Iterator[Comparison]:
    warm_up()
    with one_core():
        yield from compare(*aml_means(), target=8, outer_folds=1 if quick else 10)
        yield from compare("359 × 186, simulated", *simulate(359, 186), outer_folds=1 if quick else 3)
        yield from compare("100 × 2,000, simulated", *simulate(100, 2000), target=4, outer_folds=1 if quick else 10)
        if not quick:
            yield from compare("5,000 × 300, simulated", *simulate(5000, 300), target=4, outer_folds=1, repeats=2)
        yield from compare("359 × 49 in 4 classes, simulated", *simulate(359, 49, 4), outer_folds=1 if quick else 3)


def aml_means() -> tuple[str, FloatArray, IntArray]:
    if folder := os.environ.get("CYTOPLATFORM_REFERENCE_DATA"):
        table = pd.read_csv(Path(folder, "aml-359/means.csv"))
        return "359 × 49, AML means", table.iloc[:, 3:].to_numpy(), (table.label.str.lower() == "aml").to_numpy(int)
    return "359 × 49, simulated", *simulate(359, 49)


def simulate(samples: int, features: int, classes: int = 2) -> tuple[FloatArray, IntArray]:
    """Features that share eight factors, as markers share cell populations; fifteen of them carry the class."""
    random = np.random.default_rng(1)
    factors = random.normal(size=(samples, 8)) @ random.normal(scale=0.5, size=(8, features))
    X = factors + random.normal(size=(samples, features))
    scores = X[:, :15] @ random.normal(scale=0.5, size=(15, classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def compare(
    name: str, X: FloatArray, y: IntArray, *, outer_folds: int, target: float = 2, repeats: int = 7
) -> Iterator[Comparison]:
    outer = assign_folds(y)
    inner = np.zeros((outer_folds, len(y)))
    for fold in range(outer_folds):
        inner[fold, outer != fold] = assign_folds(y[outer != fold])
    glmnet = run_r(GLMNET, X=X, y=y, outer=outer, inner=inner, repeats=repeats)

    # Each ends its default path by a rule of its own, so ours is timed on glmnet's penalties.
    lambdas, own_lambdas = glmnet["lambdas"], lasso_path(X, y).lambdas
    seconds, path = timed(lambda: lasso_path(X, y, lambdas), repeats)
    shared = min(len(own_lambdas), len(lambdas))
    optimum = lasso_path(X, y, lambdas[:shared], tolerance=1e-8)
    ours, theirs = (
        distance(coefficients[:shared], optimum.coefficients, path.scales)
        for coefficients in (path.coefficients, glmnet["coefficients"].swapaxes(0, 1))
    )
    agrees = np.allclose(own_lambdas[:shared], lambdas[:shared]) and all(optimum.converged)
    check = f"Largest distance from the optimum: {ours:.1g}; glmnet's {theirs:.1g}"
    peer_seconds = float(glmnet["path_seconds"])
    yield Comparison(f"Lasso path, {name}", "R glmnet", seconds, peer_seconds, target, agrees and ours <= theirs, check)

    def nested() -> IntArray:
        models = (choose_lambda(X[outer != fold], y[outer != fold]) for fold in range(outer_folds))
        return np.concatenate([model.probabilities(X[outer == fold]).argmax(1) for fold, model in enumerate(models)])

    seconds, calls = timed(nested)
    truth = np.concatenate([y[outer == fold] for fold in range(outer_folds)])
    ours, theirs, same = np.sum(calls != truth), np.sum(glmnet["calls"] != truth), np.mean(calls == glmnet["calls"])
    # glmnet interpolates each inner fold's own path, so a near tie can fall to another λ.
    agrees = same >= 0.9 and ours <= theirs + max(1, 0.01 * len(truth))
    work = f"Nested cross-validation, {outer_folds} of 10 outer folds, {name}"
    check = f"Errors in {len(truth)}: {ours}; glmnet's {theirs}; {same:.0%} of calls the same"
    yield Comparison(work, "R cv.glmnet", seconds, float(glmnet["nested_seconds"]), target, agrees, check)


def distance(coefficients: FloatArray, optimum: FloatArray, scales: FloatArray) -> float:
    """On the standardised scale. Only differences between classes are determined, so their mean is taken out."""
    gaps = (coefficients - optimum).reshape(len(optimum), len(scales), -1) * scales[:, None]
    return float(np.abs(gaps - gaps.mean(axis=2, keepdims=True) * (gaps.shape[2] > 1)).max())
