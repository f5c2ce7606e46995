"""Freezing a cohort, and telling whether it has changed since."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Set

import msgspec
from django.apps import apps
from django.db import transaction
from django.db.models import QuerySet

from apps.analyses.content import PARTS, SnapshotContent, StoredSample
from apps.analyses.datasets import DataKind
from apps.analyses.differences import Differences, IndexedSnapshot, compare, kinds_differ
from apps.analyses.models import Snapshot, SnapshotComparison
from apps.audit import services as trail
from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Sample
from apps.cohorts.summaries import cohort_sizes, cohort_summary, remembered
from apps.jobs.reports.blocks import Table
from cytocore.names import fold

FORMAT = 1
FREEZING_ATTEMPTS = 3
OUTLINE_SAMPLES = 25  # from each end


def freeze(cohort: Cohort, sample_ids: Collection[int] | None = None) -> SnapshotContent:
    """All of the cohort, or only these samples of it."""
    chosen = cohort.samples.all() if sample_ids is None else cohort.samples.filter(pk__in=sample_ids)
    kinds, of_patients, of_samples = _annotations(chosen)
    parts = {name: PARTS[name].freeze(cohort, chosen) for name in sorted(PARTS)}
    rows = chosen.order_by("pk").values_list("pk", "code", "patient", "patient__code", "patient__assumed")
    samples: list[StoredSample] = [
        {
            "sample_id": sample,
            "sample": sample_code,
            "patient_id": patient,
            "patient": patient_code,
            "assumed_patient": assumed,
            "annotations": of_patients[patient] | of_samples[sample],
            "data": {name: own[sample] for name, (_, own) in parts.items() if sample in own},
        }
        for sample, sample_code, patient, patient_code, assumed in rows
    ]
    shared = {}
    for name, (common, own) in parts.items():
        has_content = own if PARTS[name].describes_samples else common
        if has_content:
            shared[name] = common
    return SnapshotContent(
        cohort.project_id, {"format": FORMAT, "annotations": kinds, "parts": shared, "samples": samples}
    )


def outline(cohort: Cohort) -> SnapshotContent:
    """Enough of the cohort for a form: its first and last samples, if they show all its data sets and annotations."""
    ids = Cohort.samples.through.objects.filter(cohort=cohort).values_list("sample", flat=True)
    ends = freeze(cohort, {*ids.order_by("sample_id")[:OUTLINE_SAMPLES], *ids.order_by("-sample_id")[:OUTLINE_SAMPLES]})
    has_datasets = dataset_kinds(cohort).keys() <= {dataset.name for dataset in ends.datasets}
    has_annotations = len(ends.annotations) >= len(cohort_summary(cohort).annotations)
    return ends if has_datasets and has_annotations else freeze(cohort)


def dataset_kinds(cohort: Cohort) -> dict[str, DataKind]:
    """The cohort's data sets by name, found without freezing it."""

    def find() -> dict[str, DataKind]:
        return {name: kind for part in PARTS.values() for name, kind in part.kinds(cohort).items()}

    return remembered(cohort.project_id, f"datasets:{cohort.pk}", find)


def snapshot_table(snapshot: Snapshot) -> Table:
    frozen = snapshot.frozen
    names = list(frozen.annotations)
    rows = [[each.sample, each.patient, *map(each.annotations.get, names)] for each in frozen.members]
    return Table(f"snapshot-{snapshot.digest[:12]}", "Samples", ["sample", "patient", *names], rows, wide=True)


def cohort_changed(snapshot: Snapshot) -> bool:
    return bool(changed_snapshots([snapshot]))


def changed_snapshots(snapshots: Iterable[Snapshot]) -> list[Snapshot]:
    """Those that differ from what freezing would give now."""
    snapshots = list(snapshots)
    comparer, sizes_in = _Comparer(snapshots), functools.cache(cohort_sizes)

    def has_changed(snapshot: Snapshot) -> bool:
        if snapshot.withdrawn:
            return True
        # `Differences` are of the snapshot's own samples, so it is the size that tells of new ones.
        if not snapshot.is_partial and snapshot.size != sizes_in(snapshot.project_id).get(snapshot.cohort_id, 0):
            return True
        return comparer.differences(snapshot) != Differences()

    return [snapshot for snapshot in snapshots if has_changed(snapshot)]


def differences_from(snapshot: Snapshot) -> Differences:
    return _Comparer([snapshot]).differences(snapshot)


def freeze_and_note(cohort: Cohort) -> SnapshotContent:
    """Notes where the trail stood, so that a later comparison need only look at what was edited since."""
    for _ in range(FREEZING_ATTEMPTS):
        position, latest = trail.settled_position(), _latest_input(cohort.project_id)
        frozen = freeze(cohort)
        if latest == _latest_input(cohort.project_id):  # else an edit was committed between two of its queries
            break

    def note() -> None:
        IndexedSnapshot.of(cohort.project_id, frozen.digest, lambda: frozen)
        _store_comparison(cohort, frozen.digest, position, Differences())

    transaction.on_commit(note, robust=True)  # so that no other request waits for the comparison's row
    return frozen


class _Comparer:
    """Brings stored comparisons up to date. Snapshots that were edited alike share their queries."""

    def __init__(self, snapshots: Collection[Snapshot]) -> None:
        stored = SnapshotComparison.objects.filter(
            cohort__in={each.cohort_id for each in snapshots}, digest__in={each.digest for each in snapshots}
        )
        self.stored = {(each.cohort_id, each.digest): each for each in stored}
        self.updated: dict[tuple[int, str], Differences] = {}
        self.latest_input = functools.cache(_latest_input)
        self.edited_since = functools.cache(_edited_since)
        self.freeze = functools.cache(freeze)
        self.position = functools.cache(trail.settled_position)

    def differences(self, snapshot: Snapshot) -> Differences:
        key = (snapshot.cohort_id, snapshot.digest)
        stored = self.stored.get(key)
        if stored and stored.trail_position >= self.latest_input(snapshot.project_id):
            return msgspec.convert(stored.differences, Differences, str_keys=True)
        if key not in self.updated:
            position = self.position()  # before anything is read
            self.updated[key] = self._update(snapshot, stored)
            _store_comparison(snapshot.cohort, snapshot.digest, position, self.updated[key])
        return self.updated[key]

    def _update(self, snapshot: Snapshot, stored: SnapshotComparison | None) -> Differences:
        name = f"{snapshot.digest}-without-{snapshot.withdrawn}" if snapshot.withdrawn else snapshot.digest
        indexed = IndexedSnapshot.of(snapshot.project_id, name, lambda: snapshot.frozen)
        edited = self.edited_since(snapshot.project_id, stored.trail_position) if stored else None
        if stored is None or edited is None:
            return self._compare(snapshot, indexed, indexed.entries.keys())

        known = msgspec.convert(stored.differences, Differences, str_keys=True)
        concerns_it = edited.other_rows or indexed.entries.keys() & edited.samples
        if not concerns_it and not known.shared:  # other samples may have decided the cohort's panel or recipe
            return known
        found = self._compare(snapshot, indexed, edited.samples)
        if known.undecided and not found.shared:
            found = self._compare(snapshot, indexed, edited.samples | known.undecided)
        return known.updated(found, compared=edited.samples | indexed.representatives)

    def _compare(self, snapshot: Snapshot, indexed: IndexedSnapshot, sample_ids: Set[int]) -> Differences:
        chosen = frozenset((indexed.entries.keys() & sample_ids) | indexed.representatives)
        then, now = indexed.excerpt(snapshot.project_id, chosen), self.freeze(snapshot.cohort, chosen)
        kinds = now.annotations
        if kinds_differ(then.annotations, kinds):  # as they may in a few samples, where the cohort joins studies
            kinds = _annotations(snapshot.cohort.samples.filter(pk__in=indexed.entries))[0]
        return compare(then, now, kinds)


def _store_comparison(cohort: Cohort, digest: str, position: int, differences: Differences) -> None:
    """Of two at once either may win, since each is true of its own position."""
    row = SnapshotComparison(
        project_id=cohort.project_id, cohort=cohort, digest=digest, trail_position=position, differences=differences
    )
    SnapshotComparison.objects.bulk_create(
        [row],
        update_conflicts=True,
        unique_fields=["cohort", "digest"],
        update_fields=["trail_position", "differences"],
    )


def _edited_since(project_id: int, position: int) -> trail.Edited | None:
    """A patient's edit counts for each of their samples. None if the trail cannot tell."""
    edited = trail.edited_since(project_id, position, ignoring=_never_frozen())
    if edited:
        edited.samples.update(Sample.objects.filter(patient__in=edited.patients).values_list("pk", flat=True))
    return edited


def _latest_input(project_id: int) -> int:
    """The project's latest change that could alter a snapshot."""
    return trail.latest_change(project_id, ignoring=_never_frozen())


def _never_frozen() -> list[str]:
    outcomes = [model._meta.label_lower for model in apps.get_models() if getattr(model, "is_outcome", False)]
    return [*outcomes, "files.storedfile", "imports.import"]  # a stored file's hash never changes


def _annotations(
    samples: QuerySet[Sample],
) -> tuple[dict[str, str], dict[int, dict[str, str]], dict[int, dict[str, str]]]:
    kinds: dict[str, str] = {}
    owners: dict[str, dict[int, dict[str, str]]] = {"patient": defaultdict(dict), "sample": defaultdict(dict)}
    spellings: dict[tuple[str, str], str] = {}  # a cohort may join studies that spell one class differently

    @functools.cache
    def spelled(scope: str, text: str) -> str:
        return spellings.setdefault((scope, fold(text)), text)

    for owner, ids in (("patient", samples.values("patient")), ("sample", samples.values("pk"))):
        rows = Annotation.objects.filter(**{f"{owner}__in": ids}).order_by("name", "pk")
        for owner_id, name, kind, value in rows.values_list(owner, "name", "kind", "value"):
            name = spelled("", name)
            value = spelled(name, value) if kind == AnnotationKind.CATEGORY else value
            owners[owner][owner_id][name] = value
            kinds[name] = kind if kinds.get(name, kind) == kind else AnnotationKind.CATEGORY.value
    return kinds, owners["patient"], owners["sample"]
