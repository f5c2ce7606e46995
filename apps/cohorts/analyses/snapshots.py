"""Freezing a cohort, and reading what was frozen."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.core.cache import cache

from apps.audit.services import latest_change
from apps.cohorts.analyses.sources import PARTS, Member, Source, SourceKind
from apps.cohorts.models import Annotation, AnnotationKind, Cohort, Snapshot
from apps.projects.documents import encode
from cytocore.errors import InputError
from cytocore.tables.values import fold

FORMAT = 1
MAX_CLASSES = 20
SOURCE_NAMES = {"events": "flow-cytometry files", "features": "feature table", "expression": "expression matrix"}


@dataclass
class Frozen:
    project_id: int
    content: dict[str, Any]

    @cached_property
    def members(self) -> list[Member]:
        return [Member(**sample) for sample in self.content["samples"]]

    @property
    def parts(self) -> dict[str, Any]:
        return self.content["parts"]

    @property
    def annotations(self) -> dict[str, str]:
        """The kind of each, by name."""
        return self.content["annotations"]

    @cached_property
    def categorical(self) -> list[str]:
        """The annotations that can group samples: categories, and numbers that code a few classes."""
        return [
            name
            for name, kind in self.annotations.items()
            if kind == AnnotationKind.CATEGORY
            or len({member.annotations.get(name) for member in self.members} - {None}) <= MAX_CLASSES
        ]

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(encode(self.content)).hexdigest()

    @cached_property
    def sources(self) -> list[Source]:
        return [source for name in self.parts for source in PARTS[name].sources(self)]

    def annotation(self, name: str, *, field: str | None = None) -> str:
        """The annotation's name as the cohort spells it."""
        return _pick(name, list(self.annotations), "annotation", field)

    def source(self, dataset: str | None, kinds: Collection[SourceKind]) -> Source:
        suitable = {source.name: source for source in self.sources if source.kind in kinds}
        if not suitable:
            wanted = " or ".join(SOURCE_NAMES[kind] for kind in kinds)
            raise InputError(f"This cohort has no {wanted}. Import its data first.")
        if dataset:
            return suitable[_pick(dataset, list(suitable), "data set", "dataset")]
        if len([source for source in suitable.values() if not source.derived]) > 1:
            raise InputError(f"This cohort has several data sets. Name one: {', '.join(suitable)}.", field="dataset")
        return min(suitable.values(), key=lambda source: source.derived)


def freeze(cohort: Cohort) -> Frozen:
    kinds, of_patients, of_samples = _annotations(cohort)
    parts = {name: PARTS[name].freeze(cohort) for name in sorted(PARTS)}
    rows = cohort.samples.order_by("pk").values_list("pk", "code", "patient", "patient__code", "patient__assumed")
    samples = [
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
    shared = {name: common for name, (common, own) in parts.items() if own}
    return Frozen(cohort.project_id, {"format": FORMAT, "annotations": kinds, "parts": shared, "samples": samples})


def cohort_changed(snapshot: Snapshot) -> bool:
    if snapshot.cohort.samples.count() != snapshot.size:  # a cohort that new patients join can far outgrow its jobs
        return True
    return snapshot.digest != (cache.get(_digest_key(snapshot.cohort)) or freeze_and_note(snapshot.cohort).digest)


def freeze_and_note(cohort: Cohort) -> Frozen:
    """Remembers the digest, so that `cohort_changed` need not freeze the cohort again until the project changes."""
    key, frozen = _digest_key(cohort), freeze(cohort)
    # A slow transaction can commit an earlier entry of the trail unnoticed, so the digest also expires.
    cache.set(key, frozen.digest, timeout=60)
    return frozen


def _digest_key(cohort: Cohort) -> str:
    return f"cohort-digest:{cohort.pk}:{latest_change(cohort.project_id)}"


def _annotations(cohort: Cohort) -> tuple[dict[str, str], dict[int, dict[str, str]], dict[int, dict[str, str]]]:
    kinds: dict[str, str] = {}
    owners: dict[str, dict[int, dict[str, str]]] = {"patient": defaultdict(dict), "sample": defaultdict(dict)}
    spellings: dict[tuple[str, str], str] = {}  # a cohort may join studies that spell one class differently
    spelled = functools.cache(lambda scope, text: spellings.setdefault((scope, fold(text)), text))
    for owner, ids in (("patient", cohort.samples.values("patient")), ("sample", cohort.samples.values("pk"))):
        rows = Annotation.objects.filter(**{f"{owner}__in": ids}).order_by("name", "pk")
        for owner_id, name, kind, value in rows.values_list(owner, "name", "kind", "value"):
            name = spelled("", name)
            value = spelled(name, value) if kind == AnnotationKind.CATEGORY else value
            owners[owner][owner_id][name] = value
            kinds[name] = kind if kinds.get(name, kind) == kind else AnnotationKind.CATEGORY.value
    return kinds, owners["patient"], owners["sample"]


def _pick(name: str, names: list[str], thing: str, field: str | None) -> str:
    alike = [name] if name in names else [each for each in names if each.casefold() == name.strip().casefold()]
    if len(alike) != 1:
        raise InputError(f'This cohort has no {thing} "{name}". It has: {", ".join(names) or "none"}.', field=field)
    return alike[0]
