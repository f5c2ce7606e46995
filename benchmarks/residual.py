"""Residual disease by dilution: each leukaemia of `aml-raw` into each of its normal marrows, held out in turn.

Half of a leukaemia's events are its diagnostic sample. The other half gives each dilution events of its own, and
the rest of it is the undiluted sample.
"""

import csv
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness.timing import Comparison
from cytocore.flow.files import read_events
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.presets import PRESETS
from cytocore.measurements import MemoryTube
from cytocore.residual.measuring import NormalMarrows

FOR_DILUTIONS = 3_500  # events of each leukaemia
DISTINCT = ("5", "9")  # patient 7's leukaemia is a third of the sample, and lies close to normal cells


def run(quick: bool) -> Iterator[Comparison]:
    if not (data := os.environ.get("CYTOPLATFORM_REFERENCE_DATA")):
        return
    leukaemias, normals = read_tubes(Path(data, "aml-raw"))
    held_out = normals[:2] if quick else normals
    misses = dilute(leukaemias, normals, held_out)
    tries = len(held_out) * len(leukaemias)
    rows = [
        ("Dilutions to 1% that read more than 1.5 times off", misses["1%"], tries, 0.1),
        ("Dilutions to 0.1% of patients 5 and 9 that are missed", misses["0.1%"], 2 * len(held_out), 0.2),
        ("Normal marrows alone that are called detected", misses["alone"], tries, 1 / 30),
    ]
    for work, count, total, allowed in rows:
        most = round(allowed * total)
        yield Comparison(work, "the most allowed", count, most, 1, count <= most, f"{count} of {total}", unit="")


def read_tubes(folder: Path) -> tuple[dict[str, np.ndarray], list[MemoryTube]]:
    leukaemias, normals = {}, []
    with (folder / "files.csv").open() as sheet:
        for row in (row for row in csv.DictReader(sheet) if row["TubeNumber"] == "4"):
            events = preprocess(read_events(folder / f"fcs/{int(row['FCSFileName']):04}.FCS"), PRESETS["dream6"])
            if row["Label"] == "aml":
                leukaemias[row["SampleNumber"]] = events
            else:
                normals.append(MemoryTube(events))
    return leukaemias, normals


def dilute(leukaemias: dict[str, np.ndarray], normals: list[MemoryTube], held_out: list[MemoryTube]) -> Counter[str]:
    random = np.random.default_rng(0)
    halves = {name: np.array_split(random.permutation(each, axis=1), 2, axis=1) for name, each in leukaemias.items()}
    misses: Counter[str] = Counter()
    used = 0
    for normal in held_out:
        marrows = NormalMarrows([{"T4": tube} for tube in normals if tube is not normal])
        hundredth, thousandth = (round(normal.events().shape[1] / parts) for parts in (99, 999))
        for name, (diagnosis, rest) in halves.items():
            clones = marrows.learn_clones({"T4": MemoryTube(diagnosis)})
            first, second = np.split(rest[:, used : used + hundredth + thousandth], [hundredth], axis=1)
            diluted = [np.hstack([normal.events(), added]) for added in (first, second)]
            samples = [rest[:, FOR_DILUTIONS:], *diluted, normal.events()]
            whole, high, low, alone = (marrows.measure({"T4": MemoryTube(each)}, clones).result for each in samples)
            misses["1%"] += not (high.percent and whole.percent and 2 / 3 <= 100 * high.percent / whole.percent <= 1.5)
            misses["0.1%"] += name in DISTINCT and low.status != "detected"
            misses["alone"] += alone.status == "detected"
        used += hundredth + thousandth
    return misses
