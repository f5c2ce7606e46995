from typing import Any

import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models

TITLES = {
    "import_flow": "Flow-cytometry files",
    "extract_features": "Extract features",
    "gate_statistics": "Gate statistics",
    "bayes_abc": "Subgroups and markers",
    "import_expression": "Expression matrix",
    "compare_analyses": "Compare two analyses",
    "bridge_panel": "Check a flow panel",
    "import_features": "Feature table",
    "import_sheet": "Labels and annotations",
    "cross_validate": "Cross-validation",
    "train": "Training",
    "reduce_panel": "Panel reduction",
    "predict": "Prediction",
    "evaluate": "Evaluation",
}


def give_titles(apps: Any, schema_editor: Any) -> None:
    for kind, title in TITLES.items():
        apps.get_model("jobs", "Job").objects.filter(kind=kind).update(title=title)


class Migration(migrations.Migration):
    dependencies = [
        ("files", "0001_initial"),
        ("jobs", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="stage_share",
            field=models.FloatField(default=1, help_text="The share of the work that is this stage's."),
        ),
        migrations.AddField(
            model_name="job",
            name="stage_start",
            field=models.FloatField(default=0, help_text="The share of the work that lies before this stage."),
        ),
        migrations.AddField(
            model_name="job",
            name="stage_title",
            field=models.CharField(default="", max_length=100),
        ),
        migrations.AddField(
            model_name="job",
            name="title",
            field=models.CharField(default="", help_text="That of its kind.", max_length=100),
        ),
        migrations.CreateModel(
            name="Artifact",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                (
                    "sample_ids",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(),
                        default=list,
                        help_text="It is deleted when one of these samples is withdrawn.",
                        size=None,
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="files.storedfile"
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="artifacts", to="jobs.job"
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
                "constraints": [models.UniqueConstraint(fields=("job", "name"), name="one_artifact_of_a_name")],
            },
        ),
        migrations.RunPython(give_titles),
    ]
