"""The cell populations that a model names, and their share in each sample."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from apps.diagnosis.models import TrainedModel
from apps.diagnosis.results.learning import PopulationShares, Share
from apps.jobs.reports.blocks import Block, Figure, Table
from cytocore.evaluation.model_results import NamedPopulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

DRAWN = 4
PERCENTAGES = {"": ".2f"}


def population_blocks(
    populations: Sequence[NamedPopulation], classes: Sequence[str], model: TrainedModel | None
) -> Iterator[Block]:
    if not populations:
        return
    columns = ["Population", "More common in", *(f"Median % in {name}" for name in classes)]
    rows = [[each.name, each.enriched_in, *(100 * each.quartiles[name][1] for name in classes)] for each in populations]
    note = "As a percentage of the tube's events in the training samples. The most telling comes first."
    table = Table(
        "populations",
        "The populations that differ",
        columns,
        rows,
        note,
        wide=True,
        in_summary=True,
        number_formats=PERCENTAGES,
    )
    yield table
    if model is None:
        return
    for rank, each in enumerate(populations[:DRAWN]):
        note = "The population in colour, the tube's other events in grey."
        yield Figure(f"population-{rank + 1}", each.name, partial(_draw, model, rank), table, note, wide=True)


def share_blocks(samples: Sequence[PopulationShares], label: str) -> Iterator[Block]:
    if samples and samples[0].populations:
        names = [each.name for each in samples[0].populations]
        yield Table(
            "population-shares",
            "Each population's percentage in each sample",
            ["Sample", "Patient", label, *names],
            lambda: (
                [row.sample, row.patient, row.label, *(100 * each.share for each in row.populations)] for row in samples
            ),
            wide=True,
            number_formats=PERCENTAGES,
        )


def patient_blocks(shares: Sequence[Share], model: TrainedModel) -> Iterator[Block]:
    if not shares:
        return
    classes = model.facts.classes
    populations = msgspec.convert(model.interpretation["populations"], list[NamedPopulation])
    rows = [
        [own.name, 100 * own.share, *(_spread(known.quartiles[name]) for name in classes)]
        for own, known in zip(shares, populations, strict=True)
    ]
    columns = ["Population", "% in this sample", *(f"% in {name}" for name in classes)]
    note = "Of the tube's events. For each class of the training data: the median, and the quartiles."
    yield Table("populations", "Cell populations", columns, rows, note, wide=True, number_formats=PERCENTAGES)


def _spread(quartiles: Sequence[float]) -> str:
    lower, median, upper = (100 * share for share in quartiles)
    return f"{median:.2f} ({lower:.2f} to {upper:.2f})"


def _draw(model: TrainedModel, rank: int, figure: "Canvas") -> None:
    from apps.flow.snapshots import Definition
    from cytocore.flow.detectors import Detector
    from cytocore.flow.recipes import Recipe
    from cytocore.populations.drawing import draw_population

    population, reading = model.predictor.populations()[rank], msgspec.convert(model.definition, Definition)
    recipe = Recipe.from_json(reading.recipe)
    channels = [each for tube in reading.tubes if tube.name == population.tube for each in tube.channels]
    scales = {each.label: recipe.scale_of(Detector(each.detector), each.label) for each in channels}
    draw_population(figure, population, model.facts.classes, scales)
