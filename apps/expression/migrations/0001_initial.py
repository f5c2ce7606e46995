import django.contrib.postgres.fields
import django.db.models.deletion
import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0001_initial"),
        ("jobs", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Matrix",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("sha256", models.CharField(editable=False, max_length=64, verbose_name="SHA-256 at import")),
                ("format", models.CharField(editable=False, max_length=40)),
                ("scale", models.CharField(editable=False, max_length=10)),
                (
                    "preparation",
                    models.TextField(editable=False, help_text="How values were converted and duplicates collapsed."),
                ),
                (
                    "catalog",
                    models.TextField(editable=False, help_text="The genes that identifiers were matched against."),
                ),
                ("samples", models.PositiveIntegerField(editable=False)),
                ("genes", models.PositiveIntegerField(editable=False)),
                ("cd_genes", models.PositiveIntegerField(editable=False, verbose_name="CD genes")),
                (
                    "current",
                    models.BooleanField(default=True, editable=False, help_text="Else a later import has replaced it."),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "file",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="cohorts.storedfile",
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
                "verbose_name": "expression matrix",
                "verbose_name_plural": "expression matrices",
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="ExpressionAnalysis",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "names",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(blank=True, max_length=100),
                        default=list,
                        help_text="Of the subgroups, in their order.",
                        size=None,
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="expression_analysis",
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
                    "matrix",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="analyses",
                        to="expression.matrix",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "expression analyses",
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Profile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("position", models.PositiveIntegerField()),
                (
                    "matrix",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="profiles", to="expression.matrix"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "sample",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="profiles", to="cohorts.sample"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddConstraint(
            model_name="matrix",
            constraint=models.UniqueConstraint(
                models.F("project"),
                django.db.models.functions.text.Lower("name"),
                condition=models.Q(("current", True)),
                name="one_matrix_of_a_name",
                violation_error_message="This name is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="profile",
            constraint=models.UniqueConstraint(fields=("matrix", "sample"), name="one_profile_in_a_matrix"),
        ),
    ]
