"""What a manager does to tubes, and what a withdrawal erases of them."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.analyses.datasets import Member
from apps.analyses.models import Snapshot
from apps.analyses.withdrawal.services import Withdrawal
from apps.core.errors import Conflict
from apps.files.models import StoredFile
from apps.files.services import release
from apps.flow.models import PanelTube, Tube
from apps.flow.panels import extend_panel, marker_aliases, store_layout
from apps.flow.snapshots import files_of
from apps.projects.models import Action, User, require
from cytocore.errors import InputError
from cytocore.panels.names import parse_channels
from cytocore.panels.panel import Layout, widen


@transaction.atomic
def save_tube(*, user: User, tube: Tube) -> Tube:
    """Store a manager's edit: the tube's sample, its place in a panel, its data set or its exclusion."""
    from apps.flow.quality import compare_again

    require(user, Action.CURATE, tube.project_id)
    before = Tube.objects.get(pk=tube.pk)
    if tube.data_set != before.data_set:
        _read_again(tube)
    if (tube.panel_tube_id, tube.layout_id) != (before.panel_tube_id, before.layout_id):
        _fit(tube.panel_tube, tube.layout.definition)
    if tube.sample_id != before.sample_id:
        tube.sample_stated = True
    tube.save()
    compare_again({tube.sample_id, before.sample_id})
    tube.refresh_from_db(fields=["flags", "flagged"])
    return tube


@transaction.atomic
def set_exclusion(*, user: User, tube_ids: Collection[int], reason: str) -> int:
    """Keep the tubes out of later analyses or, with no reason, take them in again."""
    from apps.flow.quality import compare_again

    tubes = _curated(user, tube_ids)
    changed = tubes.update(exclusion=reason.strip())
    compare_again(set(tubes.values_list("sample", flat=True)))
    return changed


@transaction.atomic
def delete_tubes(*, user: User, tube_ids: Collection[int]) -> None:
    """With their originals. A tube that a result has used can only be excluded."""
    from apps.flow.quality import compare_again

    tubes = _curated(user, tube_ids)
    files = list(StoredFile.objects.filter(tubes__in=tubes).distinct())
    snapshots = Snapshot.objects.filter(project__in={file.project_id for file in files})
    hashes = {file.sha256 for file in files}
    for content in snapshots.values_list("content", flat=True).iterator(chunk_size=1):
        used = (file for sample in content["samples"] for file in files_of(Member(**sample)))
        if any(file.sha256 in hashes for file in used):
            raise Conflict("A result depends on one of these tubes. Exclude it instead.")
    samples = set(Tube.objects.filter(file__in=files).values_list("sample", flat=True))
    tubes.delete()
    compare_again(samples)
    release([file.pk for file in files])


def erase_tubes(withdrawal: Withdrawal) -> None:
    """Their files leave the snapshots in which they lay under another id, unless they still lie there as tubes."""
    files = StoredFile.objects.filter(tubes__sample__in=withdrawal.sample_ids)
    elsewhere = Tube.objects.filter(file__in=files).exclude(sample__in=withdrawal.sample_ids)
    if withdrawal.copies:
        elsewhere.delete()
    hashes = set(files.exclude(tubes__in=elsewhere).values_list("sha256", flat=True))
    holds_one = Q(pk__in=[])
    for sha256 in hashes:
        holds_one |= Q(content__contains=sha256)
    withdrawal.erase_from_analyses(
        Snapshot.objects.filter(holds_one, project=withdrawal.patient.project_id),
        lambda member: any(file.sha256 in hashes for file in files_of(member)),
    )


def _curated(user: User, tube_ids: Collection[int]) -> QuerySet[Tube]:
    tubes = Tube.objects.restrict(user).filter(pk__in=tube_ids)
    if unknown := set(tube_ids) - set(tubes.values_list("pk", flat=True)):
        raise InputError(f"There is no tube {min(unknown)}.", field="tubes")
    for project_id in set(tubes.values_list("project", flat=True)):
        require(user, Action.CURATE, project_id)
    return tubes


def _read_again(tube: Tube) -> None:
    from apps.flow.cache import read_original
    from apps.flow.quality import examine
    from cytocore.flow.acquisition import written_channels
    from cytocore.flow.plausibility import value_scale
    from cytocore.flow.presets import describe_instrument

    if not 1 <= tube.data_set <= tube.data_sets:
        raise InputError(f"The file has {tube.data_sets} data set(s), counted from 1.", field="data_set")
    acquisition = read_original(tube.project_id, tube.file.sha256, tube.data_set)
    layout = tuple(parse_channels(written_channels(acquisition.metadata), marker_aliases(tube.project_id)))
    tube.layout = store_layout(tube.project_id, layout)
    tube.events = len(acquisition.values)
    tube.value_scale = value_scale(acquisition)
    tube.instrument = describe_instrument(acquisition.metadata)
    tube.flags, tube.sketch = examine(acquisition, tube.recipe.definition)


def _fit(panel_tube: PanelTube, layout: Layout) -> None:
    """The file's further channels join the tube, where a manager can merge them with those that they stand for."""
    extend_panel(panel_tube.panel, [widen(panel_tube.definition, {layout: 1}, is_new=False)])
