"""The mapped cells of a `find_populations` job, and its samples' counts in each fine cluster."""

import io
from dataclasses import dataclass

import numpy as np

from apps.jobs.artifacts import artifact_paths, save_artifact
from apps.jobs.models import Job
from cytocore.arrays import IntArray
from cytocore.errors import InputError
from cytocore.populations.cells import MappedCells
from cytocore.populations.sets import TubePopulations

# A withdrawal deletes each file that holds the patient, and the map lives on in the others.
FILES_OF_A_TUBE = 16


@dataclass(frozen=True)
class TubeMap:
    cells: MappedCells
    sample_ids: IntArray
    counts: IntArray  # samples × clusters, of all events


def save_map(job: Job, tube: str, mapped: TubeMap) -> None:
    cells = mapped.cells
    sample_count = len(mapped.sample_ids)
    rows_of_files = np.array_split(np.arange(sample_count), min(FILES_OF_A_TUBE, sample_count))
    for number, rows in enumerate(rows_of_files):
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
    files = []
    for _, path in sorted(artifact_paths(job, f"{tube}:").items()):
        with np.load(path) as file:
            files.append(dict(file))
    if not any(file["clusters"].size for file in files):
        raise InputError("The map was erased when its patients withdrew. Find the populations again.")
    arrays = {name: np.hstack([file[name] for file in files]) for name in files[0]}
    cells = MappedCells(arrays["values"], arrays["places"], arrays["clusters"], arrays["samples"])
    return TubeMap(cells, arrays["sample_ids"], arrays["counts"].T)


def population_counts(mapped: TubeMap, tube: TubePopulations) -> IntArray:
    """Samples × populations."""
    return np.column_stack([mapped.counts[:, population.clusters].sum(axis=1) for population in tube.populations])
