"""Runs the tutorial of docs/api.md as it is written."""

import csv
import os
import re
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command

from apps.projects.models import User
from apps.projects.services import issue_token

CHECKOUT = Path(__file__).parents[3]
TUTORIAL = (CHECKOUT / "docs/api.md").read_text()


@pytest.mark.parametrize(("language", "program"), [("sh", ["bash", "-euo", "pipefail"]), ("python", [sys.executable])])
def test_the_tutorial_leads_from_upload_to_prediction(language, program, worker, live_server, tmp_path):
    if language == "sh" and not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl and jq are not on PATH")
    for seed, (name, patients) in enumerate({"study": 20, "new": 4}.items()):
        call_command("simulate_flow", str(tmp_path / name), patients=patients, events=200, seed=seed, stdout=StringIO())
        shutil.make_archive(tmp_path / name, "zip", tmp_path, name)
    token = issue_token(user=User.objects.create_user("analyst", password="a long password"), name="tutorial")
    login = {"CYTO_URL": live_server.url, "CYTO_USER": "analyst", "CYTO_PASSWORD": "a long password", "no_proxy": "*"}
    login |= {"CYTO_TOKEN": token.secret, "PYTHONPATH": str(CHECKOUT)}
    (script,) = re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)

    run = subprocess.run([*program, "-c", script], cwd=tmp_path, env=os.environ | login, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    with (tmp_path / "new/sheet.csv").open() as sheet:
        patients = {row["patient"] for row in csv.DictReader(sheet)}
    assert set(re.findall(r"^(SIM\d+) \D+ [\d.e-]+$", run.stdout, re.MULTILINE)) == patients
