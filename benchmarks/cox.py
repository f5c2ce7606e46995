"""Cox's path and its cross-validation beside R's glmnet, on one core, the same penalties and the same folds."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness.peers import run_r
from benchmarks.harness.timing import Comparison, one_core, timed
from benchmarks.solver import distance, simulate
from cytocore.arrays import FloatArray
from cytocore.solver.cox import cox_path
from cytocore.solver.folds import inner_survival_folds
from cytocore.solver.path import warm_up
from cytocore.solver.selection import choose_cox_lambda
from cytocore.targets import Survival, define_survival

GLMNET = """
suppressMessages(library(glmnet))
y <- cbind(time = time, status = event)
invisible(glmnet(X[, 1:2], y, "cox", cox.ties = "breslow"))
path <- timed(function() glmnet(X, y, "cox", alpha = alpha, cox.ties = "breslow"), repeats)
chosen <- timed(function() cv.glmnet(X, y, family = "cox", alpha = alpha, foldid = fold + 1, cox.ties = "breslow"))
answer(path_seconds = path$seconds, lambdas = path$result$lambda, coefficients = as.matrix(path$result$beta),
       choice_seconds = chosen$seconds, step = chosen$result$index[1] - 1)
"""


def run(quick: bool) -> Iterator[Comparison]:
    warm_up()
    with one_core():
        if folder := os.environ.get("CYTOPLATFORM_REFERENCE_DATA"):
            table = pd.read_csv(Path(folder, "reference/cox_input.csv"))
            survival = define_survival(table.time, table.event)
            yield from compare("169 × 60, TCGA LAML", table.iloc[:, 3:].to_numpy(), survival)
        yield from compare("170 × 500, simulated", *simulate_survival(170, 500), ridge=True)
        if not quick:
            yield from compare("170 × 500, simulated", *simulate_survival(170, 500))
            yield from compare("100 × 2,000, simulated", *simulate_survival(100, 2000))
            yield from compare("5,000 × 300, simulated", *simulate_survival(5000, 300))


def simulate_survival(samples: int, features: int) -> tuple[FloatArray, Survival]:
    """Fifteen features carry the risk, and about a third of the patients are censored."""
    X, random = simulate(samples, features)[0], np.random.default_rng(2)
    death = random.exponential(np.exp(X[:, :15] @ random.normal(scale=0.25, size=15)))
    loss = random.exponential(3, samples)
    return X, define_survival(np.minimum(death, loss), death <= loss)


def compare(name: str, X: FloatArray, survival: Survival, *, ridge: bool = False) -> Iterator[Comparison]:
    time, event, penalty = survival.time, survival.event, "ridge" if ridge else "lasso"
    fold_of = inner_survival_folds(survival, 10, 0)
    glmnet = run_r(GLMNET, X=X, time=time, event=event, fold=fold_of, alpha=0 if ridge else 1, repeats=3)

    seconds, path = timed(lambda: cox_path(X, time, event, glmnet["lambdas"], ridge=ridge), 3)
    optimum = cox_path(X, time, event, path.lambdas, ridge=ridge, tolerance=1e-6)
    ours = distance(path.coefficients, optimum.coefficients, path.scales)
    theirs = distance(glmnet["coefficients"].T, optimum.coefficients, path.scales)
    check = f"Largest distance from the optimum: {ours:.1g}; glmnet's {theirs:.1g}"
    agrees = bool(optimum.converged.all()) and ours <= max(theirs, 0.01)
    yield Comparison(
        f"Cox {penalty} path, {name}", "R glmnet", seconds, float(glmnet["path_seconds"]), 4, agrees, check
    )

    seconds, chosen = timed(lambda: choose_cox_lambda(X, survival, ridge=ridge))
    step = int(glmnet["step"])
    check = f"Step {chosen.step + 1} of {len(chosen.losses)} is chosen; by glmnet, {step + 1} of {len(path.lambdas)}"
    work = f"Cox {penalty}, λ by 10 folds, {name}"
    yield Comparison(
        work, "R cv.glmnet", seconds, float(glmnet["choice_seconds"]), 4, abs(chosen.step - step) <= 2, check
    )
