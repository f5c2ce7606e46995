"""The page of `find_populations`: its explorer, figures and tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from apps.analyses.analysis import analysis_url
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Block, Button, Figure, Report, Table, Widget
from apps.populations.datasets import events_of
from apps.populations.models import PopulationSet
from apps.populations.results import PopulationsResult
from apps.projects.models import Action
from cytocore.populations.colours import COLOURS
from cytocore.populations.sets import TubePopulations

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

TWO_DECIMALS = {"": ".2f"}


@dataclass
class Explorer(Widget):
    job: Job
    title: str = "Explorer"
    wide: bool = True

    template = "populations/explorer.html"
    palette = [list(bytes.fromhex(colour[1:])) for colour in COLOURS]

    @property
    def versions(self) -> Sequence[PopulationSet]:
        return list(self.job.population_sets.filter(cohort__snapshots__job=self.job).defer("content", "reading"))


class PrintedFigure(Figure):
    """The page has the explorer in its place, and only links to it."""

    template = "populations/printed_figure.html"


def populations_report(job: Job, result: PopulationsResult) -> Report:
    frozen = job.snapshot.frozen
    annotations = {member.sample_id: member.annotations for member in frozen.members}
    several = len(result.tubes) > 1
    labels = list(dict.fromkeys(channel.label for tube in result.tubes for channel in tube.channels))

    def shares() -> Iterator[list[object]]:
        for row in result.samples:
            known = map(annotations[row.sample_id].get, frozen.categorical)
            yield [row.sample, row.patient, *known, *(None if share is None else 100 * share for share in row.shares)]

    summary = Table(
        "populations",
        "The populations as found",
        ["Tube", "Population", "Mean % of a sample", "Events"],
        [[each.tube, each.name, 100 * each.share, each.events] for each in result.populations],
        "The names are suggestions: + and - compare a population with the others, not with a control.",
        wide=True,
        in_summary=True,
        number_formats=TWO_DECIMALS,
    )
    medians = Table(
        "medians",
        "Their medians",
        ["Tube", "Population", *labels],
        [[each.tube, each.name, *map(each.medians.get, labels)] for each in result.populations],
        "Of the mapped cells, on the recipe's scale.",
        download_only=True,
        number_formats=TWO_DECIMALS,
    )
    names = [f"{each.tube}: {each.name}" if several else each.name for each in result.populations]
    by_sample = Table(
        "shares",
        "Their percentage in each sample",
        ["sample", "patient", *frozen.categorical, *names],
        shares,
        wide=True,
        number_formats=TWO_DECIMALS,
    )
    figures = map_figures(job, result, [tube.definition for tube in result.tubes], PrintedFigure)
    blocks: list[Block] = [Explorer(job), summary, by_sample, medians, *figures]
    cohort = job.snapshot.cohort_id
    buttons = [
        analysis_button("Compare groups", cohort, "compare_groups"),
        analysis_button("Export cells", cohort, "export_cells"),
    ]
    return Report(job.headline, blocks, result.warnings, buttons, methods=_methods(job, result))


def analysis_button(label: str, cohort_id: int, kind: str, **params: str) -> Button:
    return Button(label, analysis_url(cohort_id, kind, **params), needs=Action.ANALYSE)


def map_figures(
    job: Job, result: PopulationsResult, tubes: Sequence[TubePopulations], kind: type[Figure] = Figure
) -> list[Figure]:
    mapped = {name.partition(":")[0] for name in job.artifacts.values_list("name", flat=True)}
    wide = kind is Figure  # a printed one is only a link
    return [
        kind(f"map-{number}", f"Map and heat map of {tube.tube}", partial(_draw, job, result, tube), wide=wide)
        for number, tube in enumerate(tubes, 1)
        if tube.tube in mapped
    ]


def _draw(job: Job, result: PopulationsResult, tube: TubePopulations, figure: "Canvas") -> None:
    from apps.populations.explorer import TubeView
    from cytocore.populations.assignment import grouped
    from cytocore.populations.map_figure import draw_map_and_heat

    view = TubeView.of(job, result, tube.tube, [tube])
    cells = view.map.cells
    labels = grouped(tube, cells.clusters)
    draw_map_and_heat(figure, cells.places, labels, tube.names, view.mean_shares, view.levels, view.labels)


def _methods(job: Job, result: PopulationsResult) -> str:
    steps = "; ".join(events_of(job).recipe.describe())
    tubes = [tube.definition for tube in result.tubes]
    markers = "; ".join(f"{tube.tube}: {', '.join(tube.clustering.markers)}" for tube in tubes)
    return (
        f"Each file was preprocessed as follows. {steps}. Up to 100,000 events of each tube, drawn from every sample "
        f"alike, were divided into up to 300 clusters by k-means ({markers}). The clusters were merged into "
        "populations by their distance and the density between them, and every event was assigned to its nearest "
        "cluster. No label was used. The map is a t-SNE (openTSNE) of about 2,000 of the drawn events, among which the "
        "others were placed by their nearest neighbours."
    )
