from apps.analyses.withdrawal.services import withdraw
from apps.cohorts.models import Patient
from apps.jobs.models import Job


def test_a_held_out_site_leaves_the_result_with_its_last_patient(lab):
    rows = lab.simulated_rows(27)
    for number, row in enumerate(rows):
        row["site"] = {0: "Lonely", 1: "Pairton", 2: "Pairton"}.get(number, "AB"[number % 2])
    lab.import_rows("aml", rows)
    job = lab.job("cross_validate", "aml", methods=["mean_lda"], hold_out="site")
    assert "Lonely" in str(job["result"]) and "Pairton" in str(job["result"])

    withdraw(user=lab.user, patient=Patient.objects.get(code="P0-0"))
    assert "Lonely" not in str(Job.objects.get(pk=job["id"]).result)
    for code in "P0-1", "P0-2":
        withdraw(user=lab.user, patient=Patient.objects.get(code=code))
    result = Job.objects.get(pk=job["id"]).result
    assert "Pairton" not in str(result)
    assert [row["site"] for row in result["methods"]["mean_lda"]["by_site"]] == ["A", "B"]
