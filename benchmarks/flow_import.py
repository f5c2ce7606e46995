"""Importing a simulated cohort of the study's size with the command, until every file's means are ready."""

import csv
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import pandas as pd

from benchmarks.gates import simulate
from benchmarks.harness.installation import Client, Installation, Process
from benchmarks.harness.peers import PANDAS_PACKAGES, run_python
from benchmarks.harness.timing import Comparison, timed
from cytocore.flow.fcs import read_fcs
from cytocore.flow.simulation import write_study

SIMULATED_PATIENTS = 6  # the others' files are theirs with the events in another order, which costs the same to read
TUBES = 8
FLOWKIT = """
import flowkit, multiprocessing, os
def load(path):
    sample = flowkit.Sample(str(path))
    if "spillover" in sample.metadata:
        sample.apply_compensation(sample.metadata["spillover"])
    sample.apply_transform(flowkit.transforms.LogicleTransform(top, 0.5, 4.5, 0))
    return sample.get_events("xform")[:, sample.fluoro_indices].mean(axis=0)
with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
    seconds, means = timed(lambda: pool.map(load, paths))
answer(seconds=seconds, means=means)
"""
PANDAS = """
import pandas
seconds, means = timed(lambda: [pandas.read_csv(path).mean() for path in paths], 2)
answer(seconds=seconds, means=means)
"""


def run(quick: bool) -> Iterator[Comparison]:
    patients, tables, events = (12, 6, 2_000) if quick else (359, 120, 28_000)
    with TemporaryDirectory() as scratch, Installation(Path(scratch), CYTOPLATFORM_EMBEDDED_WORKERS="false") as site:
        site.hold_servers()
        client = Client(site.serve(), site.tokens()[0])
        worker = site.start("worker")
        few = make_study(Path(scratch, "few"), patients // 4, events, "fcs", seed=1)
        import_study(site, few)
        memory_for_few = peak_megabytes(worker)
        shutil.rmtree(few)

        files = make_study(Path(scratch, "fcs"), patients, events, "fcs", seed=2)
        seconds = import_study(site, files)
        memory = peak_megabytes(worker)
        what = f"{TUBES * patients:,} simulated FCS files of {events:,} events"
        yield beside_flowkit(client, files, seconds, what, every=25)
        work = f"A worker's peak memory in importing {TUBES * patients:,} files"
        check = f"{site.sql('SELECT count(*) FROM flow_tube')[0][0]:,} tubes are stored"
        agrees = check.startswith(f"{TUBES * (patients + patients // 4):,} ")
        yield Comparison(work, "a quarter of them", memory, memory_for_few, 1 / 1.25, agrees, check, "MB")
        shutil.rmtree(files)

        large = 10_000 if quick else 1_000_000
        files = make_large_tubes(Path(scratch, "large"), large)
        seconds = import_study(site, files)
        yield beside_flowkit(client, files, seconds, f"2 simulated FCS files of {large:,} events and 40 channels")
        shutil.rmtree(files)

        files = make_study(Path(scratch, "csv"), tables, events, "csv", seed=3)
        seconds = import_study(site, files)
        what = f"{TUBES * tables:,} simulated CSV files of {events:,} events"
        yield from beside_pandas(client, files, seconds, what)


def make_study(folder: Path, patients: int, events: int, file_format: Literal["fcs", "csv"], seed: int) -> Path:
    seeds = folder.with_name("simulated")
    write_study(seeds, SIMULATED_PATIENTS, events, seed, file_format=file_format)
    with (seeds / "sheet.csv").open() as sheet:
        simulated = list(csv.DictReader(sheet))
    folder.mkdir()
    rows = [["file", "patient", "tube", "label"]]
    for place, row in enumerate(simulated):
        head, body, width, tail = split(seeds / row["file"])
        for patient in range(place // TUBES, patients, SIMULATED_PATIENTS):
            cut = width * patient if width else body.index(b"\n", 200 * patient) + 1
            name = f"P{patient:03}_{row['tube']}.{file_format}"
            (folder / name).write_bytes(b"".join([head, body[cut:], body[:cut], tail]))
            rows.append([name, f"P{patient:03}", row["tube"], row["label"]])
    with (folder / "sheet.csv").open("w", newline="") as sheet:
        csv.writer(sheet).writerows(rows)
    shutil.rmtree(seeds)
    return folder


def make_large_tubes(folder: Path, events: int) -> Path:
    folder.mkdir()
    head, body, width, tail = split(simulate(folder / "P0_T1.fcs", events, colours=37))
    (folder / "P1_T1.fcs").write_bytes(b"".join([head, body[width:], body[:width], tail]))
    (folder / "sheet.csv").write_text("patient,label\nP0,AML\nP1,normal\n")
    return folder


def split(path: Path) -> tuple[bytes, bytes, int, bytes]:
    """What precedes a file's events, the events, the bytes of one (0 in a table), and what follows."""
    content = path.read_bytes()
    if path.suffix == ".csv":
        start = content.index(b"\n") + 1
        return content[:start], content[start:], 0, b""
    values = read_fcs(path).values
    start = int(content[18:26]) + 1  # the writer puts them right after the keywords
    stop = start + values.nbytes
    return content[:start], content[start:stop], values[0].nbytes, content[stop:]


def import_study(site: Installation, folder: Path) -> float:
    os.sync()  # a lab's files lie on disk already, and the database would otherwise wait for them to be written
    return timed(lambda: site.run("import_flow", folder, "--sheet", folder / "sheet.csv", "--cohort", folder.name))[0]


def peak_megabytes(worker: Process) -> float:
    """Of the worker's largest process."""
    peaks, waiting = [], [str(worker.pid)]
    while waiting:
        process = Path("/proc", waiting.pop())
        waiting += [child for children in process.glob("task/*/children") for child in children.read_text().split()]
        peaks += [int(line.split()[1]) for line in (process / "status").read_text().splitlines() if "VmHWM" in line]
    return max(peaks) / 1024


def stored_means(client: Client, folder: Path, paths: list[Path]) -> tuple[float, np.ndarray]:
    """The seconds of the job that transforms every event of every file, and its means of these files."""
    (cohort,) = client.api("GET", f"cohorts/?name={folder.name}")["results"]
    seconds, result = timed(lambda: client.result(client.queue("extract_features", cohort["id"])))
    values = {sample["sample"]: sample["values"] for sample in result["samples"]}
    names = (path.stem.split("_") for path in paths)
    means = [[v for name, v in values[sample].items() if name.startswith(f"{tube}:")] for sample, tube in names]
    return seconds, np.array(means)


def beside_flowkit(client: Client, folder: Path, importing: float, what: str, every: int = 1) -> Comparison:
    files = sorted(folder.glob("*.fcs"))
    paths = files[::every]
    transforming, means = stored_means(client, folder, paths)
    recipe = client.api("GET", "recipes/")["results"][0]  # the newest
    top = recipe["content"]["steps"][-1]["scale"]["top"]
    peer = run_python(FLOWKIT, paths=[str(path) for path in paths], top=top)
    theirs = float(peer["seconds"]) * len(files) / len(paths)
    gap = np.abs(means[:, -5:] - peer["means"][:, -5:]).max()
    name = "FlowKit doing the same on all cores" + (f" ({len(paths)} files, scaled)" if every > 1 else "")
    work = f"Import {what}, transform every event and take the means"
    return Comparison(work, name, importing + transforming, theirs, 6, gap < 1e-6, f"means differ by {gap:.0e}")


def beside_pandas(client: Client, folder: Path, importing: float, what: str) -> Iterator[Comparison]:
    """Not equal work: pandas stores nothing, and we use every core."""
    files = sorted(folder.glob("P*.csv"))
    paths = files[::9]
    describing, means = stored_means(client, folder, paths)
    peer = run_python(PANDAS, PANDAS_PACKAGES, paths=[str(path) for path in paths])
    installed = timed(lambda: [pd.read_csv(path).mean() for path in paths], 2)
    work = f"Import {what} and take the means"
    for version, (seconds, expected) in {pd.__version__: installed, "3": (peer["seconds"], peer["means"])}.items():
        name = f"pandas {version} only reading them, on one core ({len(paths)} files, scaled)"
        theirs, gap = float(seconds) * len(files) / len(paths), np.abs(means / np.array(expected) - 1).max()
        yield Comparison(work, name, importing + describing, theirs, 1, gap < 1e-6, f"means differ by {gap:.0e}")
