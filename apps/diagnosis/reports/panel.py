"""The report of a panel reduction."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import urlencode

from apps.core.wording import joined, plural
from apps.diagnosis.reports.buttons import form_url
from apps.diagnosis.reports.methods import learning_paragraph
from apps.diagnosis.reports.sentences import settledness
from apps.diagnosis.reports.tables import NUMBER_FORMATS, main_table
from apps.diagnosis.reports.training import model_blocks, model_buttons, model_of
from apps.diagnosis.reports.validation import cohort_blocks, validation_blocks
from apps.diagnosis.results.learning import ReductionResult
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Block, Figure, Link, Report, Table
from cytocore.evaluation.model_figures import draw_frontier
from cytocore.evaluation.results import PanelPoint, PanelReduction
from cytocore.feature_names import parse_feature

MAX_NAMES = 30
NOTE = (
    "Each fold chose its own panel of this size; the one listed was chosen on all samples, and leads to the form "
    "that trains it. Where few folds agree, other panels would do about as well."
)


def reduction_report(job: Job, result: ReductionResult) -> Report:
    model, full = model_of(job), result.frontier[-1]
    training_form = form_url(job, "train", [result.method], method=result.method, channels=None)
    by_tubes = [_row(point, ", ".join(point.tubes), training_form) for point in result.frontier]
    by_antibodies = [_row(point, _by_tube(point), training_form) for point in result.antibody_frontier[:-1]]
    by_antibodies.append(_row(full, "All", training_form))
    reduction = PanelReduction(**{name: getattr(result, name) for name in PanelReduction.__struct_fields__})
    blocks: list[Block] = [
        _recommended(result.recommended, full),
        Figure(
            "frontier",
            "Accuracy against the size of the panel",
            partial(draw_frontier, reduction=reduction),
            _table("frontier", "", by_tubes[:-1] + by_antibodies),
            "Star: recommended. Dashed: the margin. Grey: 95% confidence interval. The star was picked from these "
            "estimates, so its own is a little optimistic; confirm it on a held-out cohort.",
            wide=True,
        ),
    ]
    if len(by_tubes) > 1:
        blocks.append(_table("tubes", "Whole tubes", by_tubes, in_summary=True))
    blocks.append(_table("antibodies", "Single antibodies", by_antibodies))
    if result.follow_up:
        blocks += validation_blocks(result)
    blocks += [*model_blocks(result, model), *cohort_blocks(result)]
    return Report(job.headline, blocks, result.warnings, model_buttons(model), learning_paragraph(job, result))


def _recommended(best: PanelPoint, full: PanelPoint) -> Table:
    shares = {each.name: each.frequency for each in best.chosen}
    features = {name: parse_feature(name) for name in best.antibodies}
    rows: list[list[object]] = [[each.tube or "Any", each.label, shares.get(name)] for name, each in features.items()]
    stained = {each.tube for each in features.values()}
    rows += [[tube, "Scatters only", None] for tube in best.tubes if tube not in stained]
    note = f"{settledness(best)} It costs {best.cost:g}, against {full.cost:g} for the full panel."
    if best.tubes:
        note += " Scatters come with each tube."
    if best.unused:
        names = joined(best.unused) if len(best.unused) <= MAX_NAMES else plural(len(best.unused), "other")
        note += f" Left out, as the model never reads them: {names}."
    return main_table("recommended", "The recommended panel", ["Tube", "Antibody", "Share of folds"], rows, note)


def _by_tube(point: PanelPoint) -> str:
    tubes: dict[str | None, list[str]] = {tube: [] for tube in point.tubes}
    for feature in map(parse_feature, point.antibodies):
        tubes.setdefault(feature.tube, []).append(feature.label)
    return "; ".join(f"{tube}: {', '.join(labels)}" if tube else ", ".join(labels) for tube, labels in tubes.items())


def _row(point: PanelPoint, panel: str, training_form: str) -> dict[str, object]:
    if point.antibody_count <= MAX_NAMES:
        panel = Link(panel, f"{training_form}&{urlencode({'channels': point.channels}, doseq=True)}")
    return {
        "Tubes": point.tube_count,
        "Antibodies": point.antibody_count,
        "Cost": point.cost,
        "AUC" if point.c_index is None else "C index": point.ranking,
        "CI from": point.interval[0],
        "To": point.interval[1],
        **({} if point.errors is None else {"Errors": point.errors}),
        "Within margin": point.within_margin,
        "Folds that agree": point.agreement,
        "Panel": panel,
    }


def _table(key: str, title: str, rows: Sequence[dict[str, object]], *, in_summary: bool = False) -> Table:
    cells = [list(row.values()) for row in rows]
    return Table(
        key, title, list(rows[0]), cells, NOTE, wide=True, in_summary=in_summary, number_formats=NUMBER_FORMATS
    )
