import django.db.models.deletion
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    dependencies = [
        ("cohorts", "0003_forget_moved_models"),
        ("flow", "0002_point_to_files"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="channel",
            name="is_state",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="It tells what a cell is doing, as pS6 does, and not which type it is.",
                verbose_name="state",
            ),
        ),
        migrations.AddField(
            model_name="setup",
            name="inherited",
            field=models.BooleanField(
                db_default=False,
                default=False,
                editable=False,
                help_text="Copied from a larger cohort, and unchanged since.",
            ),
        ),
        migrations.AddField(
            model_name="tube",
            name="value_scale",
            field=models.CharField(
                blank=True,
                db_default="",
                editable=False,
                help_text="What its values showed, if anything.",
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="AdjustedGate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=100)),
                ("content", apps.projects.documents.DocumentField(editable=False)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.cohort"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "tube",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="adjusted_gates", to="flow.tube"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(fields=("cohort", "tube", "name"), name="one_adjustment_of_a_gate")
                ],
            },
        ),
    ]
