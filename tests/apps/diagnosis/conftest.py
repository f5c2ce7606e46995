import csv
import io

import numpy as np
import pytest
from django.core.management import call_command

FEATURES = [f"T{tube}:{label}" for tube in (1, 2) for label in ("FSC", f"CD{tube}3-PE", f"CD{tube}4-FITC")]


class Lab:
    """A user's way to the product: commands to import, and the API for jobs, served by real workers."""

    def __init__(self, project, user, api, folder):
        self.project, self.user, self.api, self.folder = project, user, api, folder

    def command(self, *arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), project=str(self.project.pk), user=self.user.username, stdout=output)
        return output.getvalue()

    def simulated_rows(self, patients=24, seed=0):
        """Every third patient has AML, which only T2:CD23-PE shows."""
        values = np.random.default_rng(seed).normal(size=(patients, len(FEATURES)))
        values[::3, FEATURES.index("T2:CD23-PE")] += 8
        return [
            {"patient": f"P{seed}-{number}", "label": "normal" if number % 3 else "AML"}
            | dict(zip(FEATURES, row.tolist(), strict=True))
            for number, row in enumerate(values)
        ]

    def import_rows(self, name, rows, *options):
        self.command("import_features", self.write(name, rows), "--cohort", name, *options)

    def annotate(self, name, rows):
        self.command("import_sheet", self.write(f"{name}-sheet", rows), "--cohort", name)

    def write(self, name, rows):
        with (self.folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return file.name

    def post(self, kind, cohort, **params):
        from apps.cohorts.models import Cohort

        cohort_id = Cohort.objects.get(project=self.project, name=cohort).pk
        return self.api.post("/api/v1/jobs/?wait=60", {"kind": kind, "cohort": cohort_id, "params": params}, "json")

    def job(self, kind, cohort, **params):
        job = self.post(kind, cohort, **params).json()
        for _ in range(3):  # a new worker may still be compiling
            if job.get("status") in ("queued", "running"):
                job = self.api.get(f"/api/v1/jobs/{job['id']}/?wait=60").json()
        assert job.get("status") == "succeeded", job
        return job

    def run(self, kind, cohort, **params):
        return self.job(kind, cohort, **params)["result"]

    def refusal(self, kind, cohort, **params):
        response = self.post(kind, cohort, **params)
        assert response.status_code == 400, response.json()
        (problem,) = response.json()["errors"]
        return f"{problem['field']}: {problem['message']}"


@pytest.fixture
def make_lab(worker, member, api_as, tmp_path):
    def make(project):
        user = member("owner", project)
        return Lab(project, user, api_as(user), tmp_path)

    return make


@pytest.fixture
def lab(make_lab, project):
    return make_lab(project)
