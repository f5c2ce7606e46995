import django.db.models.deletion
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    dependencies = [
        ("analyses", "0003_partial_snapshots"),
        ("cohorts", "0005_one_type_and_level"),
        ("projects", "0002_names_and_submissions"),
    ]

    operations = [
        migrations.CreateModel(
            name="SnapshotComparison",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                (
                    "trail_position",
                    models.BigIntegerField(help_text="It takes account of every change up to this entry."),
                ),
                ("differences", apps.projects.documents.DocumentField(editable=False)),
                (
                    "cohort",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="cohorts.cohort",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("cohort", "digest"), name="one_comparison_of_a_digest")
                ],
            },
        ),
    ]
