"""The plot of one tube."""

from collections import Counter
from functools import partial

from apps.cohorts.models import Cohort
from apps.core.waiting import heavy_work
from apps.flow.batches.corrections import corrections_of
from apps.flow.gating.adjustments import adjusted_gates
from apps.flow.gating.services import recipe_of
from apps.flow.models import Tube
from apps.flow.tube_files import TubeFile
from cytocore.flow import plots
from cytocore.flow.gates import Gate
from cytocore.flow.recipes import Recipe

MOST_POOLED_VALUES = 30_000_000  # in the other replicates, which the plot does not wait long for


def plot_tube(tube: Tube, cohort: Cohort | None, x: str = "", y: str = "", gate: str = "") -> plots.Plot:
    stored = recipe_of(cohort) if cohort else tube.recipe
    recipe = stored.definition
    steps = stored.content["steps"]
    corrections = corrections_of(cohort, tube.sample, tube.panel_tube.definition, steps) if cohort else {}
    replicates = Tube.objects.filter(sample=tube.sample_id, panel_tube=tube.panel_tube_id, exclusion="")
    others = list(replicates.exclude(pk=tube.pk).select_related("panel_tube", "layout", "file").defer("sketch"))
    adjusted = adjusted_gates(cohort, [each.pk for each in (tube, *others)]) if cohort else {}
    own = adjusted.get(tube.pk, [])
    with heavy_work():
        plot = _plot(TubeFile(tube, corrections), recipe, own, x, y, gate)
        is_quick = sum(each.events * len(each.layout.content) for each in others) <= MOST_POOLED_VALUES
        if others and plot.gates and is_quick and plot.one_in == 1:
            _pool(plot, tube, [(TubeFile(each, corrections), adjusted.get(each.pk, [])) for each in others], recipe)
    for plotted in plot.gates:
        plotted.adjusted = any(each.name == plotted.name for each in own)
    return plot


def _plot(file: TubeFile, recipe: Recipe, adjusted: list[Gate], x: str, y: str, gate: str) -> plots.Plot:
    detectors = file.metadata.detectors
    first_part = next(file.under(recipe))
    clocks = [column for column, detector in enumerate(detectors) if detector.kind == "time"]
    measured = [column for column, detector in enumerate(detectors) if detector.is_measurement]
    columns = list(dict.fromkeys([*file.features, *measured, *clocks]))
    across, up = _default_axes(file, columns)
    former_labels = file.panel_tube.former_labels
    if x:
        across = first_part.required_column(former_labels.get(x, x))
    if y:
        up = first_part.required_column(former_labels.get(y, y))
    columns = list(dict.fromkeys([*columns, across, up]))
    return plots.plot(partial(file.under, recipe, adjusted), columns, across, up, gate)


def _default_axes(file: TubeFile, columns: list[int]) -> tuple[int, int]:
    """CD45 against side scatter is where a haematologist starts. Else the scatters, or the first two channels."""
    detectors = file.metadata.detectors
    second = columns[1] if len(columns) > 1 else columns[0]
    up = next((column for column in columns if detectors[column].kind == "side_scatter"), second)
    across = [column for column in columns if file.channels[column].marker == "CD45"]
    across += [column for column in columns if detectors[column].kind == "forward_scatter"]
    across += [column for column in columns if column != up]
    return next(iter(across), up), up


def _pool(plot: plots.Plot, tube: Tube, others: list[tuple[TubeFile, list[Gate]]], recipe: Recipe) -> None:
    """Give each gate the share that analyses see, which pool the replicates in use."""
    counts: Counter[str | None] = Counter()
    if not tube.exclusion:
        counts[None] = plot.all_events
        counts.update({gate.name: gate.events for gate in plot.gates})
    for file, adjusted in others:
        counts += plots.count_gates(partial(file.under, recipe, adjusted), file.features)
    for gate in plot.gates:
        gate.pooled_share = counts[gate.name] / max(counts[gate.parent], 1)
