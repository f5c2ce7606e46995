"""The report of a training, and what a model says about itself there and on its card."""

from collections.abc import Iterator, Sequence
from functools import partial

from django.urls import reverse

from apps.diagnosis.models import TrainedModel
from apps.diagnosis.reports.methods import learning_paragraph
from apps.diagnosis.reports.populations import population_blocks, share_blocks
from apps.diagnosis.reports.tables import NUMBER_FORMATS
from apps.diagnosis.reports.validation import cohort_blocks, is_dense, validation_blocks
from apps.diagnosis.results.learning import TrainingResult, Validated
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Block, Button, Facts, Figure, Report, Table
from apps.projects.models import Action
from cytocore.evaluation import model_figures as figures
from cytocore.evaluation.model_results import BestSubset, Interpretation, PathSteps
from cytocore.evaluation.results import Chosen
from cytocore.predictors.registry import METHODS

MOST_COEFFICIENTS = 30  # on a page; a dense model has hundreds


def training_report(job: Job, result: TrainingResult) -> Report:
    model = model_of(job)
    blocks = [*validation_blocks(result), *model_blocks(result, model), *cohort_blocks(result)]
    return Report(job.headline, blocks, result.warnings, model_buttons(model), learning_paragraph(job, result))


def model_of(job: Job) -> TrainedModel | None:
    """None once it has been deleted."""
    return TrainedModel.objects.defer(*TrainedModel.BULKY).filter(job=job).first()


def model_buttons(model: TrainedModel | None) -> list[Button]:
    if model is None:
        return []
    apply_url = reverse("admin:diagnosis_trainedmodel_apply", args=[model.pk])
    return [
        Button("Open the model", model.get_absolute_url(), primary=True),
        Button("Score samples", apply_url, needs=Action.ANALYSE),
    ]


def model_blocks(result: TrainingResult, model: TrainedModel | None) -> Iterator[Block]:
    yield from interpretation_blocks(result.interpretation, result.classes, result.validation, model)
    if result.threshold is not None:
        quantity = "probability" if METHODS[result.method].probabilities else "score"
        yield Facts(
            "How the model calls",
            {result.classes[1]: f"A {quantity} above {result.threshold:.3g}", result.classes[0]: "Any other"},
        )
    yield from share_blocks(result.population_shares, result.follow_up.event if result.follow_up else "Class")


def interpretation_blocks(
    facts: Interpretation, classes: Sequence[str], validation: Validated | None, model: TrainedModel | None
) -> Iterator[Block]:
    found = validation.methods[next(iter(validation.methods))] if validation else None
    # Among hundreds of populations some differ by chance, and a model that does not tell rests on just those.
    if found is None or found.tells:
        yield from population_blocks(facts.populations, classes, model)
    if facts.coefficients:
        table = _coefficients(facts, found.chosen if found else None)
        note = f"The {figures.MAX_BARS} largest." if len(facts.coefficients) > figures.MAX_BARS else ""
        draw = partial(figures.draw_coefficients, model=facts, positive=classes[1] if len(classes) == 2 else None)
        yield Figure("weights", "What the model rests on", draw, table, note)
        yield table
    if facts.blend:
        rows = list(facts.blend.items())
        yield Table("blend", "What the model blends", ["Part", "Weight"], rows, number_formats={"": ".0%"})
    if facts.path:
        yield from _path_blocks(facts.path, facts.subsets)


def _path_blocks(path: PathSteps, subsets: Sequence[BestSubset]) -> Iterator[Block]:
    error = f"Inner-fold {path.criterion}"
    steps = zip(
        path.lambdas, path.l1_norms, path.sizes, path.errors, path.standard_errors, *path.coefficients, strict=True
    )
    yield Figure(
        "path",
        "Regularisation path",
        partial(figures.draw_path, path=path),
        Table("path", "", ["Lambda", "L1 norm", "Features", error, "Standard error", *path.features], list(steps)),
        "The dashed line is the chosen model. The curve below chose it, so its minimum is optimistic.",
        wide=True,
    )
    yield Table(
        "subsets",
        "The best subset of each size along the path",
        ["Size", "L1 norm", error, "Features, the largest coefficient first"],
        [[row.size, row.l1_norm, row.error, "; ".join(row.features)] for row in subsets if row.size],
        wide=True,
        number_formats=NUMBER_FORMATS,
    )


def _coefficients(facts: Interpretation, chosen: Chosen | None) -> Table:
    kind = facts.weight_kind.title()
    columns = ["Feature", *(facts.coefficients[0].by_class or [kind])]
    rows = [
        [row.feature, *(row.by_class.values() if row.by_class else [row.coefficient])] for row in facts.coefficients
    ]
    note = "Per standard deviation of the feature." if facts.weight_kind == "coefficient" else "Relevances sum to 1."
    if chosen:
        dense = is_dense(chosen)
        shares = {each.name: each.frequency for each in (chosen.leading_features if dense else chosen.features)}
        columns.append("Share of folds")
        for row, coefficient in zip(rows, facts.coefficients, strict=True):
            row.append(shares.get(coefficient.feature, 0.0))
        note += f" The last column says how often a fold's model {'has it in its top ten' if dense else 'uses it'}."
    return Table(
        "coefficients",
        f"{kind}s",
        columns,
        rows,
        note,
        wide=len(columns) > 4,
        in_summary=True,
        most_shown=MOST_COEFFICIENTS,
        number_formats=NUMBER_FORMATS,
    )
