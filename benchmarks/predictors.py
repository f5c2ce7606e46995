"""Per-tube statistics beside SciPy and NumPy, and the methods at ten times the usual size."""

import tracemalloc
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore import statistics
from cytocore.arrays import FloatArray, IntArray
from cytocore.flow.simulation import simulate_cohort
from cytocore.measurements import EventCohort, MemoryTube
from cytocore.populations import kmeans
from cytocore.predictors.registry import make_predictor
from cytocore.predictors.vilar_grids import FORWARD_SCATTER_EDGES, UNIT_EDGES
from cytocore.solver import path
from cytocore.statistics.histograms import histogram
from cytocore.statistics.moments import six_moments
from tests.cytocore.predictors import plain
from tests.cytocore.predictors.cohorts import held_out_scores, make_cohort, splits

METHODS = ("mean_lasso", "edf_lasso", "mean_lda", "vilar", "gmlvq")
GROWN = {"Five methods, 10 folds": (METHODS, 10), "auto and populations, 3 folds": (("auto", "populations"), 3)}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    least_auc: float


def run(quick: bool) -> Iterator[Comparison]:
    statistics.warm_up()
    path.warm_up()
    kmeans.warm_up()
    with one_core():
        for events in [28_000] if quick else [28_000, 1_000_000]:
            yield from compare_statistics(simulate_cohort(2, events)[0].samples[0]["T4"].events(), f"{events:,} events")
    yield corrected_label(*simulate_cohort(*((24, 500) if quick else (60, 5_000))))
    if not quick:
        yield from growth("3,590 patients", "359", (359, 500, 7), (3_590, 500, 7))
        yield from growth("tubes of 1,000,000 events", "100,000", (12, 100_000, 7), (12, 1_000_000, 7))
        yield from growth("40 channels", "4", (60, 10_000, 4), (60, 10_000, 40))


def compare_statistics(events: FloatArray, size: str) -> Iterator[Comparison]:
    repeats = 1 + 500_000 // events.shape[1]
    ours, moments = timed(lambda: six_moments(events), repeats)
    theirs, expected = timed(lambda: plain.moments(events), repeats)
    agrees = np.allclose(moments, expected, rtol=1e-9)
    yield Comparison(f"Moments and quantiles, 7 channels × {size}", "SciPy", ours, theirs, 4, agrees, "within 1e-9")

    edges = np.array([UNIT_EDGES, UNIT_EDGES, FORWARD_SCATTER_EDGES, UNIT_EDGES])
    ours, counts = timed(lambda: [histogram(events, [1, 4, 0, own], edges) for own in (2, 3, 5, 6)], repeats)
    theirs, expected = timed(lambda: plain.vilar_histograms(events), repeats)
    agrees = np.array_equal(counts, expected)
    yield Comparison(f"Vilar's histograms, {size}", "numpy.histogramdd", ours, theirs, 10, agrees, "equal counts")


def corrected_label(cohort: EventCohort, y: IntArray) -> Comparison:
    def cached() -> int:
        return sum(len(tube.statistics) for sample in cohort.samples for tube in sample.values())

    first, _ = timed(lambda: compare_methods(cohort, y))
    computed = cached()
    y[y.argmin()] = 1
    again, _ = timed(lambda: compare_methods(cohort, y))
    work = f"Five methods after one label is corrected, {len(y)} simulated patients"
    check = f"{cached() - computed} per-tube statistics computed, against {computed:,} at first"
    return Comparison(work, "its own first run", again, first, None, cached() == computed, check)


def growth(size: str, tenth: str, small: tuple[int, int, int], large: tuple[int, int, int]) -> Iterator[Comparison]:
    for title, (methods, folds) in GROWN.items():
        usual, tenfold = cost_of(methods, folds, *small), cost_of(methods, folds, *large)
        work, peer = f"{title}, cold cache, {size}, simulated", f"10 × the same at {tenth}"
        verdict = 1 / 1.5, tenfold.least_auc > 0.9, f"least AUC {tenfold.least_auc:.3f}"
        yield Comparison(work, peer, tenfold.seconds, 10 * usual.seconds, *verdict)
        yield Comparison(f"{work}: memory", peer, tenfold.megabytes, 10 * usual.megabytes, *verdict, "MB")


def cost_of(methods: Sequence[str], folds: int, patients: int, events: int, channels: int) -> Cost:
    """Of the comparison on one tube. Memory is what it allocates beyond the events, caches included."""

    def draw(random: np.random.Generator, tube: str, label: int) -> FloatArray:
        centres = random.normal(0.45, 0.02, (channels, 1))
        centres[-2:] += 0.1 * label
        return centres + 0.1 * random.standard_normal((channels, events), dtype=np.float32)

    markers = ["FSC", "SSC", "CD45", *(f"CD{number}" for number in range(channels - 3))]
    cohort, y = make_cohort({"T1": markers}, draw, samples=patients)
    seconds, areas = timed(lambda: compare_methods(cohort, y, methods, folds))
    cold = EventCohort(cohort.panel, [{"T1": MemoryTube(sample["T1"].events())} for sample in cohort.samples])
    tracemalloc.start()
    compare_methods(cold, y, methods, folds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return Cost(seconds, peak / 1e6, min(areas))


def compare_methods(cohort: EventCohort, y: IntArray, methods: Sequence[str] = METHODS, folds: int = 10) -> list[float]:
    scores = (held_out_scores(make_predictor(name), cohort, y, splits(y, folds)) for name in methods)
    return [float(roc_auc_score(y, each)) for each in scores]
