"""How a cohort differs from a snapshot, found by freezing only a few of its samples again.

Those are the samples that were edited, and a few representatives. Frozen alone, the representatives give the same
shared parts (panel, recipe, stains, tables) as the whole cohort, so the entries can be compared as they stand.
"""

from collections.abc import Callable, Iterator, Mapping, Set

import msgspec
from msgspec import Struct

from apps.analyses.content import PARTS, SnapshotContent, StoredContent, StoredSample
from apps.analyses.datasets import MatrixDataSet
from apps.cohorts.models import AnnotationKind
from apps.core.encoding import encode
from apps.files import cache
from cytocore.names import fold


class SampleChange(Struct, omit_defaults=True):
    """With nothing set, it is something else: an id, an adjusted gate, or the tube that a file is read as."""

    has_left: bool = False
    measurements: bool = False
    annotations: set[str] = set()  # their folded names


class Differences(Struct, omit_defaults=True):
    shared: bool = False  # the panel, the recipe, or anything else that is not one sample's
    samples: dict[int, SampleChange] = {}
    # An entry points into the shared parts. While those differ, only its values and hashes can be compared.
    undecided: set[int] = set()

    def updated(self, found: "Differences", compared: Set[int]) -> "Differences":
        samples = {sample: change for sample, change in self.samples.items() if sample not in compared}
        undecided = self.undecided | found.undecided if found.shared else set()
        return Differences(found.shared, samples | found.samples, undecided)


class IndexedSnapshot(Struct):
    """A snapshot's content in the host's cache, of which a few samples can be read without decoding the rest."""

    head: bytes  # the JSON of the content without its samples
    entries: dict[int, memoryview]  # each sample's JSON
    representatives: set[int]

    @staticmethod
    def of(project_id: int, name: str, load: Callable[[], SnapshotContent]) -> "IndexedSnapshot":
        def index() -> bytes:
            content = load().content
            entries = {entry["sample_id"]: memoryview(encode(entry)) for entry in content["samples"]}
            indexed = IndexedSnapshot(encode(content | {"samples": []}), entries, _representatives(content))
            return msgspec.msgpack.encode(indexed)

        packed = cache.cached_bytes(cache.folder(project_id) / "snapshots" / name, index)
        return msgspec.msgpack.decode(packed, type=IndexedSnapshot)

    def excerpt(self, project_id: int, sample_ids: Set[int]) -> SnapshotContent:
        content = msgspec.json.decode(self.head)
        content["samples"] = [msgspec.json.decode(self.entries[sample]) for sample in sorted(sample_ids)]
        return SnapshotContent(project_id, content)


def compare(then: SnapshotContent, now: SnapshotContent, kinds_now: Mapping[str, str]) -> Differences:
    """Of the samples in `then`."""
    now = SnapshotContent(now.project_id, msgspec.json.decode(encode(now.content)))  # as it would be stored
    shared = _describing(then.parts) != _describing(now.parts) or kinds_differ(then.annotations, kinds_now)
    categories = {fold(name) for name, kind in then.annotations.items() if kind == AnnotationKind.CATEGORY}
    # A matrix is one file for all its samples, and is written anew when any of them is withdrawn.
    datasets = {each.name for each in then.datasets if not each.derived and not isinstance(each, MatrixDataSet)}
    hashes_then, hashes_now = _hashes(then, datasets), _hashes(now, datasets)
    entries_now = {entry["sample_id"]: entry for entry in now.content["samples"]}

    found = Differences(shared)
    for before in then.content["samples"]:
        sample = before["sample_id"]
        if sample not in entries_now:
            found.samples[sample] = SampleChange(has_left=True)
            continue
        after = entries_now[sample]
        annotations = {name for name, _ in _values(before, categories) ^ _values(after, categories)}
        measurements = hashes_then[sample] != hashes_now[sample]
        if annotations or measurements:
            found.samples[sample] = SampleChange(measurements=measurements, annotations=annotations)
        elif shared:
            found.undecided.add(sample)
        elif _without_values(before) != _without_values(after):
            found.samples[sample] = SampleChange()
    return found


def kinds_differ(then: Mapping[str, str], now: Mapping[str, str]) -> bool:
    """Of the annotations that both have."""
    kinds = {fold(name): kind for name, kind in then.items()}
    return any(kinds.get(fold(name), kind) != kind for name, kind in now.items())


def _representatives(content: StoredContent) -> set[int]:
    """The first sample, and one for each shared thing that entries point to."""
    shared = [name for name, part in _describing(content["parts"]).items() if part is not None]
    first: dict[tuple[str, object], tuple[list[object], int]] = {}
    for entry in content["samples"]:
        for part in shared:
            for target, rank in _pointers(entry["data"].get(part)):
                if (part, target) not in first or rank < first[part, target][0]:
                    first[part, target] = (rank, entry["sample_id"])
    return {sample for _, sample in first.values()} | {entry["sample_id"] for entry in content["samples"][:1]}


def _pointers(data: object) -> Iterator[tuple[object, list[object]]]:
    """An entry points by its keys, as to tables, or by the first item of each row, as a file does to its stain.

    Stains are numbered in the order of their lowest rows, so those rows represent them.
    """
    if isinstance(data, dict):
        yield from ((key, []) for key in data)
    elif isinstance(data, list | tuple):
        yield from ((row[0], row) for row in data)


def _values(entry: StoredSample, categories: Set[str]) -> set[tuple[str, str]]:
    """Another spelling is the same class. Which one a snapshot takes depends on the cohort's other samples."""
    values = ((fold(name), value) for name, value in entry["annotations"].items())
    return {(name, fold(value) if name in categories else value) for name, value in values}


def _without_values(entry: StoredSample) -> StoredSample:
    return entry | {"annotations": {}, "data": _describing(entry["data"])}


def _hashes(frozen: SnapshotContent, datasets: Set[str]) -> dict[int, set[tuple[str, str]]]:
    hashes: dict[int, set[tuple[str, str]]] = {member.sample_id: set() for member in frozen.members}
    for dataset in frozen.datasets:
        if dataset.name in datasets:
            for member in dataset.members:
                hashes[member.sample_id].update((dataset.name, each) for each in dataset.hashes(member))
    return hashes


def _describing(by_part: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in by_part.items() if PARTS[name].describes_samples}
