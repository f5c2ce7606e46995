"""A project with a row in every table, made by commands and real workers from simulated data."""

import csv
import json
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from django.core.management import call_command
from django.utils import timezone

from apps.cases.models import Arrival, Case
from apps.cases.services.progress import advance
from apps.cases.services.review import sign
from apps.catalog.models import Citation, Gene, GeneSet
from apps.cohorts.models import Cohort, Patient
from apps.diagnosis.models import Evaluation, Prediction
from apps.flow.models import AdjustedGate, BatchCorrection, MarkerAlias, Tube
from apps.imports import services as imports
from apps.imports import staging
from apps.jobs.models import Job
from apps.populations.services import save_set
from apps.projects.models import Membership, Project, Role, User
from apps.projects.services import create_project, issue_token
from benchmarks.harness.installation import until

SECRET = "hush"  # in every name and id of the project
FILE_NAME = "realname"  # in the name of every original file


@dataclass
class World:
    project: Project
    users: dict[str, User]
    folder: Path
    secret = SECRET
    file_name = FILE_NAME

    def command(self, *arguments):
        output = StringIO()
        place = {"project": str(self.project.pk), "user": self.users["owner"].username}
        call_command(*map(str, arguments), "--json", **place, stdout=output)
        return json.loads(output.getvalue())

    def run(self, kind, cohort, **params):
        return self.command("run_job", kind, "--cohort", cohort, "--params", json.dumps(params))

    def import_flow(self, cohort):
        return self.command("import_flow", self.folder / "flow", "--cohort", cohort, "--preset", "dream6")


def populated(folder):
    users = {role: User.objects.create(username=f"{SECRET}-{role}") for role in Role.values}
    owner = users["owner"]
    project = create_project(user=owner, name=f"{SECRET} project")
    Membership.objects.bulk_create(Membership(project=project, user=users[role], role=role) for role in Role.values[:3])
    issue_token(user=owner, name=f"{SECRET} token")
    world, cohort = World(project, users, folder), f"{SECRET} cohort"

    labels = _write_flow(folder / "flow")
    world.import_flow(cohort)
    model = world.run("train", cohort, label="label", method="mean_lda", name=f"{SECRET} model", folds=2)["model"]
    world.run("predict", cohort, model=model)
    _sign_a_case(world, Prediction.objects.filter(sample__patient=Patient.objects.last()).first())
    tested = {"cohort": SECRET, "date": "2026-01-01", "outcome": "failed", "headline": SECRET}
    Evaluation.objects.create(project=project, model_id=model, **tested)
    world.run("cross_validate", cohort, label="label", methods=["mean_lda"], folds=2, repeats=1)
    world.run("find_populations", cohort, tubes=["T4"], populations=3)
    save_set(user=owner, job=Job.objects.latest("pk"), name=SECRET)
    world.run("export_cells", cohort, format="fcs", tubes=["T4"])

    table = folder / f"{SECRET}.csv"
    rows = [f"{patient},{number / 7},{number % 3 / 11}" for number, patient in enumerate(labels)]
    table.write_text("\n".join(["patient,T1:CD3,T1:CD4", *rows]))
    world.command("import_features", table, "--cohort", f"{SECRET} table", "--study", cohort)
    draft = imports.create_import(user=owner, project=project, kind="import_features", cohort_name=cohort)
    imports.add_files(user=owner, draft=draft, files=list(staging.on_disk(table)))

    _write_matrix(folder / "expression", list(labels))
    world.command(
        "import_expression", folder / "expression/matrix.tsv", "--cohort", f"{SECRET} genes", "--study", cohort
    )
    world.run("bayes_abc", f"{SECRET} genes", components=2, clusters=2)

    tube = Tube.objects.last()
    gate = {"type": "rectangle", "name": SECRET, "axes": [{"channel": "SSC"}], "bounds": [[0, 1]]}
    AdjustedGate.objects.create(
        project=project, cohort=tube.sample.cohorts.last(), tube=tube, name=SECRET, content=gate
    )
    batches = {"annotation": SECRET, "reference": SECRET, "steps": [], "corrections": {}}
    genes = Cohort.objects.get(project=project, name=f"{SECRET} genes")
    BatchCorrection.objects.create(project=project, cohort=genes, job=Job.objects.latest("pk"), content=batches)
    MarkerAlias.objects.create(project=project, alias=SECRET, marker="CD3")
    gene = Gene.objects.first()
    GeneSet.objects.create(project=project, name=SECRET).genes.add(gene)
    Citation.objects.create(project=project, gene=gene, reference=SECRET)
    assert set(Job.objects.values_list("status", flat=True)) == {"succeeded"}
    return world


def _sign_a_case(world, prediction):
    owner, sample, now = world.users["owner"], prediction.sample, timezone.now()
    place = {"project": world.project, "cohort": prediction.job.snapshot.cohort}
    scored = {"model": prediction.model, "scoring": prediction.job, "prediction": prediction, "status": "scoring"}
    case = Case.objects.create(
        **place, **scored, user=owner, sample=sample, code=sample.code, waits_until=now, next_step=now
    )
    Arrival.objects.create(**place, name=f"{FILE_NAME}.pdf", outcome="unusable", problem="It holds no events.")
    advance(case.pk)
    until(lambda: Case.objects.filter(scored__isnull=False, next_step=None).exists())
    sign(user=owner, case=case, conclusion="other", comment=f"{sample.code} was seen.")


def _write_flow(folder):
    """Two tubes of each patient. Gives the patients' labels."""
    call_command("simulate_flow", str(folder), patients=12, events=200, stdout=StringIO(), stderr=StringIO())
    with (folder / "sheet.csv").open() as sheet:
        rows = list(csv.DictReader(sheet))
    kept = []
    for row in rows:
        original = folder / row["file"]
        if row["tube"] in ("T4", "T5"):
            row |= {"file": f"{FILE_NAME}{len(kept)}.fcs", "patient": f"{SECRET}{row['patient']}"}
            original.rename(folder / row["file"])
            kept.append(row)
        original.unlink(missing_ok=True)
    with (folder / "sheet.csv").open("w", newline="") as sheet:
        writer = csv.DictWriter(sheet, list(kept[0]))
        writer.writeheader()
        writer.writerows(kept)
    return {row["patient"]: row["label"] for row in kept}


def _write_matrix(folder, patients):
    call_command("simulate_expression", str(folder), samples=len(patients), stdout=StringIO())
    header, body = (folder / "matrix.tsv").read_text().split("\n", 1)
    (folder / "matrix.tsv").write_text("\t".join([header.split("\t")[0], *patients]) + "\n" + body)
