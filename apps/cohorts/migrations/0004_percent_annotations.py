import django.db.models.deletion
from django.db import migrations, models


def owner(model: str) -> models.Field:
    return models.ForeignKey(
        model, django.db.models.deletion.CASCADE, blank=True, null=True, db_index=False, related_name="annotations"
    )


class Migration(migrations.Migration):
    dependencies = [("cohorts", "0003_forget_moved_models")]

    operations = [
        migrations.AddField(
            "annotation", "is_percent", models.BooleanField(db_default=False, default=False, editable=False)
        ),
        migrations.AlterField("annotation", "patient", owner("cohorts.patient")),
        migrations.AlterField("annotation", "sample", owner("cohorts.sample")),
    ]
