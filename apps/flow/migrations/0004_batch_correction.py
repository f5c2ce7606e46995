import django.db.models.deletion
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    dependencies = [
        ("cohorts", "0003_forget_moved_models"),
        ("flow", "0003_adjusted_gates"),
        ("jobs", "0002_titles_and_artifacts"),
        ("projects", "0002_names_and_submissions"),
    ]

    operations = [
        migrations.CreateModel(
            name="BatchCorrection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content", apps.projects.documents.DocumentField(editable=False)),
                (
                    "cohort",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.cohort"
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        help_text="That measured it.",
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="jobs.job",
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
                "ordering": ["pk"],
            },
        ),
    ]
