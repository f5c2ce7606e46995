"""The two files that an export can be: AnnData, or a zip of FCS files. Each writer gives the number of its events."""

import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from django.utils.text import slugify

from apps.analyses.content import SnapshotContent
from apps.cohorts.models import AnnotationKind
from apps.flow.downloads import deidentified
from apps.flow.snapshots import FlowEvents, files_of
from apps.populations.exporting.files import LabelledFile
from apps.populations.exporting.labelling import NO_POPULATION, Labeller
from cytocore.flow.acquisition import Acquisition
from cytocore.flow.detectors import Amplifier, Detector
from cytocore.flow.fcs_writer import write_deidentified
from cytocore.panels.panel import Layout
from cytocore.populations.anndata_files import AnnDataWriter, column_names
from cytocore.tables.writing import to_csv


@dataclass(frozen=True)
class Export:
    frozen: SnapshotContent
    flow: FlowEvents
    tubes: Sequence[str]
    labeller: Labeller


def write_anndata(path: Path, export: Export, files: Iterable[LabelledFile]) -> int:
    flow, found = export.flow, export.labeller.tubes
    channels = {each.label: each for name in export.tubes for each in flow.tubes[name].features}
    var = pd.DataFrame({"marker": [each.marker for each in channels.values()]}, index=list(channels))
    gates = list(dict.fromkeys(gate.name for name in export.tubes for gate in flow.gates_of(flow.tubes[name])))
    populations: list[str] = []
    offsets = {}  # where each tube's populations start among those of all tubes
    for tube, own in found.items():
        offsets[tube] = len(populations)
        populations += [f"{tube}: {name}" if len(found) > 1 else name for name in own.names]

    samples = _sample_table(export)
    types = [pd.CategoricalDtype(export.tubes), pd.CategoricalDtype(populations), *samples.dtypes, *[bool] * len(gates)]
    names = column_names(["tube", "population", *samples, *gates], list(channels))
    obs = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in zip(names, types, strict=True)})
    codes = [column.cat.codes if column.dtype == "category" else column for _, column in samples.items()]
    uns = {"recipe": "; ".join(flow.recipe.describe()), "populations": export.labeller.title}

    with AnnDataWriter(path, obs, var, uns, has_map=bool(found)) as writer:
        for file in files:
            values = np.full((file.values.shape[1], len(var)), np.nan, dtype=np.float32)
            values[:, var.index.get_indexer(file.channels)] = file.values.T
            in_tube = file.populations[file.kept]
            columns = [
                export.tubes.index(file.tube),
                np.where(in_tube == NO_POPULATION, NO_POPULATION, in_tube.astype(int) + offsets.get(file.tube, 0)),
                *(column[file.member.sample_id] for column in codes),
                *(file.gates.get(gate, False) for gate in gates),
            ]
            writer.append(values, dict(zip(names, columns, strict=True)), file.places[file.kept])
        return writer.cells


def _sample_table(export: Export) -> pd.DataFrame:
    """By the sample's id: its codes and annotations, as numbers or categories."""
    members = export.flow.members
    ids = pd.Index([member.sample_id for member in members])
    columns = [
        pd.Series([member.sample for member in members], ids, "category", "sample"),
        pd.Series([member.patient for member in members], ids, "category", "patient"),
        pd.Series(ids, ids, name="sample_id"),
    ]
    for name, kind in export.frozen.annotations.items():
        texts = pd.Series([member.annotations.get(name) for member in members], ids, object, name)
        if not texts.count():
            continue
        numbers = pd.to_numeric(texts, errors="coerce").astype(float)
        # One bound, such as >89, makes the whole column a category.
        all_are_numbers = kind == AnnotationKind.NUMBER and numbers.count() == texts.count()
        columns.append(numbers if all_are_numbers else texts.astype("category"))
    return pd.concat(columns, axis=1)


def write_fcs_files(path: Path, export: Export, files: Iterable[LabelledFile]) -> int:
    annotations = list(export.frozen.annotations)
    sheet = []
    events = 0
    uses = Counter[str]()
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            member = file.member
            stem = slugify(f"{member.sample}_{file.tube}")[:100]
            uses[stem] += 1
            name = f"{stem}.fcs" if uses[stem] == 1 else f"{stem}.{uses[stem]}.fcs"
            with archive.open(name, "w", force_zip64=True) as content:
                write_deidentified(_with_labels(file, export), content)
            sheet.append([name, member.patient, member.sample, file.tube, *map(member.annotations.get, annotations)])
            events += len(file.kept)
        archive.writestr("sheet.csv", to_csv(["file", "patient", "sample", "tube", *annotations], sheet))
        # Not a table, which an import of this zip would take for a sheet of samples.
        legend = {tube: dict(enumerate(own.names, 1)) for tube, own in export.labeller.tubes.items()}
        archive.writestr("populations.json", json.dumps(legend, indent=2, ensure_ascii=False))
    return events


def _with_labels(file: LabelledFile, export: Export) -> Acquisition:
    """The stored events, with a further channel for the population's number and one for each gate."""
    acquisition = deidentified(file.acquisition, _layout(file, export.flow))
    metadata, stored = acquisition.metadata, acquisition.values
    added = np.zeros((len(stored), 1 + len(file.gates)), dtype=np.promote_types(stored.dtype, np.uint16))
    added[:, 0] = file.populations + 1
    for column, inside in enumerate(file.gates.values(), 1):
        added[file.kept, column] = inside
    # A comma would break the list of channels in a spillover matrix.
    detectors = [
        Detector("population", amplifier=Amplifier(range=512)),
        *(Detector(f"gate {name}".replace(",", " "), name, Amplifier(range=2)) for name in file.gates),
    ]
    keywords = dict(metadata.keywords)
    for number, detector in enumerate(detectors, len(metadata.detectors) + 1):
        keywords |= {f"$P{number}S": detector.stain, f"$P{number}TYPE": "Classification"}
    metadata = replace(metadata, detectors=(*metadata.detectors, *detectors), keywords=keywords)
    return replace(acquisition, metadata=metadata, values=np.hstack([stored, added]))


def _layout(file: LabelledFile, flow: FlowEvents) -> Layout:
    stain = next(each.stain for each in files_of(file.member) if each.sha256 == file.replicate.sha256)
    return flow.shared.stains[stain].channels
