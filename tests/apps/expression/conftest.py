import pytest

from cytocore.expression.simulation import simulate_expression, write_cohort


class Lab:
    """A manager who imports and analyses through real workers."""

    def __init__(self, project, user, folder):
        self.project, self.user, self.folder = project, user, folder

    def load(self, cohort, path, *sheets, commit=True, **options):
        from apps.imports.services import import_paths
        from apps.jobs.waiting import wait

        where = {"user": self.user, "project": self.project, "kind": "import_expression", "cohort": cohort}
        return wait(import_paths(**where, paths=[path], sheets=list(sheets), options=options, commit=commit), 120)

    def simulate(self, cohort, seed=0, samples=40):
        simulated, folder = simulate_expression(samples, seed=seed), self.folder / cohort
        write_cohort(simulated, folder)
        assert self.load(cohort, folder / "matrix.tsv", folder / "sheet.csv").error == ""
        return simulated

    def run(self, kind, cohort, **params):
        from apps.analyses.services import queue_analysis
        from apps.cohorts.models import Cohort
        from apps.jobs.waiting import wait

        cohort = Cohort.objects.get(name=cohort)
        params = {"resamples": 10} | params if kind == "bayes_abc" else params
        job = wait(queue_analysis(user=self.user, cohort=cohort, kind=kind, params=params), 120)
        assert (job.status, job.error) == ("succeeded", "")
        return job

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path


@pytest.fixture
def lab(worker, project, member, tmp_path):
    return Lab(project, member("manager"), tmp_path)
