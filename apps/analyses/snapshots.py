"""Freezing a cohort, and reading what was frozen."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable

from django.apps import apps
from django.core.cache import cache
from django.db.models import QuerySet

from apps.analyses.content import PARTS, SnapshotContent, StoredSample
from apps.analyses.datasets import DataKind
from apps.analyses.models import Snapshot
from apps.audit.services import latest_change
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
    """Those that differ from what freezing would give now. Each cohort is frozen once at most."""
    sizes_in, latest_input_of = functools.cache(cohort_sizes), functools.cache(_latest_input)

    @functools.cache
    def digest_of(cohort: Cohort) -> str:
        return cache.get(_digest_key(cohort, latest_input_of(cohort.project_id))) or freeze_and_note(cohort).digest

    def has_changed(snapshot: Snapshot) -> bool:
        if snapshot.is_partial:
            return snapshot.digest != freeze(snapshot.cohort, snapshot.sample_ids).digest
        # The size is far quicker to tell, and a cohort that new patients join can far outgrow its jobs.
        size = sizes_in(snapshot.project_id).get(snapshot.cohort_id, 0)
        return snapshot.size != size or snapshot.digest != digest_of(snapshot.cohort)

    return [snapshot for snapshot in snapshots if snapshot.withdrawn or has_changed(snapshot)]


def freeze_and_note(cohort: Cohort) -> SnapshotContent:
    """Remembers the digest, so that `cohort_changed` need not freeze the cohort again until the project changes."""
    for _ in range(FREEZING_ATTEMPTS):
        latest, frozen = _latest_input(cohort.project_id), freeze(cohort)
        if latest == _latest_input(cohort.project_id):  # else an edit was committed between two of its queries
            break
    # A slow transaction can commit an earlier entry of the trail unnoticed, so the digest also expires.
    cache.set(_digest_key(cohort, latest), frozen.digest, timeout=60)
    return frozen


def _digest_key(cohort: Cohort, latest_input: int) -> str:
    return f"cohort-digest:{cohort.pk}:{latest_input}"


def _latest_input(project_id: int) -> int:
    """The project's latest change that could alter a snapshot."""
    outcomes = [model._meta.label_lower for model in apps.get_models() if getattr(model, "is_outcome", False)]
    return latest_change(project_id, ignoring=outcomes)


def _annotations(
    samples: QuerySet[Sample],
) -> tuple[dict[str, str], dict[int, dict[str, str]], dict[int, dict[str, str]]]:
    kinds: dict[str, str] = {}
    owners: dict[str, dict[int, dict[str, str]]] = {"patient": defaultdict(dict), "sample": defaultdict(dict)}
    spellings: dict[tuple[str, str], str] = {}  # a cohort may join studies that spell one class differently
    spelled = functools.cache(lambda scope, text: spellings.setdefault((scope, fold(text)), text))
    for owner, ids in (("patient", samples.values("patient")), ("sample", samples.values("pk"))):
        rows = Annotation.objects.filter(**{f"{owner}__in": ids}).order_by("name", "pk")
        for owner_id, name, kind, value in rows.values_list(owner, "name", "kind", "value"):
            name = spelled("", name)
            value = spelled(name, value) if kind == AnnotationKind.CATEGORY else value
            owners[owner][owner_id][name] = value
            kinds[name] = kind if kinds.get(name, kind) == kind else AnnotationKind.CATEGORY.value
    return kinds, owners["patient"], owners["sample"]
