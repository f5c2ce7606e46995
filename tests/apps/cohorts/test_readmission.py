"""An old file does not bring a withdrawn patient back."""

import numpy as np
import pytest

from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.core.encoding import encode
from apps.expression.datasets import StoredMatrix
from apps.expression.models import Matrix
from apps.imports.services import import_paths
from apps.jobs.waiting import wait

EVENTS = "FSC-A,SSC-A,CD3\n" + "{0}1.5,{0}2.5,{0}3.5\n{0}4.5,{0}6.5,{0}5.5\n" * 10
DATA = {
    "import_features": {"t.csv": "patient,CD3\nAB11,1.5\nAB22,2.5\nAB33,3.5\n"},
    "import_expression": {"m.csv": "gene,AB11,AB22,AB33\nCD34,1.5,200.5,3.5\nKIT,2.5,100.5,4.5\n"},
    "import_flow": {f"AB{number}{number}.csv": EVENTS.format(number) for number in (1, 2, 3)},
}


@pytest.mark.parametrize("kind", DATA)
def test_a_withdrawn_patient_is_left_out_unless_readmitted(worker, project, member, tmp_path, kind):
    manager, folder, sheet = member("manager"), tmp_path / "data", tmp_path / "sheet.csv"
    folder.mkdir()
    for name, text in DATA[kind].items():
        (folder / name).write_text(text)
    sheet.write_text("patient,label\nAB11,AML\nAB22,normal\nAB33,AML\n")

    def load(cohort, **options):
        into = {"user": manager, "project": project, "cohort": cohort, "options": options}
        job = wait(import_paths(kind=kind, paths=[folder], sheets=[sheet], **into), 60)
        assert job.error == ""
        return encode(job.result).decode()

    load("first")
    withdraw(user=manager, patient=Patient.objects.get(code="AB22"))
    for cohort in "first", "second":
        result = load(cohort)
        assert "have withdrawn were left out: 1." in result
        assert "AB22" not in result
    assert set(Patient.objects.values_list("code", flat=True)) == {"AB11", "AB33"}
    for matrix in Matrix.objects.all():
        assert np.isnan(StoredMatrix(matrix).read(["gone"], [1], ["CD34", "KIT"]).log10).all()
    load("third", readmit=True)
    assert Patient.objects.filter(code="AB22").count() == 1
