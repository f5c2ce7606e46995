"""The result of a panel reduction."""

from functools import partial
from urllib.parse import urlencode

from apps.diagnosis.reports.methods import learning_paragraph
from apps.diagnosis.reports.model import interpretation_blocks, model_buttons, model_of
from apps.diagnosis.reports.performance import NUMBER_FORMATS, Block, cohort_blocks, follow_up, sample_blocks
from apps.diagnosis.reports.populations import share_blocks
from apps.diagnosis.reports.sentences import Result
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Figure, Link, Report, Table
from cytocore.evaluation.model_figures import draw_frontier
from cytocore.feature_names import parse_feature

MAX_NAMES = 30
COLUMNS = [
    "Tubes",
    "Antibodies",
    "Cost",
    "AUC",
    "CI from",
    "To",
    "Errors",
    "Within margin",
    "Folds that agree",
    "Panel",
]


def reduction_report(job: Job) -> Report:
    result, model = job.result, model_of(job)
    training_form = follow_up(job, "train", method=result["method"], channels=[])
    by_tubes = [_row(point, ", ".join(point["tubes"]), training_form) for point in result["frontier"]]
    by_antibodies = [_row(point, _by_tube(point), training_form) for point in result["antibody_frontier"][:-1]] + [
        _row(result["frontier"][-1], "All", training_form)
    ]
    note = (
        "Each fold chose its own panel of this size; the one listed was chosen on all samples, and leads to the form "
        "that trains it. Where few folds agree, other panels would do about as well."
    )
    blocks: list[Block] = [
        _recommended(result),
        Figure(
            "frontier",
            "Accuracy against the size of the panel",
            partial(draw_frontier, reduction=result),
            Table("frontier", "", COLUMNS, by_tubes[:-1] + by_antibodies),
            "Star: recommended. Dashed: the margin. Grey: 95% confidence interval. The star was picked from these "
            "estimates, so its own is a little optimistic; confirm it on a held-out cohort.",
            wide=True,
        ),
    ]
    if len(by_tubes) > 1:
        blocks.append(
            Table(
                "tubes",
                "Whole tubes",
                COLUMNS,
                by_tubes,
                note,
                wide=True,
                in_summary=True,
                number_formats=NUMBER_FORMATS,
            )
        )
    blocks += [
        Table(
            "antibodies", "Single antibodies", COLUMNS, by_antibodies, note, wide=True, number_formats=NUMBER_FORMATS
        ),
        *interpretation_blocks(result, result["validation"], model),
        *share_blocks(result["population_shares"]),
        *sample_blocks(result["validation"]),
        *cohort_blocks(result),
    ]
    return Report(job.headline, blocks, result["warnings"], model_buttons(model), learning_paragraph(job, result))


def _recommended(result: Result) -> Table:
    best, full = result["recommended"], result["frontier"][-1]
    return Table(
        "recommended",
        "The recommended panel",
        ["Tube", "Antibodies"],
        [[tube or "Any", labels] for tube, labels in _antibodies(best).items()],
        f"It costs {best['cost']:g}, against {full['cost']:g} for the full panel. Scatters come with each tube.",
        wide=True,
        in_summary=True,
    )


def _antibodies(point: Result) -> dict[str | None, str]:
    tubes: dict[str | None, list[str]] = {tube: [] for tube in point["tubes"]}
    for feature in map(parse_feature, point["antibodies"]):
        tubes.setdefault(feature.tube, []).append(feature.label)
    return {tube: ", ".join(labels) for tube, labels in tubes.items()}


def _by_tube(point: Result) -> str:
    return "; ".join(f"{tube}: {labels}" if tube else labels for tube, labels in _antibodies(point).items())


def _row(point: Result, panel: str, training_form: str) -> list[object]:
    if point["antibody_count"] <= MAX_NAMES:
        panel = Link(panel, f"{training_form}&{urlencode({'channels': point['channels']}, doseq=True)}")
    return [
        *(point[key] for key in ("tube_count", "antibody_count", "cost", "auc_roc")),
        *point["auc_roc_ci"],
        *(point[key] for key in ("errors", "within_margin", "agreement")),
        panel,
    ]
