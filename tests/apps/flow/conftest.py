import numpy as np
import pytest

from cytocore.flow.fcs_writer import write_fcs

T_CELLS = ("CD45", "CD3", "CD4", "CD8")


class Bench:
    """A manager who writes small files, and imports and analyses them through real workers."""

    def __init__(self, project, user, folder):
        self.project, self.user, self.folder = project, user, folder
        self.random = np.random.default_rng(0)

    def fcs(self, name, markers=T_CELLS, *, levels=None, events=300, keywords=None):
        """Each channel lies around its level, which is 100 unless given by marker."""
        stains = ["", *markers]
        values = self.random.normal([(levels or {}).get(each, 100) for each in stains], 5, (events, len(stains)))
        described = dict(keywords or {})
        for number, stain in enumerate(stains, 1):
            detector = f"FL{number - 1}-A" if number > 1 else "FSC-A"
            described |= {
                f"$P{number}N": detector,
                f"$P{number}S": stain,
                f"$P{number}R": "1024",
                f"$P{number}E": "0,0",
            }
        with self.write(name, "").open("wb") as file:
            write_fcs(file, values.astype(np.float32), described)
        return self.folder / name

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(text)
        return path

    def attempt(self, path="", *sheets, cohort="c", commit=True, **options):
        from apps.imports.services import import_paths
        from apps.jobs.waiting import wait

        where = {"user": self.user, "project": self.project, "kind": "import_flow", "cohort": cohort}
        paths, sheets = [self.folder / path], [self.folder / sheet for sheet in sheets]
        return wait(import_paths(**where, paths=paths, sheets=sheets, options=options, commit=commit), 120)

    def load(self, *arguments, **options):
        """Each file's line of the result: outcome, sample, tube, events, notes."""
        job = self.attempt(*arguments, **options)
        assert (job.status, job.error) == ("succeeded", "")
        self.warnings = " ".join(job.result["warnings"])
        (files,) = (table for table in job.result["tables"] if table["key"] == "files")
        return {name: line for name, *line in files["rows"]}

    def run(self, kind, cohort="c", **params):
        from apps.analyses.services import queue_analysis
        from apps.jobs.waiting import wait

        job = wait(queue_analysis(user=self.user, cohort=self.cohort(cohort), kind=kind, params=params), 120)
        assert (job.status, job.error) == ("succeeded", "")
        return job

    def means(self, cohort="c", **params):
        return {
            row["sample"]: row["values"] for row in self.run("extract_features", cohort, **params).result["samples"]
        }

    def cohort(self, name="c"):
        from apps.cohorts.models import Cohort

        return Cohort.objects.get(name=name)

    def source(self, cohort="c"):
        from apps.analyses.snapshots import freeze

        return freeze(self.cohort(cohort)).dataset(None, ["events"])


@pytest.fixture
def bench(worker, project, member, tmp_path):
    return Bench(project, member("manager"), tmp_path)
