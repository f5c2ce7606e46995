"""Cross-validation of edf_lasso on a simulated cohort of the study's size, beside its plain NumPy statement."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness.timing import Comparison, timed
from cytocore import statistics
from cytocore.arrays import IntArray
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.simulation import Patient, simulate_cohort, simulate_patients
from cytocore.measurements import EventCohort, MemoryTube
from cytocore.predictors.registry import make_predictor
from cytocore.selection import take_channels
from cytocore.solver import path
from cytocore.solver.selection import choose_lambda
from cytocore.threads import thread_map
from tests.cytocore.predictors import plain
from tests.cytocore.predictors.cohorts import held_out_scores, splits

EVENTS = 28_000
PLAIN_PATIENTS = 30


def run(quick: bool) -> Iterator[Comparison]:
    statistics.warm_up()
    path.warm_up()
    patients, tubes = (PLAIN_PATIENTS, ["T4"]) if quick else (359, [f"T{number}" for number in range(1, 8)])
    with tempfile.TemporaryDirectory() as folder:
        cohort, y = mapped_cohort(Path(folder), patients, tubes)
        folds = [fold for repeat in range(10) for fold in splits(y, 10, repeat)]
        memory: list[float] = []
        predictor = make_predictor("edf_lasso")
        ours, results = timed(lambda: predictor.score_folds(cohort, y, None, folds, lambda _: memory.append(own_mb())))
        per_tube, difference = time_plain(cohort, y)
    scores = np.concatenate([result.predictions.scores for result in results])
    area = roc_auc_score(np.concatenate([y[test] for _, test in folds]), scores)
    work = f"edf_lasso, 10 × 10 folds, cold cache, {patients} × {len(tubes)} tubes × {EVENTS:,} events, simulated"
    check = f"timed on 2 folds of {PLAIN_PATIENTS} tubes and scaled; scores within {difference:.0e}"
    theirs = per_tube * patients * len(tubes) * len(folds)
    yield Comparison(work, "plain NumPy", ours, theirs, None if quick else 150, difference < 1e-3, check)
    work = "The same job's peak memory beyond mapped files"
    yield Comparison(work, "1 GB", max(memory), 1000, 1, bool(area > 0.85), f"AUC {area:.3f}", unit="MB")


def mapped_cohort(folder: Path, patients: int, tubes: list[str]) -> tuple[EventCohort, IntArray]:
    def store(patient: Patient) -> dict[str, MemoryTube]:
        file = folder / f"{patient.number}.npy"
        events = [preprocess(patient.acquire(tube, EVENTS), PRESETS["dream6"]) for tube in tubes]
        np.save(file, np.concatenate(events, axis=None))
        parts = np.split(np.load(file, mmap_mode="r"), np.cumsum([each.size for each in events[:-1]], dtype=int))
        return {tube: MemoryTube(part.reshape(7, -1)) for tube, part in zip(tubes, parts, strict=True)}

    people = simulate_patients(patients)
    panel = simulate_cohort(2, 100)[0].panel
    cohort = EventCohort({tube: panel[tube] for tube in tubes}, list(thread_map(store, people)))
    return cohort, np.array([patient.label != "normal" for patient in people], dtype=int)


def time_plain(cohort: EventCohort, y: IntArray) -> tuple[float, float]:
    """Seconds for one fold of one patient's tube, its lasso left out, and the largest difference from our scores."""
    cases = np.flatnonzero(y)[:12]
    rows = np.concatenate([cases, np.flatnonzero(y == 0)[: PLAIN_PATIENTS - len(cases)]])
    cohort, y = take_channels(cohort.take(rows), cohort.panel["T4"]), y[rows]
    tubes = [sample["T4"].events() for sample in cohort.samples]
    folds = splits(y, 10)
    scores = held_out_scores(make_predictor("edf_lasso"), cohort, y, folds)
    seconds, differences = [], []
    for train, test in folds[:2]:
        took, distances = timed(lambda rows=train: plain.edf_distances(tubes, y, rows))
        chosen = choose_lambda(distances[train], y[train])
        seconds.append(took / len(tubes))
        differences.append(np.abs(distances[test] @ chosen.coefficients + chosen.intercept - scores[test]).max())
    return min(seconds), float(max(differences))


def own_mb() -> float:
    """The resident memory that no file backs, on Linux."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000
