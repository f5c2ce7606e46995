"""The manual's `sh` and `python` blocks run as they are written. What cannot run here is in `text` blocks."""

import re
import shlex
from io import StringIO
from pathlib import Path

from django.core.management import call_command

import cytocore
from apps.cases.models import Case, CaseStatus
from apps.diagnosis.models import TrainedModel
from apps.jobs.models import Job, Status
from apps.projects.services import ensure_default_owner

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def run_commands(text):
    """In this process, which spares each command the start of Django. The jobs run in real workers."""
    for line in "".join(blocks("sh", text)).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "./run", line
        call_command(*arguments, stdout=StringIO())


def test_the_tutorial_ends_in_a_signed_report_and_every_guide_runs(worker, admin_as, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    browser = admin_as(ensure_default_owner())
    up_to_approval, after_approval = (DOCS / "tutorial.md").read_text().split("## 5. Approve it")

    run_commands(up_to_approval)
    card = browser.get(TrainedModel.objects.get().get_absolute_url()).text
    browser.post(re.search(r'action="([^"]+)">.*>Approve</button>', card)[1])
    run_commands(after_approval)
    assert Case.objects.count() == 4
    case = Case.objects.filter(status=CaseStatus.TO_REVIEW)[0]
    browser.post(case.get_absolute_url(), {"conclusion": case.call, "amends": 0})
    signed = browser.get(case.get_absolute_url()).text
    report = browser.get(re.search(r'href="([^"]+)">Version 1 \(PDF\)', signed)[1])
    assert report.getvalue().startswith(b"%PDF")
    for address in ("/admin/", "/admin/jobs/job/"):  # the cases' own jobs do not bury the analyses
        assert re.findall(r">(Training|Prediction): ", browser.get(address).text) == ["Training"]
    assert "Prediction: " in browser.get("/admin/jobs/job/?kind=all").text

    for guide in sorted(DOCS.glob("guides/*.md")):
        jobs_before = Job.objects.count()
        run_commands(guide.read_text())
        assert Job.objects.count() > jobs_before, guide.name
    assert not Job.objects.filter(status=Status.FAILED).exists()


def test_the_librarys_page_runs_and_gives_every_public_name(capsys):
    page = (DOCS / "cytocore.md").read_text()
    exec("".join(blocks("python", page)), {})
    assert "CD34" in capsys.readouterr().out
    assert [name for name in cytocore.__all__ if f"`{name}" not in page] == []
