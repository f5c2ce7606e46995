"""The mapped cells of a `find_populations` job, and its samples' counts in each fine cluster."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from apps.jobs.artifacts import artifact_paths, save_artifact
from apps.jobs.models import Job
from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.populations.cells import MappedCells

# A withdrawal deletes each file that holds the patient, and the map lives on in the others.
FILES_OF_A_TUBE = 16


@dataclass(frozen=True)
class TubeMap:
    cells: MappedCells
    sample_ids: IntArray
    counts: IntArray  # samples × clusters, of all events


def save_map(job: Job, tube: str, mapped: TubeMap) -> None:
    cells = mapped.cells
    batches = np.array_split(np.arange(len(mapped.sample_ids)), min(FILES_OF_A_TUBE, len(mapped.sample_ids)))
    for number, rows in enumerate(batches):
        own = np.isin(cells.samples, mapped.sample_ids[rows])
        content = io.BytesIO()
        np.savez(
            content,
            values=cells.values[:, own],
            places=cells.places[:, own],
            clusters=cells.clusters[own],
            samples=cells.samples[own],
            sample_ids=mapped.sample_ids[rows],
            counts=mapped.counts[rows].T,
        )
        save_artifact(job, f"{tube}:{number:02}.npz", content.getvalue(), mapped.sample_ids[rows].tolist())


def read_map(job: Job, tube: str) -> TubeMap:
    batches = []
    for _, path in sorted(artifact_paths(job, f"{tube}:").items()):
        with np.load(path) as batch:
            batches.append(dict(batch))
    if not any(batch["clusters"].size for batch in batches):
        raise InputError("The map was erased when its patients withdrew. Find the populations again.")
    arrays = {name: np.hstack([batch[name] for batch in batches]) for name in batches[0]}
    cells = MappedCells(arrays["values"], arrays["places"], arrays["clusters"], arrays["samples"])
    return TubeMap(cells, arrays["sample_ids"], arrays["counts"].T)


def population_counts(mapped: TubeMap, groups: Sequence[Sequence[int]]) -> IntArray:
    """Samples × populations."""
    return np.column_stack([mapped.counts[:, clusters].sum(axis=1) for clusters in groups])
