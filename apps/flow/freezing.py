"""The parts of a snapshot that hold a cohort's tubes, their adjusted gates and their quality flags."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
from django.db.models import QuerySet

from apps.analyses.content import SnapshotContent, SnapshotPart
from apps.analyses.datasets import DataKind, DataSet
from apps.cohorts.models import Cohort, Sample
from apps.flow import models
from apps.flow.batches.corrections import frozen_batches
from apps.flow.gating.sources import gate_sources
from apps.flow.panels import definitions_of, setup_of
from apps.flow.snapshots import ADJUSTED_PART, FLAGS_PART, PART, Definition, FlowEvents, FrozenFlow, Stain
from cytocore.panels.panel import as_resolved


class FlowPart(SnapshotPart):
    """A sample's entry lists its files, each as a `FrozenFile`."""

    name = PART

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[object, dict[int, object]]:
        tubes = models.Tube.objects.filter(sample__in=samples, exclusion="").order_by()
        # Replicates are pooled in the order of their hashes, whatever order they were imported in.
        rows = sorted(
            tubes.values_list("panel_tube", "layout", "file__sha256", "data_set", "sample", "instrument", "flags")
        )
        panel, recipe = setup_of(cohort) if rows else (None, None)
        if panel is None:
            return None, {}
        places: dict[tuple[int, int, str, bool], int] = {}
        files = defaultdict(list)
        for tube, layout, sha256, data_set, sample, instrument, flags in rows:
            few_events = any(flag["code"] == "few_events" for flag in flags)
            # Files that are alike in these share one `Stain`, numbered as they first appear.
            stain = places.setdefault((tube, layout, instrument, few_events), len(places))
            files[sample].append([stain, sha256, data_set])

        panel_of = dict(
            models.PanelTube.objects.filter(pk__in={tube for tube, *_ in places}).values_list("pk", "panel")
        )
        order = [panel.pk, *sorted(set(panel_of.values()) - {panel.pk})]
        panels = definitions_of(order)
        layouts = models.Layout.objects.in_bulk({layout for _, layout, *_ in places})
        stains = []
        for tube_id, layout, instrument, few_events in places:
            own = panels[panel_of[tube_id]][tube_id]
            channels = as_resolved(own, layouts[layout].definition)
            stains.append(Stain(order.index(panel_of[tube_id]), own.name, channels, instrument, few_events))
        listed = [tuple(panels[pk].values()) for pk in order]
        instruments = tuple(sorted({each.instrument for each in stains} - {""}))
        definition = Definition(
            panel.name, listed[0], recipe.content if recipe else None, str(recipe or ""), instruments
        )
        states = models.Channel.objects.filter(panel_tube__panel=panel, is_state=True).values_list("label", flat=True)
        shared = FrozenFlow(definition, listed, stains, tuple(sorted(set(states))))
        return msgspec.json.decode(msgspec.json.encode(shared)), dict(files)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        shared = msgspec.convert(frozen.parts[PART], FrozenFlow)
        members = [member for member in frozen.members if PART in member.data]
        flow = FlowEvents(frozen.project_id, members, shared, shared.definition, batches=frozen_batches(frozen))
        return [flow, *gate_sources(flow)]

    def kinds(self, cohort: Cohort) -> dict[str, DataKind]:
        return {PART: "events"} if models.Tube.objects.filter(sample__cohorts=cohort, exclusion="").exists() else {}


class AdjustedGatesPart(SnapshotPart):
    """A sample's entry holds the gates that are adjusted for each of its files, by the file's SHA-256."""

    name = ADJUSTED_PART

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[None, dict[int, object]]:
        rows = models.AdjustedGate.objects.filter(cohort=cohort, tube__sample__in=samples, tube__exclusion="")
        ordered = rows.order_by("tube__file__sha256", "name")
        found: dict[int, dict[str, list[object]]] = defaultdict(dict)
        for sample, sha256, gate in ordered.values_list("tube__sample", "tube__file__sha256", "content"):
            found[sample].setdefault(sha256, []).append(gate)
        return None, dict(found)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        return []


class FlagsPart(SnapshotPart):
    """A sample's entry holds the quality flags of each of its files that has any, by the file's SHA-256."""

    name = FLAGS_PART
    describes_samples = False  # they follow from the files

    def freeze(self, cohort: Cohort, samples: QuerySet[Sample]) -> tuple[None, dict[int, object]]:
        tubes = models.Tube.objects.filter(sample__in=samples, exclusion="", flagged=True)
        found: dict[int, dict[str, object]] = defaultdict(dict)
        for sample, sha256, flags in tubes.values_list("sample", "file__sha256", "flags"):
            found[sample][sha256] = flags
        return None, dict(found)

    def open(self, frozen: SnapshotContent) -> Sequence[DataSet]:
        return []
