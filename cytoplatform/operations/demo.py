"""The demo's project, made by the same commands that a user would type."""

import json
from io import StringIO
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import call_command
from rich.console import Console

from apps.cohorts.models import Cohort
from apps.jobs.models import Job, Status
from apps.projects.services import ensure_default_owner, find_project

PROJECT = "Demo (simulated)"
STUDY, NEW_PATIENTS, EXPRESSION = "Simulated AML study", "Simulated new patients", "Simulated expression"


def complete_demo() -> None:
    """Do each step that has not been done, so that an interrupted demo carries on."""
    demo = _Demo(find_project(ensure_default_owner(), PROJECT, create=True).pk)
    demo.heading("1. A simulated leukaemia study: 80 patients, with 8 tubes of flow cytometry each")
    demo.import_flow(STUDY, patients=80, seed=1)
    folds = {"label": "label", "folds": 5, "repeats": 2}
    demo.heading("2. How well do three methods find AML in patients that they have not seen?")
    demo.analyse("cross_validate", STUDY, methods=["mean_lasso", "edf_lasso", "mean_lda"], **folds)
    demo.heading("3. Which few markers does a model need?")
    training = demo.analyse("train", STUDY, method="mean_lasso", **folds)
    demo.heading("4. Would fewer tubes do?")
    demo.analyse("reduce_panel", STUDY, method="mean_lasso", **folds)
    demo.heading("5. What does the model say of six new simulated patients?")
    demo.import_flow(NEW_PATIENTS, patients=6, seed=2)
    demo.analyse("predict", NEW_PATIENTS, model=training.result["model"])
    demo.heading("6. Which subgroups does a simulated expression matrix hold, and which genes mark them?")
    demo.import_expression(EXPRESSION)
    demo.analyse("bayes_abc", EXPRESSION)
    demo.heading(f'Each result, with its figures and tables, is in the site\'s project "{PROJECT}".')


class _Demo:
    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
        self.console = Console(markup=False, highlight=False)

    def heading(self, text: str) -> None:
        self.console.print(f"\n{text}", style="bold", soft_wrap=not self.console.is_terminal)

    def import_flow(self, cohort: str, patients: int, seed: int) -> None:
        if self._lacks(cohort):
            with TemporaryDirectory() as folder:
                call_command("simulate_flow", folder, patients=patients, events=1000, seed=seed, stdout=StringIO())
                self._run("import_flow", cohort, folder, f"--sheet={folder}/sheet.csv", "--preset=dream6")
        self._tell("import_flow", cohort)

    def import_expression(self, cohort: str) -> None:
        if self._lacks(cohort):
            with TemporaryDirectory() as folder:
                call_command("simulate_expression", folder, stdout=StringIO())
                self._run("import_expression", cohort, f"{folder}/matrix.tsv", f"--sheet={folder}/sheet.csv")
        self._tell("import_expression", cohort)

    def analyse(self, kind: str, cohort: str, **params: Any) -> Job:
        if not self._done(kind, cohort).exists():
            self._run("run_job", cohort, kind, f"--params={json.dumps(params)}")
        self._tell(kind, cohort)
        return self._done(kind, cohort)[0]

    def _done(self, kind: str, cohort: str) -> Any:
        return Job.objects.filter(project=self.project_id, kind=kind, subject=cohort, status=Status.SUCCEEDED).order_by(
            "pk"
        )

    def _lacks(self, cohort: str) -> bool:
        return not Cohort.objects.filter(project=self.project_id, name=cohort).exists()

    def _run(self, command: str, cohort: str, *arguments: str) -> None:
        place = [f"--cohort={cohort}", f"--project={self.project_id}"]
        call_command(command, *arguments, *place, "--json", stdout=StringIO())

    def _tell(self, kind: str, cohort: str) -> None:
        if job := self._done(kind, cohort).first():
            self.console.print(job.headline, soft_wrap=not self.console.is_terminal)
