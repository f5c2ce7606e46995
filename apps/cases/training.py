"""What a case needs to know of its model's training data, which an imported model does not bring."""

import msgspec
from django.core.cache import cache

from apps.analyses.content import SnapshotContent
from apps.analyses.models import Snapshot
from apps.diagnosis.models import TrainedModel
from apps.flow.snapshots import Definition, FlowEvents


def training_data(model: TrainedModel) -> SnapshotContent | None:
    snapshot = Snapshot.objects.filter(job=model.first_version.job_id or 0).first()
    return snapshot.frozen if snapshot else None


def events_as_read(frozen: SnapshotContent | None, model: TrainedModel) -> FlowEvents | None:
    """The snapshot's files under the model's own panel and recipe."""
    files = [each for each in frozen.datasets if each.kind == "events" and not each.derived] if frozen else []
    events = files[0].read_as(model.definition) if files else None
    events = getattr(events, "flow", events)  # a model of gate statistics reads the same files
    return events if isinstance(events, FlowEvents) else None


def expected_tubes(model: TrainedModel) -> int:
    """How many tubes make a whole sample: as many as those that the model learned from had, or else its panel's."""

    def count() -> int:
        if events := events_as_read(training_data(model), model):
            return len(events.tubes_in_use)
        return sum(not tube.set_aside for tube in msgspec.convert(model.definition, Definition).tubes)

    return cache.get_or_set(f"expected-tubes:{model.pk}:{model.digest}", count) or 1
