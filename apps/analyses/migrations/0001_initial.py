"""Adopts tables that the cohorts app made."""

import django.db.models.deletion
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0002_rename_moved_tables"),
        ("jobs", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="Snapshot",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("content", apps.projects.documents.DocumentField(editable=False)),
                        ("digest", models.CharField(max_length=64)),
                        ("size", models.PositiveIntegerField(help_text="The number of samples.")),
                        (
                            "withdrawn",
                            models.PositiveIntegerField(
                                default=0, help_text="How many of its samples were withdrawn since."
                            ),
                        ),
                        (
                            "cohort",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="snapshots",
                                to="cohorts.cohort",
                            ),
                        ),
                        (
                            "job",
                            models.OneToOneField(
                                on_delete=django.db.models.deletion.CASCADE, related_name="snapshot", to="jobs.job"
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
                        "ordering": ["-pk"],
                    },
                ),
            ]
        )
    ]
