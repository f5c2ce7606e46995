from typing import Any

from django.db import migrations

WORSE = 0.2
UNVALIDATED = 0.9


def list_evaluations(apps: Any, schema_editor: Any) -> None:
    evaluation = apps.get_model("diagnosis", "Evaluation")
    uses = apps.get_model("diagnosis", "ModelUse").objects.filter(job__kind="evaluate", job__status="succeeded")
    for use in uses.order_by("job_id").iterator(chunk_size=10):
        job, validation = use.job, use.model.card["origin"]["validation"] or {}
        found = job.result["methods"][job.result["method"]]
        expected = validation.get("balanced_accuracy") or UNVALIDATED
        if "do not hold" in job.headline or found.get("balanced_accuracy", expected) < expected - WORSE:
            outcome = "failed"
        else:
            outcome = "held" if found.get("auc_roc_ci", [0])[0] > 0.5 else "inconclusive"
        evaluation.objects.create(
            project_id=job.project_id,
            model_id=use.model_id,
            job_id=job.pk,
            cohort=job.subject,
            date=job.created.date(),
            outcome=outcome,
            headline=job.headline,
        )


class Migration(migrations.Migration):
    dependencies = [("diagnosis", "0002_withholding_and_versions")]

    operations = [migrations.RunPython(list_evaluations, migrations.RunPython.noop)]
