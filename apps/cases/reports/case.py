"""The words of a case's report, which its page and its PDF share."""

from apps.cases.findings import Findings
from apps.cases.models import Case
from apps.diagnosis.reports.cautions import caveats, model_cautions
from apps.diagnosis.reports.patient import model_facts

MOST_EVALUATIONS = 3
RESEARCH_USE = "For research use only. Not for making a diagnosis or choosing a treatment."
MARKERS_NOTE = (
    "The mean of all cells, in the instrument's units, against the range that holds 95% of normal marrows. "
    "A star marks what drove the call."
)


def call_in_words(case: Case, findings: Findings) -> str:
    return f"{case.call} ({findings.strength})" if case.call else "withheld"


def plots_note(findings: Findings) -> str:
    if not findings.normals:
        return "The sample's cells. There are no normal marrows to draw them over."
    return (
        "Grey: the sample's cells. Orange: its abnormal cells, where it has more than normal marrows do. "
        f"Blue: the outlines of 60% and 95% of the cells of {findings.normals} normal marrows."
    )


def model_in_words(case: Case) -> dict[str, str]:
    facts = model_facts(case.model)
    named = {"Name": f"{case.model.name} (no. {case.model_id}, {case.model.digest[:12]})"}
    latest = case.model.evaluations.values_list("headline", flat=True)[:MOST_EVALUATIONS]
    evaluated = {"Evaluations": "\n".join(latest) or "None on other cohorts"}
    return {name: cell.text for name, cell in facts.shown} | named | evaluated


def cautions(case: Case, findings: Findings) -> list[str]:
    """What holds the case, then the rest. The model's are today's: it may have failed an evaluation since."""
    return list(dict.fromkeys([*case.reasons, *findings.warnings, *model_cautions(case.model), *caveats(case.model)]))


def rounded(value: float) -> str:
    if abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2f}"
