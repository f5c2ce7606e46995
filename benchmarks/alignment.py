"""Aligning a cohort beside cycombinepy and cytonormpy, and how well cells' labels then carry between its batches."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.harness.peers import BATCH_PACKAGES, run_python
from benchmarks.harness.timing import Comparison, one_core, timed
from cytocore import Aligner, read_fcs

NEIGHBOURS = 15
MOST_CELLS = 30_000  # of each batch, whose labels are compared
PEERS = """
import anndata, cycombinepy, cytonormpy, pandas
def cohort():
    cells = pandas.DataFrame({"batch": batches, "file_name": samples.astype(str), "reference": "other"})
    cells.index = cells.index.astype(str)
    channels = pandas.DataFrame(index=[f"CD{number}" for number in range(values.shape[1])])
    return anndata.AnnData(values.copy(), cells, channels, layers={"compensated": values.copy()})
def combine():
    data = cohort()
    cycombinepy.batch_correct(data, markers=list(data.var_names))
    return data.layers["cycombine_corrected"]
def normalise():
    data, model = cohort(), cytonormpy.CytoNorm()
    model.add_clusterer(cytonormpy.FlowSOM(n_clusters=10))
    model.run_anndata_setup(data, channels=list(data.var_names))
    model.run_clustering(test_cluster_cv=False)
    model.calculate_quantiles()
    model.calculate_splines()
    model.normalize_data(n_jobs=1)
    return data.layers["cyto_normalized"]
(combining, combined), (normalising, normalised) = timed(combine, 2), timed(normalise, 2)
answer(seconds=[combining, normalising], corrected=[combined, normalised])
"""


@dataclass
class Cohort:
    name: str
    samples: list[np.ndarray]  # events × channels
    labels: np.ndarray  # of all cells
    batches: np.ndarray  # of each sample: 0 for the reference, 1 for the other

    def by_cell(self, of_samples: np.ndarray) -> np.ndarray:
        return np.repeat(of_samples, [len(each) for each in self.samples])

    def transfer(self, values: np.ndarray) -> float:
        """The macro F1 of labels carried from the reference batch to the other, by nearest neighbours."""
        cells = [np.flatnonzero(self.by_cell(self.batches) == batch) for batch in (0, 1)]
        known, new = (rows[:: -(-len(rows) // MOST_CELLS)] for rows in cells)
        model = KNeighborsClassifier(NEIGHBOURS, algorithm="brute").fit(values[known], self.labels[known])
        return f1_score(self.labels[new], model.predict(values[new]), average="macro")


def run(quick: bool) -> Iterator[Comparison]:
    cohorts = [simulated(4, 3000)] if quick else [simulated(20, 50_000)]
    if (folder := os.environ.get("CYTOPLATFORM_REFERENCE_DATA")) and not quick:
        cohorts.append(labelled(Path(folder, "batches/marrow"), "Batch"))
    with one_core():
        yield from map(compare, cohorts)


def compare(cohort: Cohort) -> Comparison:
    def align() -> np.ndarray:
        aligner = Aligner().fit([each for each, batch in zip(cohort.samples, cohort.batches, strict=True) if not batch])
        return np.vstack([aligner.transform(each) for each in cohort.samples])

    values, numbers = np.vstack(cohort.samples), np.arange(len(cohort.samples))
    seconds, aligned = timed(align, 2)
    cells = {"batches": cohort.by_cell(cohort.batches), "samples": cohort.by_cell(numbers)}
    peer = run_python(PEERS, BATCH_PACKAGES, values=values, **cells)
    before, ours, combined, normalised = map(cohort.transfer, [values, aligned, *peer["corrected"]])
    return Comparison(
        f"Align {cohort.name}: {len(numbers)} samples, {len(values):,} × {values.shape[1]}",
        ["cycombinepy", "cytonormpy"][peer["seconds"].argmin()] + ", the faster peer",
        seconds,
        float(peer["seconds"].min()),
        5,
        ours >= combined - 0.005,
        f"cells' labels carry over with an F1 of {ours:.3f}; {before:.3f} unaligned, {combined:.3f} after "
        f"cycombinepy, {normalised:.3f} after cytonormpy",
    )


def labelled(folder: Path, batch: str) -> Cohort:
    sheet = pd.read_csv(folder / "samples.csv")
    samples = [read_fcs(folder / name).values.astype(np.float32) for name in sheet.file]
    labels = [pd.read_csv(folder / name.replace(".fcs", ".labels.csv.gz")).label for name in sheet.file]
    return Cohort(f"`{folder.name}`", samples, np.concatenate(labels), pd.factorize(sheet[batch])[0])


def simulated(count: int, events: int, channels: int = 20, types: int = 12) -> Cohort:
    random = np.random.default_rng(0)
    centres = random.choice([0.3, 1.5, 3.0], (types, channels), p=[0.6, 0.2, 0.2])
    stretches, shifts = random.uniform(0.7, 1.4, channels), random.normal(0, 0.5, channels)
    labels = [random.choice(types, events, p=random.dirichlet(np.full(types, 2))) for _ in range(count)]
    samples = [centres[own] + random.normal(0, 0.8, (events, channels)) for own in labels]
    batches = np.arange(count) % 2
    samples = [each * stretches + shifts if batch else each for each, batch in zip(samples, batches, strict=True)]
    return Cohort("a simulated cohort", [each.astype(np.float32) for each in samples], np.concatenate(labels), batches)
