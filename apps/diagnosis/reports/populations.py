"""The cell populations that a model names, and their share in each sample."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from apps.diagnosis.models import TrainedModel
from apps.diagnosis.reports.performance import Block
from apps.diagnosis.reports.sentences import Result
from apps.jobs.reports.blocks import Figure, Table

DRAWN = 4
PERCENTAGES = {"": ".2f"}


def population_blocks(facts: Result, model: TrainedModel | None) -> Iterator[Block]:
    populations, classes = facts["populations"], facts["classes"]
    if not populations:
        return
    columns = ["Population", "More common in", *(f"Median % in {name}" for name in classes)]
    rows = [
        [each["name"], each["enriched_in"], *(100 * each["quartiles"][name][1] for name in classes)]
        for each in populations
    ]
    note = "As a percentage of the tube's events in the training samples. The most telling comes first."
    table = Table(
        "populations",
        "The populations behind the diagnosis",
        columns,
        rows,
        note,
        wide=True,
        in_summary=True,
        number_formats=PERCENTAGES,
    )
    yield table
    for rank, each in enumerate(populations[:DRAWN] if model else ()):
        note = "The population in colour, the tube's other events in grey."
        yield Figure(f"population-{rank + 1}", each["name"], partial(_draw, model, rank), table, note, wide=True)


def share_blocks(samples: Sequence[Result]) -> Iterator[Block]:
    """`samples` are rows of a result that have `populations`."""
    if names := [each["name"] for each in samples[0]["populations"]] if samples else []:
        yield Table(
            "population-shares",
            "Each population's percentage in each sample",
            ["Sample", "Patient", "Class" if "label" in samples[0] else "Call", *names],
            lambda: (
                [row["sample"], row["patient"], row.get("label") or row["call"]]
                + [100 * each["share"] for each in row["populations"]]
                for row in samples
            ),
            wide=True,
            number_formats=PERCENTAGES,
        )


def patient_blocks(shares: Sequence[Result], model: TrainedModel) -> Iterator[Block]:
    if not shares:
        return
    classes = model.card["classes"]
    rows = [
        [own["name"], 100 * own["share"], *(_spread(known["quartiles"][name]) for name in classes)]
        for own, known in zip(shares, model.interpretation["populations"], strict=True)
    ]
    columns = ["Population", "% in this sample", *(f"% in {name}" for name in classes)]
    note = "Of the tube's events. For each class of the training data: the median, and the quartiles."
    yield Table("populations", "Cell populations", columns, rows, note, wide=True, number_formats=PERCENTAGES)


def _spread(quartiles: Sequence[float]) -> str:
    lower, median, upper = (100 * share for share in quartiles)
    return f"{median:.2f} ({lower:.2f} to {upper:.2f})"


def _draw(model: Any, rank: int, figure: Any) -> None:
    from cytocore.populations.drawing import draw_population

    draw_population(figure, model.predictor.populations()[rank], model.card["classes"])
