import django.db.models.deletion
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    dependencies = [
        ("diagnosis", "0001_initial"),
        ("jobs", "0003_turns"),
        ("projects", "0002_names_and_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="prediction",
            name="withheld",
            field=models.TextField(blank=True, db_default="", help_text="Why there is no call, and the way out."),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="parent",
            field=models.ForeignKey(
                editable=False,
                help_text="The model of which it is a recalibration.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="versions",
                to="diagnosis.trainedmodel",
            ),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="profile",
            field=apps.projects.documents.DocumentField(
                default=dict, editable=False, help_text="Each marker's range in each class of its training samples."
            ),
        ),
        migrations.AddField(
            model_name="trainingsample",
            name="stamps",
            field=apps.projects.documents.DocumentField(
                default=list, editable=False, help_text="Keyed hashes of when its files were acquired. Never exported."
            ),
        ),
        migrations.AlterField(
            model_name="prediction",
            name="call",
            field=models.TextField(null=True),
        ),
        migrations.AlterField(
            model_name="prediction",
            name="score",
            field=models.FloatField(
                help_text="The probability of the scored class, if the method gives probabilities.", null=True
            ),
        ),
        migrations.CreateModel(
            name="Evaluation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cohort", models.CharField(max_length=200)),
                ("date", models.DateField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[("held", "held"), ("failed", "failed"), ("inconclusive", "inconclusive")],
                        max_length=12,
                    ),
                ),
                ("headline", models.TextField()),
                (
                    "job",
                    models.OneToOneField(
                        help_text="None if imported.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="evaluations",
                        to="diagnosis.trainedmodel",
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
