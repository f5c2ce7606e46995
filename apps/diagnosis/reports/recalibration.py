"""The report of a recalibration."""

from apps.diagnosis.reports.tables import left_out_blocks, main_table, sample_link
from apps.diagnosis.reports.training import model_buttons, model_of
from apps.diagnosis.reports.wording import patients
from apps.diagnosis.results.applying import RecalibrationResult
from apps.jobs.models import Job
from apps.jobs.reports.blocks import Report


def recalibration_report(job: Job, result: RecalibrationResult) -> Report:
    calls = main_table(
        "calls",
        "Calls before and after",
        ["Sample", "Patient", "Class", "Before", "After"],
        [[sample_link(row), row.patient, row.label, row.before, row.after] for row in result.samples],
        "Each patient is called by a recalibration on other patients.",
    )
    methods = (
        f"The model's scores were recalibrated on local patients ({patients(result.recalibrated.patients_by_class)}) "
        "by Platt scaling, with a prior at no change and with the classes weighted to their shares in training. "
    )
    if sensitivity := result.recalibrated.sensitivity:
        methods += f"The threshold was then set for a sensitivity of {sensitivity:.1%}. "
    methods += f"Errors were estimated by cross-validation over patients. Analyses used Cytoplatform {job.version}."
    blocks = [calls, *left_out_blocks(result.left_out)]
    return Report(job.headline, blocks, result.warnings, model_buttons(model_of(job)), methods)
