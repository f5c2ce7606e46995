"""The report of a cross-validation, and the parts of it that other reports show, whatever the target."""

from collections.abc import Iterator, Mapping
from functools import partial

from apps.diagnosis.reports.buttons import next_steps
from apps.diagnosis.reports.methods import learning_paragraph
from apps.diagnosis.reports.performance import call_blocks, performance_blocks
from apps.diagnosis.reports.survival import concordance_blocks, hazard_blocks, risk_blocks
from apps.diagnosis.reports.tables import NUMBER_FORMATS, left_out_blocks
from apps.diagnosis.reports.wording import title
from apps.diagnosis.results.learning import ClassReport, CohortResult, CrossValidationResult, Validated
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Block, Figure, Report, Table
from cytocore.evaluation.performance_figures import draw_permutations
from cytocore.evaluation.results import Chosen, PermutationTest

FEW_FEATURES, MANY_FEATURES = 10, 60


def cross_validation_report(job: Job, result: CrossValidationResult) -> Report:
    blocks = [*validation_blocks(result), _chosen(result.validated), *cohort_blocks(result)]
    return Report(job.headline, blocks, result.warnings, next_steps(job, result), learning_paragraph(job, result))


def validation_blocks(result: CohortResult) -> Iterator[Block]:
    """How well the methods did. No block names a sample, but the download of the score histograms does."""
    report = result.validated
    if report is None:
        yield from hazard_blocks(result.hazard_ratios)
        return
    if isinstance(report, ClassReport):
        yield from performance_blocks(report)
    elif result.follow_up:
        yield from concordance_blocks(report, result.follow_up)
        yield from hazard_blocks(result.hazard_ratios)
    if len(report.methods) > 1:
        yield _comparisons(report, result.measure)
    if tests := {name: found.permutation_test for name, found in report.methods.items() if found.permutation_test}:
        yield _permutations(tests, result.measure)


def cohort_blocks(result: CohortResult) -> Iterator[Block]:
    """What concerns single samples and annotations."""
    if report := result.validated:
        yield from call_blocks(report) if isinstance(report, ClassReport) else risk_blocks(report)
    if result.confounding:
        yield Table(
            "confounding",
            "Can the label be told from an annotation alone?",
            ["Annotation", "Values", "AUC", "p", "Tells the label"],
            [[row.annotation, row.levels, row.auc_roc, row.p_value, row.confounded] for row in result.confounding],
            "Each patient is scored by the classes of the others with the same value; p is from a chi-square test.",
            wide=True,
            number_formats=NUMBER_FORMATS,
        )
    yield from left_out_blocks(result.left_out)


def is_dense(chosen: Chosen) -> bool:
    """A method that keeps nearly every feature is told by its largest weights."""
    in_every_fold = sum(row.frequency == 1 for row in chosen.features)
    if in_every_fold == len(chosen.features):
        return in_every_fold > FEW_FEATURES
    return in_every_fold > MANY_FEATURES


def _chosen(report: Validated) -> Table:
    columns, shares = [], []
    for name, found in report.methods.items():
        dense = is_dense(found.chosen)
        columns.append(f"{title(name)} *" if dense else title(name))
        markers = found.chosen.leading_markers if dense else found.chosen.markers
        shares.append({row.name: row.frequency for row in markers})
    note = "The share of folds whose model uses it."
    if any(column.endswith("*") for column in columns):
        note += " * Uses nearly all, so this counts the ten largest weights."
    totals = {name: sum(each.get(name, 0) for each in shares) for own in shares for name in own}
    rows = [[name, *(each.get(name) for each in shares)] for name in sorted(totals, key=lambda n: (-totals[n], n))]
    heading = "How often each marker is chosen"
    return Table("chosen", heading, ["Marker", *columns], rows, note, wide=len(columns) > 1, number_formats={"": ".0%"})


def _comparisons(report: Validated, measure: str) -> Table:
    names = list(report.methods)
    p_values = {(pair.b, pair.a): pair.p_value for pair in report.comparisons}
    return Table(
        "delong",
        f"Do the methods differ in {measure}? DeLong's p-values",
        ["Method", *map(title, names[:-1])],
        [[title(row), *(p_values.get((row, column)) for column in names[:-1])] for row in names[1:]],
        "Two-sided, on all the repeats together, and not corrected for the number of pairs.",
        number_formats={"": ".2g"},
        wide=True,
        in_summary=True,
    )


def _permutations(tests: Mapping[str, PermutationTest], measure: str) -> Figure:
    rows = [[name, area] for name, test in tests.items() for area in test.null_areas]
    return Figure(
        "permutations",
        "Permutation test",
        partial(draw_permutations, tests=tests, measure=measure),
        Table("permutations", "", ["Method", f"{measure} on shuffled labels"], rows),
        "Grey: shuffled labels. Line: the first repeat with the true labels.",
        wide=len(tests) > 1,
    )
