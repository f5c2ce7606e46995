"""A tube's quality flags: what its file shows by itself, and how it compares with the sample's other tubes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from apps.cohorts.models import Sample
from apps.flow.models import Flag, Layout, PanelTube, Tube
from cytocore.errors import InputError
from cytocore.flow import quality
from cytocore.flow.acquisition import Acquisition, written_channels
from cytocore.flow.plausibility import check_not_noise
from cytocore.flow.preprocessing import preprocess
from cytocore.flow.recipes import Recipe
from cytocore.panels import panel as core
from cytocore.panels.names import Kind, WrittenChannel, is_feature, parse_channels

SKETCHED_EVENTS = 4096
DUPLICATE = Flag(code="duplicate", message="Another sample has the same file. Exclude the one that is wrong.")


def examine(acquisition: Acquisition, recipe: Recipe) -> tuple[list[Flag], bytes]:
    """The file's own flags and its sketch. A file that the recipe cannot take is refused."""
    labels, measured, features = _columns(written_channels(acquisition.metadata))
    if not measured:
        raise InputError("None of the file's channels is a measurement.")
    check_not_noise(acquisition, measured)
    some = Acquisition(acquisition.metadata, acquisition.values[:: len(acquisition.values) // SKETCHED_EVENTS + 1])
    complete = np.isfinite(some.values).all(axis=0)
    measured = [column for column in measured if column in features or complete[column]]  # gaps elsewhere cost no event
    quantiles = quality.sketch(preprocess(some, recipe, measured, labels))
    sketch = np.zeros((len(labels), quantiles.shape[1]), "<f4")
    sketch[measured] = quantiles
    return [_stored(flag) for flag in quality.check_tube(acquisition, features)], sketch.tobytes()


def _stored(flag: quality.Flag) -> Flag:
    return Flag(code=flag.code, message=flag.message)


def _backbone_flags(files: Iterable[tuple[int, core.PanelTube, core.Layout, bytes]]) -> dict[int, Flag]:
    """Compare the files of one sample, each given with a key, its tube, its layout and its sketch."""
    files = [file for file in files if not file[1].set_aside]
    if len(files) < 2:
        return {}
    sketches = {}
    for key, tube, layout, sketch in files:
        rows = np.frombuffer(sketch, "<f4").reshape(len(layout), -1)
        sketches[key] = {label: rows[column] for label, column in _comparable(tube, layout).items()}
    return {key: _stored(flag) for key, flag in quality.check_backbone(sketches).items()}


def compare_again(sample_ids: Collection[int]) -> None:
    """Renew the flags that depend on other tubes, after these samples gained or lost one."""
    tubes = list(Tube.objects.filter(sample__in=sample_ids).defer("file_name"))
    panel_tubes = PanelTube.objects.filter(pk__in={tube.panel_tube_id for tube in tubes}).prefetch_related("channels")
    definitions = {row.pk: row.definition for row in panel_tubes}
    layouts = Layout.objects.in_bulk({tube.layout_id for tube in tubes})
    comparable = defaultdict(list)
    for tube in tubes:
        if not tube.exclusion and tube.events >= quality.FEWEST_EVENTS:  # fewer differ by chance
            file = (tube.pk, definitions[tube.panel_tube_id], layouts[tube.layout_id].definition, bytes(tube.sketch))
            comparable[tube.sample_id, tube.recipe_id].append(file)
    found = {key: flag for files in comparable.values() for key, flag in _backbone_flags(files).items()}
    # An excluded tube keeps the flag that it may have been excluded for.
    _replace_flags([tube for tube in tubes if not tube.exclusion], "backbone", found)
    _mark_duplicates({tube.file_id for tube in tubes})


def _mark_duplicates(file_ids: Collection[int]) -> None:
    # Counted here: the database has no statistics of rows just imported, and would compare each with all.
    tubes = list(Tube.objects.filter(file__in=file_ids, exclusion="").only("sample", "file", "flags"))
    studies = dict(Sample.objects.filter(pk__in={tube.sample_id for tube in tubes}).values_list("pk", "study"))
    uses = Counter((tube.file_id, studies[tube.sample_id]) for tube in tubes)
    twins = [tube.pk for tube in tubes if uses[tube.file_id, studies[tube.sample_id]] > 1]
    _replace_flags(tubes, "duplicate", dict.fromkeys(twins, DUPLICATE))


def _replace_flags(tubes: Iterable[Tube], code: str, found: dict[int, Flag]) -> None:
    changed = []
    for tube in tubes:
        new = [found[tube.pk]] if tube.pk in found else []
        if [flag for flag in tube.flags if flag["code"] == code] != new:
            tube.flags = [flag for flag in tube.flags if flag["code"] != code] + new
            changed.append(tube)
    Tube.objects.bulk_update(changed, ["flags"], batch_size=500)


@lru_cache(maxsize=256)
def _columns(written: tuple[WrittenChannel, ...]) -> tuple[list[str], list[int], list[int]]:
    """All columns' labels, the columns that measure something, and those that are features by default."""
    layout = parse_channels(written)
    return (
        [channel.label for channel in layout],
        [column for column, channel in enumerate(layout) if channel.kind is not Kind.TECHNICAL],
        [column for column, channel in enumerate(layout) if is_feature(channel, layout)],
    )


@lru_cache(maxsize=256)
def _comparable(tube: core.PanelTube, layout: core.Layout) -> dict[str, int]:
    """A detector without a marker measures something else in each tube."""
    channels = (
        (tube.channels[own], column) for own, column in core.locate(tube.channels, layout, trusted=True).items()
    )
    return {each.label: column for each, column in channels if each.is_feature and each.kind is not Kind.UNNAMED}
