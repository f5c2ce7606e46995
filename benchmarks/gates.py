"""Preprocessing and gating one file beside FlowKit, from the file on disk to the events or their memberships."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness.peers import run_python
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore.arrays import BoolArray
from cytocore.flow.fcs import read_fcs
from cytocore.flow.fcs_writer import write_fcs
from cytocore.flow.gating_ml_reader import read_gating_ml
from cytocore.flow.preprocessing import Preprocessor, preprocess
from cytocore.flow.presets import PRESETS
from cytocore.flow.spillover import Spillover

GATES = Path(__file__).parents[1] / "tests/cytocore/flow/gates.xml"
FLOWKIT = """
import flowkit
def load():
    sample = flowkit.Sample(path)
    sample.apply_compensation(sample.metadata["spillover"])
    sample.apply_transform(flowkit.transforms.LogicleTransform(262144, 0.5, 4.5, 0))
    return sample.get_events("xform")
loading, events = timed(load, repeats)
gating, result = timed(lambda: flowkit.parse_gating_xml(gates).gate_sample(flowkit.Sample(path)), repeats)
answer(loading=loading, gating=gating, events=events[::100, 2:-1],
       members=[result.get_gate_membership(name) for name in names])
"""


def run(quick: bool) -> Iterator[Comparison]:
    for events, colours in [(30_000, 5)] if quick else [(30_000, 5), (1_000_000, 5), (100_000, 37)]:
        with TemporaryDirectory() as folder, one_core():
            path = simulate(Path(folder, "tube.fcs"), events, colours)
            yield from compare(path, f"{events:,} × {colours + 3}", repeats=3 if events > 100_000 else 7)


def compare(path: Path, size: str, repeats: int) -> Iterator[Comparison]:
    def gate() -> dict[str, BoolArray]:
        gates = read_gating_ml(GATES.read_bytes()).gates
        return Preprocessor(read_fcs(path), PRESETS["none"]).gated([], gates)[1]

    loading, events = timed(lambda: preprocess(read_fcs(path), PRESETS["fluorescence"]), repeats)
    gating, members = timed(gate, repeats)
    ids = [name.replace("Live cells", "Cells") for name in members]
    peer = run_python(FLOWKIT, path=str(path), gates=str(GATES), names=ids, repeats=repeats)
    gap = np.abs(events[2:-1, ::100].T - peer["events"]).max()
    work = f"Read, compensate and transform a simulated file of {size}"
    yield Comparison(work, "FlowKit", loading, float(peer["loading"]), 2, gap < 1e-6, f"values differ by {gap:.0e}")
    differing = int((np.array(list(members.values())) != peer["members"]).sum())
    work = f"Apply {len(members)} Gating-ML gates to a simulated file of {size}"
    yield Comparison(
        work, "FlowKit", gating, float(peer["gating"]), 5, not differing, f"{differing} memberships differ"
    )


def simulate(path: Path, events: int, colours: int) -> Path:
    random = np.random.default_rng(0)
    detectors = [f"FL{number}-H" for number in range(1, colours + 1)]
    spill = np.eye(colours) + 0.1 * np.eye(colours, k=1) + 0.02 * np.eye(colours, k=-1)
    signals = random.lognormal(3, 1.5, (events, colours)) @ spill + random.normal(0, 5, (events, colours))
    scatters = random.lognormal([4.2, 2.2], 0.4, (events, 2))
    keywords = {"$SPILLOVER": Spillover.checked(detectors, spill).to_keyword()}
    for number, name in enumerate(["FSC-H", "SSC-H", *detectors, "Time"], 1):
        keywords |= {f"$P{number}N": name, f"$P{number}R": "262144", f"$P{number}E": "0,0"}
    with path.open("wb") as file:
        write_fcs(file, np.column_stack([scatters, signals, np.linspace(0, 180, events)]).astype(np.float32), keywords)
    return path
