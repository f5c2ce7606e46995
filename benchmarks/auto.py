"""The default `auto`, from a study's files to its cross-validation, beside FlowKit, flowsom and glmnet chained."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import cpu_count
from sklearn.metrics import roc_auc_score

from benchmarks.harness.installation import Client, Installation
from benchmarks.harness.peers import run_python, run_r
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.flow.simulation import write_study
from cytocore.solver.folds import assign_folds

TUBES, STAINED_TUBES = 8, 7
FOLDS = REPEATS = 10
# Each tube's channel means, and its shares of flowsom's default 100 nodes, trained on 20,000 events.
FEATURES = """
import flowkit
from flowsom.models import FlowSOMEstimator, map_data_to_codes

def load(path):
    sample = flowkit.Sample(str(path))
    sample.apply_transform(flowkit.transforms.LogicleTransform(10000, 0.5, 4.5, 0))
    return sample.get_events("xform")

def log_shares(samples):
    drawn = np.vstack([events[: 20_000 // len(samples)] for events in samples])
    mean, sd = drawn.mean(axis=0), drawn.std(axis=0)
    codes = FlowSOMEstimator(n_clusters=10, seed=0).fit((drawn - mean) / sd).codes
    nodes = [map_data_to_codes((events - mean) / sd, codes)[0].astype(int) for events in samples]
    return np.log([np.bincount(own, minlength=100) / len(own) + 0.005 for own in nodes])

log_shares([load(paths[0, 0])[:500]])
loading, clustering, columns = 0, 0, []
for tube, files in enumerate(paths):
    seconds, samples = timed(lambda: [load(path) for path in files])
    loading += seconds
    if tube < stained:
        seconds, shares = timed(lambda: log_shares(samples))
        clustering += seconds
        columns += [[events.mean(axis=0) for events in samples], shares]
answer(loading=loading, clustering=clustering, table=np.hstack(columns))
"""
GLMNET = """
suppressMessages(library(glmnet))
invisible(glmnet(X[, 1:2], y, "binomial"))
scores <- numeric(length(y))
nested <- timed(function() for (fold in unique(outer)) {
  model <- cv.glmnet(X[outer != fold, ], y[outer != fold], family = "binomial")
  scores[outer == fold] <<- predict(model, X[outer == fold, , drop = FALSE], s = "lambda.min")
})
answer(seconds = nested$seconds, scores = scores)
"""


def run(quick: bool) -> Iterator[Comparison]:
    patients, events = (60, 1_000) if quick else (359, 28_000)
    with TemporaryDirectory() as scratch:
        study = Path(scratch, "study")
        y = np.array([patient.label != "normal" for patient in write_study(study, patients, events)], dtype=int)
        ours, our_auc = time_platform(Path(scratch), study)
        paths = [[str(path) for path in sorted(study.glob(f"SIM*_T{tube + 1}.fcs"))] for tube in range(TUBES)]
        with one_core():
            features = run_python(FEATURES, paths=paths, stained=STAINED_TUBES)
            glmnet = run_r(GLMNET, X=features["table"], y=y, outer=assign_folds(y, folds=FOLDS))
    loading, clustering, fitting = float(features["loading"]), float(features["clustering"]), float(glmnet["seconds"])
    their_auc = roc_auc_score(y, glmnet["scores"])

    work = f"auto, from {TUBES * patients:,} simulated files of {events:,} events to {REPEATS} × {FOLDS} folds"
    check = (
        f"AUC {our_auc:.3f}; theirs {their_auc:.3f}. Theirs is timed on one core, for one clustering and one repeat, "
        f"scaled, and divided by {cpu_count()} cores"
    )
    peers = {
        "FlowKit, flowsom in each fold as ours, and glmnet": (FOLDS * REPEATS, 10),
        "The same with flowsom run once, on held-out samples too": (1, None),
    }
    for peer, (clusterings, target) in peers.items():
        theirs = (loading + clusterings * clustering + REPEATS * fitting) / cpu_count()
        yield Comparison(work, peer, ours, theirs, target, bool(our_auc >= their_auc - 0.02), check)


def time_platform(scratch: Path, study: Path) -> tuple[float, float]:
    """The seconds from the import command to the job's result, and its AUC."""
    with Installation(scratch) as site:
        site.hold_servers()
        client = Client(site.serve(), site.tokens()[0])

        def import_and_validate(folder: Path) -> float:
            site.run("import_flow", folder, "--cohort", folder.name)
            [cohort] = client.api("GET", f"cohorts/?name={folder.name}")["results"]
            return client.result(client.queue("cross_validate", cohort["id"]))["methods"]["auto"]["auc_roc"]

        # The peers do not pay for starting either.
        write_study(scratch / "small", 12, 300, seed=1)
        import_and_validate(scratch / "small")
        return timed(lambda: import_and_validate(study))
