import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0001_initial"),
        ("jobs", "0001_initial"),
        ("projects", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="TrainedModel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "notes",
                    models.TextField(blank=True, help_text="Its intended use, or why it was approved or retired."),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("draft", "Draft"), ("approved", "Approved"), ("retired", "Retired")],
                        default="draft",
                        max_length=10,
                    ),
                ),
                ("status_since", models.DateTimeField(editable=False)),
                ("method", models.CharField(editable=False, max_length=40)),
                (
                    "card",
                    apps.projects.documents.DocumentField(
                        editable=False,
                        help_text="What it tells apart, what it needs, and how it was trained and validated.",
                    ),
                ),
                (
                    "interpretation",
                    apps.projects.documents.DocumentField(
                        editable=False, help_text="Its coefficients, regularisation path and best subsets."
                    ),
                ),
                (
                    "definition",
                    apps.projects.documents.DocumentField(
                        editable=False, help_text="The panel and recipe through which new samples go."
                    ),
                ),
                ("content", models.BinaryField()),
                (
                    "digest",
                    models.CharField(
                        editable=False, help_text="The same wherever the model is imported.", max_length=64
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "job",
                    models.OneToOneField(
                        editable=False,
                        help_text="None if imported.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="trained_model",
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
                    "status_by",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "model",
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="Prediction",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("call", models.TextField()),
                (
                    "score",
                    models.FloatField(
                        help_text="The probability of the scored class, if the method gives probabilities."
                    ),
                ),
                (
                    "unlike_training",
                    models.BooleanField(help_text="Some of its values lie outside what the model was trained on."),
                ),
                (
                    "in_training",
                    models.BooleanField(help_text="The model has seen this patient or these measurements."),
                ),
                (
                    "explanation",
                    apps.projects.documents.DocumentField(
                        editable=False, help_text="What each marker contributed, and which values were unusual."
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="predictions", to="jobs.job"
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
                        on_delete=django.db.models.deletion.CASCADE, related_name="predictions", to="cohorts.sample"
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="predictions",
                        to="diagnosis.trainedmodel",
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="ModelUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "job",
                    models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="jobs.job"),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="uses", to="diagnosis.trainedmodel"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="TrainingSample",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("fingerprints", apps.projects.documents.DocumentField(editable=False)),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="training_samples",
                        to="diagnosis.trainedmodel",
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
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.sample"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
