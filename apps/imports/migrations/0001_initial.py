"""Adopts tables that the cohorts app made."""

import django.db.models.deletion
import django.db.models.functions.text
from django.conf import settings
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0002_rename_moved_tables"),
        ("files", "0001_initial"),
        ("jobs", "0001_initial"),
        ("projects", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.CreateModel(
                    name="FeatureSet",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("name", models.CharField(max_length=200)),
                        ("features", apps.projects.documents.DocumentField(editable=False)),
                        ("width", models.PositiveIntegerField(editable=False, verbose_name="number of features")),
                        ("created", models.DateTimeField(auto_now_add=True)),
                        (
                            "project",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                            ),
                        ),
                    ],
                    options={
                        "verbose_name": "feature table",
                        "ordering": ["name", "pk"],
                    },
                ),
                migrations.CreateModel(
                    name="FeatureRow",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        (
                            "values",
                            models.BinaryField(
                                help_text="Little-endian float64, in the order of the table's features."
                            ),
                        ),
                        ("sha256", models.CharField(max_length=64)),
                        (
                            "gaps",
                            apps.projects.documents.DocumentField(
                                default=list, editable=False, help_text="The positions of missing values."
                            ),
                        ),
                        ("current", models.BooleanField(db_default=True, default=True)),
                        (
                            "project",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                            ),
                        ),
                        (
                            "sample",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="feature_rows",
                                to="cohorts.sample",
                            ),
                        ),
                        (
                            "table",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE,
                                related_name="rows",
                                to="imports.featureset",
                            ),
                        ),
                    ],
                    options={
                        "ordering": ["pk"],
                    },
                ),
                migrations.CreateModel(
                    name="Import",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("kind", models.CharField(max_length=40)),
                        (
                            "cohort_name",
                            models.CharField(
                                help_text="A new cohort, or one to add to.", max_length=200, verbose_name="cohort"
                            ),
                        ),
                        (
                            "study_name",
                            models.CharField(
                                blank=True,
                                help_text="Ids are unique within it. By default, the cohort's name.",
                                max_length=200,
                                verbose_name="study",
                            ),
                        ),
                        ("options", apps.projects.documents.DocumentField(default=dict, editable=False)),
                        ("by_command", models.BooleanField(default=False, editable=False)),
                        ("created", models.DateTimeField(auto_now_add=True)),
                        ("committed", models.DateTimeField(editable=False, null=True)),
                        (
                            "cohort",
                            models.ForeignKey(
                                editable=False,
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
                                related_name="imports",
                                to="cohorts.cohort",
                            ),
                        ),
                        (
                            "job",
                            models.ForeignKey(
                                editable=False,
                                null=True,
                                on_delete=django.db.models.deletion.SET_NULL,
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
                        (
                            "user",
                            models.ForeignKey(
                                editable=False,
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="+",
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                    ],
                    options={
                        "ordering": ["-pk"],
                    },
                ),
                migrations.CreateModel(
                    name="ImportFile",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                            ),
                        ),
                        ("name", models.CharField(help_text="With the folders that it came in.", max_length=1000)),
                        ("is_sheet", models.BooleanField(default=False)),
                        (
                            "draft",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.CASCADE, related_name="files", to="imports.import"
                            ),
                        ),
                        (
                            "project",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                            ),
                        ),
                        (
                            "stored",
                            models.ForeignKey(
                                on_delete=django.db.models.deletion.PROTECT,
                                related_name="import_files",
                                to="files.storedfile",
                            ),
                        ),
                    ],
                    options={
                        "ordering": ["pk"],
                    },
                ),
                migrations.AddConstraint(
                    model_name="featureset",
                    constraint=models.UniqueConstraint(
                        models.F("project"),
                        django.db.models.functions.text.Lower("name"),
                        name="one_table_of_a_name",
                        violation_error_message="This name is taken.",
                    ),
                ),
                migrations.AddConstraint(
                    model_name="featurerow",
                    constraint=models.UniqueConstraint(
                        condition=models.Q(("current", True)), fields=("table", "sample"), name="one_row_each"
                    ),
                ),
                migrations.AddConstraint(
                    model_name="importfile",
                    constraint=models.UniqueConstraint(fields=("draft", "name"), name="one_file_of_a_name"),
                ),
            ]
        )
    ]
