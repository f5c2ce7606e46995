import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cohorts", "0003_forget_moved_models"),
        ("imports", "0001_initial"),
        ("projects", "0002_names_and_submissions"),
    ]

    operations = [
        migrations.AddField(
            model_name="import",
            name="data_hash",
            field=models.CharField(
                default="", editable=False, help_text="Of all its data files together.", max_length=64
            ),
        ),
        migrations.CreateModel(
            name="WithdrawalMark",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.study"
                    ),
                ),
            ],
        ),
    ]
