"""The demo's project, made by the same commands that a user would type."""

import json
import sys
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import call_command

from apps.cohorts.models import Cohort
from apps.jobs.models import Job, Status
from apps.projects.services import ensure_default_owner, find_project

PROJECT = "Demo (simulated)"
STUDY, NEW_PATIENTS, EXPRESSION = "Simulated AML study", "Simulated new patients", "Simulated expression"


def complete_demo() -> None:
    """Do each step that has not been done, so that an interrupted demo carries on."""
    project = find_project(ensure_default_owner(), PROJECT, create=True)
    demo = _Demo(project.pk)
    demo.import_flow(STUDY, patients=80, seed=1)
    methods = ["mean_lasso", "edf_lasso", "mean_lda"]
    demo.analyse("cross_validate", STUDY, label="label", methods=methods, folds=5, repeats=2)
    training = demo.analyse("train", STUDY, label="label", method="mean_lasso")
    demo.import_flow(NEW_PATIENTS, patients=6, seed=2)
    demo.analyse("predict", NEW_PATIENTS, model=training.result["model"])
    demo.import_expression(EXPRESSION)
    demo.analyse("bayes_abc", EXPRESSION)
    print()


class _Demo:
    def __init__(self, project_id: int) -> None:
        self.project_id = project_id

    def import_flow(self, cohort: str, patients: int, seed: int) -> None:
        if self._lacks(cohort):
            with TemporaryDirectory() as folder:
                call_command("simulate_flow", folder, patients=patients, events=1000, seed=seed, stdout=StringIO())
                self._import("import_flow", Path(folder), Path(folder), cohort, "--preset=dream6")

    def import_expression(self, cohort: str) -> None:
        if self._lacks(cohort):
            with TemporaryDirectory() as folder:
                call_command("simulate_expression", folder, stdout=StringIO())
                self._import("import_expression", Path(folder, "matrix.tsv"), Path(folder), cohort)

    def analyse(self, kind: str, cohort: str, **params: Any) -> Job:
        done = Job.objects.filter(project=self.project_id, kind=kind, status=Status.SUCCEEDED).order_by("pk")
        if job := done.first():
            print(f"{job}. {job.headline}")
            return job
        print(f"\n{cohort}: {kind}", file=sys.stderr)
        call_command("run_job", kind, cohort=cohort, params=json.dumps(params), project=str(self.project_id))
        return done[0]

    def _lacks(self, cohort: str) -> bool:
        return not Cohort.objects.filter(project=self.project_id, name=cohort).exists()

    def _import(self, command: str, data: Path, folder: Path, cohort: str, *arguments: str) -> None:
        print(f"\n{cohort}: {command}", file=sys.stderr)
        result = StringIO()
        place = [f"--sheet={folder / 'sheet.csv'}", f"--cohort={cohort}", f"--project={self.project_id}"]
        call_command(command, str(data), *place, *arguments, "--json", stdout=result)
        print(json.loads(result.getvalue())["headline"])
