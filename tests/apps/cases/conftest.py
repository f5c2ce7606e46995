import io
import json

import pytest
from django.core.management import call_command

from cytocore.flow.fcs_writer import write_deidentified
from cytocore.flow.simulation import simulate_patients

TUBES = ("T4", "T6")
EVENTS = 600


def write_tubes(folder, patient, name="", tubes=TUBES, events=EVENTS):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name or patient.sample_name}_{tube}.fcs" for tube in tubes]
    for tube, path in zip(tubes, paths, strict=True):
        with path.open("wb") as file:
            write_deidentified(patient.acquire(tube, events), file)
    return paths


class Lab:
    """A project whose commands and jobs go through real workers, on two tubes of simulated marrows."""

    write_tubes = staticmethod(write_tubes)

    def __init__(self, project, user, api, folder):
        self.project, self.user, self.api, self.folder = project, user, api, folder
        self.inbox = folder / "inbox"
        self.inbox.mkdir()
        people = simulate_patients(28, seed=1)
        self.ill = [each for each in people if each.blast_share > 0.2]
        self.healthy = [each for each in people if each.label == "normal"]

    def command(self, *arguments):
        output = io.StringIO()
        call_command(*map(str, arguments), project=str(self.project.pk), user=self.user.username, stdout=output)
        return output.getvalue()

    def import_study(self, samples, events=EVENTS):
        rows = ["file,patient,sample,label,visit"]
        for each in samples:
            for path in write_tubes(self.folder / "study", each, events=events):
                rows.append(f"{path.name},{each.name},{each.sample_name},{each.label},day {28 * each.visit}")
        (self.folder / "study/sheet.csv").write_text("\n".join(rows))
        self.command("import_flow", self.folder / "study", "--cohort=study", "--preset=dream6")

    def run(self, kind, **params):
        return json.loads(self.command("run_job", kind, "--cohort=study", "--json", "--params", json.dumps(params)))

    def train(self):
        """The last four of each class stay for cases."""
        self.import_study(self.ill[:-4] + self.healthy[:-4])
        self.model = self.run("train", label="label", method="mean_lda", folds=2, repeats=1)["model"]

    def set_status(self, status):
        assert self.api.patch(f"/api/v1/models/{self.model}/", {"status": status}, "json").status_code == 200

    def watch_once(self):
        return self.command("watch", self.inbox, "--cohort=cases", f"--model={self.model}", "--once")

    def cases(self):
        return {case["code"]: case for case in self.api.get("/api/v1/cases/").json()["results"]}

    def problems(self):
        files = self.api.get("/api/v1/case-files/").json()["results"]
        return {file["name"]: file for file in files if file["problem"]}

    def sign(self, case, **review):
        return self.api.post(f"/api/v1/cases/{case['id']}/sign/", review, "json")


@pytest.fixture
def lab(worker, project, member, api_as, tmp_path, monkeypatch):
    monkeypatch.setattr("apps.cases.services.folders.STILL_SECONDS", 0)
    monkeypatch.setattr("apps.cases.services.folders.STILL_SECONDS_OF_A_TABLE", 0)
    user = member("owner")
    return Lab(project, user, api_as(user), tmp_path)
