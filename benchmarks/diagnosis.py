"""Diagnostic jobs and their reports over HTTP, beside `cytocore`, FlowKit, and themselves on fewer patients."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import cytocore
from benchmarks.harness.installation import Client, Installation, simulated_table
from benchmarks.harness.peers import run_python
from benchmarks.harness.timing import Comparison, timed
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.simulation import simulate_cohort, write_study
from cytocore.measurements import EventCohort, FeatureTable, MemoryTube
from cytocore.predictors.registry import make_predictor
from cytocore.threads import thread_map

METHODS = ["mean_lasso", "edf_lasso", "vilar", "gmlvq", "mean_lda"]
NEW_PATIENTS = 5
FLOWKIT = """
import flowkit
def load(path):
    sample = flowkit.Sample(str(path))
    sample.apply_transform(flowkit.transforms.LogicleTransform(10000, 0.5, 4.5, 0))
    return len(sample.get_events("xform"))
load(paths[0])
seconds, events = timed(lambda: [load(path) for path in paths], repeats)
answer(seconds=seconds, events=events)
"""


def run(quick: bool) -> Iterator[Comparison]:
    patients, events, repeats = (30, 1_000, 1) if quick else (90, 28_000, 10)
    with TemporaryDirectory() as scratch, Installation(Path(scratch)) as site:
        study, new = Path(scratch, "study"), Path(scratch, "new")
        labels = [patient.label for patient in write_study(study, patients, events)]
        write_study(new, 4 * NEW_PATIENTS, events, seed=1)
        client = Client(site.serve(), site.tokens()[0])
        site.run("import_flow", study, "--cohort", "study", "--preset", "dream6")
        cohort = client.api("GET", "cohorts/")["results"][0]
        small, codes = simulate_cohort(30, 200)
        cytocore.cross_validate(small, codes.astype(str).tolist(), methods=METHODS, folds=3, repeats=1)  # compiles

        def job() -> dict[str, Any]:
            return client.result(client.queue("cross_validate", cohort["id"], methods=METHODS, repeats=repeats))

        def call(data: EventCohort) -> dict[str, Any]:
            return cytocore.cross_validate(data, labels, methods=METHODS, repeats=repeats)

        work = f"Five methods, {repeats} × 10 folds, {patients} × 7 tubes × {events:,} simulated events"
        first, result = timed(job)
        reading, data = timed(lambda: read_study(study, patients))
        seconds, expected = timed(lambda: call(data))
        yield beside_call(f"{work}, as a job", first, result, reading + seconds, expected)

        cached = cache_files(site)
        label = client.api("GET", "annotations/?name=label")["results"][0]
        labels[0] = next(name for name in labels if name != label["value"])
        client.api("PATCH", f"annotations/{label['id']}/", json={"value": labels[0]})
        again, result = timed(job)
        written = len(cache_files(site) - cached)
        check = f"{written} of {len(cached)} cached events and statistics were computed again"
        yield Comparison(
            "The same after one label is corrected", "Its first run", again, first, None, not written, check
        )

        yield score_new_patients(client, cohort, new, data, labels)
        yield from ten_times_the_patients(client, cohort["project"], 60 if quick else 359)


def read_study(folder: Path, patients: int) -> EventCohort:
    panel = simulate_cohort(10, 100)[0].panel

    def read(number: int) -> dict[str, MemoryTube]:
        paths = {tube: folder / f"SIM{number:04}_{tube}.fcs" for tube in panel}
        return {tube: MemoryTube(preprocess(read_events(path), PRESETS["dream6"])) for tube, path in paths.items()}

    return EventCohort(panel, list(thread_map(read, range(1, patients + 1))))


def beside_call(work: str, ours: float, result: Any, theirs: float, expected: Any) -> Comparison:
    gap = max(abs(own["auc_roc"] - expected["methods"][name]["auc_roc"]) for name, own in result["methods"].items())
    return Comparison(work, "The same in cytocore", ours, theirs, 1 / 1.2, gap < 1e-9, f"AUCs differ by {gap:.0e}")


def cache_files(site: Installation) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in site.home.path.rglob("*.npy")}


def upload(client: Client, project: int, kind: str, cohort: str, files: dict[str, bytes], **options: Any) -> int:
    settings = {"project": project, "kind": kind, "cohort_name": cohort, "options": options}
    draft = client.api("POST", "imports/", json=settings)["id"]
    client.api("POST", f"imports/{draft}/files/", files=[("data", file) for file in files.items()])
    return client.api("POST", f"imports/{draft}/commit/?wait=60")["cohort"]


def score_new_patients(client: Client, cohort: Any, folder: Path, data: EventCohort, labels: list[str]) -> Comparison:
    """The best of a few patients, each with files that the installation has never seen."""
    model = client.result(client.queue("train", cohort["id"], method="mean_lasso", repeats=0))["model"]
    predictor = make_predictor("mean_lasso").fit(data, np.array(labels) != "normal")
    expected = predictor.predict_proba(read_study(folder, NEW_PATIENTS))[:, 1]
    seconds, scores = [], []
    for number in range(1, NEW_PATIENTS + 1):
        paths = sorted(folder.glob(f"SIM{number:04}_*.fcs"))
        start = time.perf_counter()
        files = {path.name: path.read_bytes() for path in paths}
        new = upload(client, cohort["project"], "import_flow", f"new {number}", files, one_sample=f"N{number}")
        request = {"kind": "predict", "cohort": new, "params": {"model": model}}
        scores.append(client.api("POST", "jobs/?wait=60", json=request)["result"]["predictions"][0]["score"])
        seconds.append(time.perf_counter() - start)
    peer = run_python(FLOWKIT, paths=[str(path) for path in paths], repeats=NEW_PATIENTS)
    gap = np.abs(scores - expected).max()
    return Comparison(
        "One new patient's eight files, from upload to prediction",
        "FlowKit loading and transforming",
        min(seconds),
        float(peer["seconds"]),
        1,
        gap < 1e-9,
        f"probabilities differ from cytocore's by {gap:.0e}",
    )


def ten_times_the_patients(client: Client, project: int, usual: int) -> Iterator[Comparison]:
    """What a user waits for between a feature table and its reports. None may take more than ten times as long."""
    waits: dict[str, list[float]] = defaultdict(list)
    params: dict[str, Any] = {"methods": ["mean_lasso"]}

    def job(work: str, kind: str, cohort: int, **params: Any) -> tuple[int, dict[str, Any]]:
        start = time.perf_counter()
        result = client.result(number := client.queue(kind, cohort, **params))
        waits[work].append(time.perf_counter() - start)
        return number, result

    def download(path: str) -> None:
        client.get(f"{client.site}/api/v1/{path}", timeout=120).raise_for_status()

    for patients in usual, 10 * usual:
        text = simulated_table(patients, 49)
        cohort = upload(client, project, "import_features", f"{patients} rows", {f"{patients}.csv": text.encode()})
        validation, result = job("Cross-validation of mean_lasso, 10 × 10 folds", "cross_validate", cohort, **params)
        # LDA's model is of one size, where the lasso's, and so its explanations, would grow with the cohort.
        model = job("Training mean_lda", "train", cohort, method="mean_lda", repeats=0)[1]["model"]
        job("Scoring every patient", "predict", cohort, model=model)
        downloads = {
            "The ROC and precision-recall figure": f"jobs/{validation}/files/curves.svg/",
            "The printable report of a cross-validation": f"jobs/{validation}/report/",
            "Every patient's score as a workbook": f"jobs/{validation}/files/scores.xlsx/",
            "The cohort's samples as a workbook": f"cohorts/{cohort}/export/xlsx/",
            "A model's export": f"models/{model}/export/",
        }
        for work, path in downloads.items():
            waits[work].append(timed(partial(download, path), repeats=3)[0])

    size = f"{patients:,} simulated patients × 49 features"
    for work, (small, large) in waits.items():
        yield Comparison(f"{work}, {size}", f"Itself at {usual} patients", large, small, 1 / 10, True, "succeeds")
    header, *rows = (line.split(",") for line in text.splitlines())
    table = FeatureTable(header[2:], np.array([row[2:] for row in rows], dtype=float))
    seconds, expected = timed(lambda: cytocore.cross_validate(table, [row[1] for row in rows], **params))
    work, (_, large) = next(iter(waits.items()))
    yield beside_call(f"{work}, {size}, as a job", large, result, seconds, expected)
