"""The demo's project, made by the same commands that a user would type."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from django.core.management import call_command
from django.db.models import QuerySet
from rich.console import Console

from apps.audit.actors import acting
from apps.audit.models import Via
from apps.cases.models import Case, CaseStatus, WatchedFolder
from apps.cohorts.models import Cohort
from apps.diagnosis.models import ModelStatus, TrainedModel
from apps.diagnosis.services import set_status
from apps.jobs.models import Job, Status
from apps.projects.services import ensure_default_owner, find_project

PROJECT = "Demo (simulated)"
MODEL = "AML in marrow (simulated)"
STUDY = "Simulated AML study"
SECOND_INSTRUMENT = "Simulated second instrument"
CASES = "Simulated cases"
FOLLOW_UPS = "Simulated follow-ups"
EXPRESSION = "Simulated expression"


def complete_demo() -> None:
    """Do each step that has not been done, so that an interrupted demo carries on."""
    demo = _Demo()
    folds = {"label": "label", "folds": 5, "repeats": 2}

    demo.heading("1. A simulated leukaemia study: 80 patients, with 8 tubes of flow cytometry each")
    demo.import_flow(STUDY, patients=80, events=1000, seed=1)

    demo.heading("2. Which cells are in tube 6?")
    demo.analyse("find_populations", STUDY, tubes=["T6"], populations=12)

    demo.heading("3. How well do three methods find AML in patients that they have not seen?")
    demo.analyse("cross_validate", STUDY, methods=["mean_lasso", "edf_lasso", "mean_lda"], **folds)

    demo.heading("4. Which few markers does a model need, and would fewer tubes do?")
    training = demo.analyse("train", STUDY, method="mean_lasso", name=MODEL, **folds)
    model = TrainedModel.objects.only("pk").get(job=training).pk
    demo.analyse("reduce_panel", STUDY, method="mean_lasso", **folds)

    demo.heading("5. Does the model hold on a second simulated instrument, with other gains?")
    demo.import_flow(SECOND_INSTRUMENT, patients=20, events=1000, seed=3, instrument=2)
    demo.analyse("evaluate", SECOND_INSTRUMENT, model=model)

    demo.heading("6. The model is approved, and the files of six new simulated patients arrive in a folder")
    demo.fill_worklist(CASES, model, patients=6, events=2000, seed=2)

    demo.heading("7. How much disease is left in six simulated patients after treatment?")
    demo.import_flow(FOLLOW_UPS, patients=12, events=15_000, seed=4, follow_ups=3)
    demo.analyse("residual_disease", FOLLOW_UPS, normal="label = normal", diagnosis="visit = day 0")

    demo.heading("8. Which subgroups does a simulated expression matrix hold, and which genes mark them?")
    demo.import_expression(EXPRESSION)
    demo.analyse("bayes_abc", EXPRESSION)

    demo.heading(f'Each result, with its figures and tables, is in the site\'s project "{PROJECT}".')


class _Demo:
    def __init__(self) -> None:
        self.user = ensure_default_owner()
        self.project = find_project(self.user, PROJECT, create=True)
        self.console = Console(markup=False, highlight=False)

    def heading(self, text: str) -> None:
        self._say(f"\n{text}", style="bold")

    def import_flow(self, cohort: str, **simulation: int) -> None:
        if self._lacks(cohort):
            with _simulated("simulate_flow", **simulation) as folder:
                self._run("import_flow", cohort, folder, f"--sheet={folder}/sheet.csv", "--preset=dream6", "--json")
        self._tell("import_flow", cohort)

    def import_expression(self, cohort: str) -> None:
        if self._lacks(cohort):
            with _simulated("simulate_expression") as folder:
                self._run("import_expression", cohort, f"{folder}/matrix.tsv", f"--sheet={folder}/sheet.csv", "--json")
        self._tell("import_expression", cohort)

    def analyse(self, kind: str, cohort: str, **params: object) -> Job:
        if not self._done(kind, cohort).exists():
            self._run("run_job", cohort, kind, f"--params={json.dumps(params)}", "--json")
        self._tell(kind, cohort)
        return self._done(kind, cohort).earliest("pk")

    def fill_worklist(self, cohort: str, model_id: int, **simulation: int) -> None:
        cases = Case.objects.filter(project=self.project, cohort__name=cohort)
        folders = WatchedFolder.objects.filter(project=self.project, cohort__name=cohort)
        was_interrupted = folders.exists()
        if self._lacks(cohort) or was_interrupted:
            model = TrainedModel.objects.get(pk=model_id)
            with acting(lambda: self.user.pk, Via.COMMAND):
                set_status(user=self.user, model=model, status=ModelStatus.APPROVED)
            with _simulated("simulate_flow", **simulation) as folder:
                Path(folder, "sheet.csv").unlink()  # new cases come without a diagnosis
                self._run("watch", cohort, folder, f"--model={model_id}", "--once")
            folders.delete()  # or the worklist would warn that nobody watches a folder which is gone
        self._say(f"{cases.exclude(status=CaseStatus.SIGNED).count()} cases wait for your review under Cases.")

    def _done(self, kind: str, cohort: str) -> QuerySet[Job]:
        return Job.objects.filter(project=self.project, kind=kind, subject=cohort, status=Status.SUCCEEDED)

    def _lacks(self, cohort: str) -> bool:
        return not Cohort.objects.filter(project=self.project, name=cohort).exists()

    def _run(self, command: str, cohort: str, *arguments: str) -> None:
        call_command(command, *arguments, f"--cohort={cohort}", f"--project={self.project.pk}", stdout=StringIO())

    def _tell(self, kind: str, cohort: str) -> None:
        if job := self._done(kind, cohort).order_by("pk").first():
            self._say(job.headline)

    def _say(self, text: str, style: str | None = None) -> None:
        self.console.print(text, style=style, soft_wrap=not self.console.is_terminal)


@contextmanager
def _simulated(command: str, **simulation: int) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        call_command(command, folder, **simulation, stdout=StringIO())
        yield folder
