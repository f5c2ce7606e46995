"""Every analysis of events through the API, beside itself on a tenth of the patients and on a tenth of the events."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.installation import Client, Installation
from benchmarks.harness.timing import Comparison

FOLLOW_UPS = 1
MOST_GROWTH = 15  # for ten times the data
SURVIVAL = {"time": "months", "event": "status"}
# In the order of a study: the first also fills the cache of events, and a correction changes all that follows it.
ANALYSES: dict[str, tuple[str, dict[str, object]]] = {
    "The channels' means": ("extract_features", {}),
    "Gates' statistics": ("gate_statistics", {}),
    "Populations and their map in every tube": ("find_populations", {}),
    "What differs between two groups": ("compare_groups", {"groups": "label"}),
    "Training the default method, with its cross-validation": ("train", {"label": "label", "name": "model"}),
    "Scoring every sample": ("predict", {"model": "model"}),
    "The cheapest panel": ("reduce_panel", {"label": "label"}),
    "A model of survival": ("train", SURVIVAL),
    "Residual disease": ("residual_disease", {"normal": "label = normal", "diagnosis": "visit = day 0"}),
    "Exporting the cells of a tube": ("export_cells", {"tubes": ["T6"]}),
    "Correcting batches": ("correct_batches", {"batch": "site"}),
}


def run(quick: bool) -> Iterator[Comparison]:
    patients, events = (30, 300) if quick else (30, 10_000)
    usual = time_analyses(patients, events)
    peer = f"Itself at {patients} patients and {events:,} events"
    for size in (10 * patients, events), (patients, 10 * events):
        for title, seconds in time_analyses(*size).items():
            work = f"{title}, {size[0]} simulated patients × 8 tubes × {size[1]:,} events"
            yield Comparison(work, peer, seconds, usual[title], 1 / MOST_GROWTH, True, "succeeds")


def time_analyses(patients: int, events: int) -> dict[str, float]:
    """From the request to the result's page."""
    seconds = {}
    with TemporaryDirectory() as folder, Installation(Path(folder)) as site:
        client = Client(site.serve(), *site.tokens())
        size = f"--patients={patients}", f"--events={events}", f"--follow-ups={FOLLOW_UPS}"
        site.run("simulate_flow", "study", *size, "--outcomes", "--workspace")
        site.run("import_flow", "study", "--cohort=study")
        for title, (kind, params) in ANALYSES.items():
            start = time.perf_counter()
            job = client.queue(kind, 1, **params)
            client.result(job)
            client.get(f"{client.site}/api/v1/jobs/{job}/report/", timeout=120).raise_for_status()
            seconds[title] = time.perf_counter() - start
    return seconds
