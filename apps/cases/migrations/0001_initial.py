import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import apps.projects.documents

SEAL = """
    CREATE FUNCTION cases_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        RAISE 'A signed report never changes.';
    END $$;
    CREATE TRIGGER sealed BEFORE UPDATE ON cases_signedreport FOR EACH ROW EXECUTE FUNCTION cases_refuse_change();
"""


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0005_one_type_and_level"),
        ("diagnosis", "0003_earlier_evaluations"),
        ("files", "0002_deferred_deletion"),
        ("jobs", "0003_turns"),
        ("projects", "0002_names_and_submissions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Case",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "key",
                    models.CharField(help_text="A keyed hash of what its files' names have in common.", max_length=64),
                ),
                ("code", models.CharField(help_text="The id of its sample.", max_length=200, verbose_name="case")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("incomplete", "Incomplete"),
                            ("scoring", "Scoring"),
                            ("held", "Held"),
                            ("to review", "To review"),
                            ("signed", "Signed"),
                        ],
                        default="incomplete",
                        max_length=12,
                    ),
                ),
                (
                    "reasons",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Why it is incomplete or held.",
                        size=None,
                    ),
                ),
                ("received", models.DateTimeField(auto_now_add=True)),
                ("waits_until", models.DateTimeField(help_text="For tubes of the panel that the model does not read.")),
                ("next_step", models.DateTimeField(help_text="When there is next something to do for it.", null=True)),
                ("scored", models.DateTimeField(null=True)),
                ("call", models.TextField(blank=True, help_text="The model's. Empty if it was withheld.")),
                ("conclusion", models.TextField(blank=True, help_text="That of the latest signed report.")),
                ("abnormal_percent", models.FloatField(null=True)),
                (
                    "shifts",
                    apps.projects.documents.DocumentField(
                        default=dict,
                        editable=False,
                        help_text="How far each channel lay from the model's training samples.",
                    ),
                ),
                ("stored_findings", apps.projects.documents.DocumentField(editable=False, null=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="cases", to="cohorts.cohort"
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        help_text="Running, or failed.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="cases", to="diagnosis.trainedmodel"
                    ),
                ),
                (
                    "normals",
                    models.ForeignKey(
                        help_text="In place of the model's own normal marrows.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="cohorts.cohort",
                    ),
                ),
                (
                    "prediction",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="diagnosis.prediction",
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
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="cases",
                        to="cohorts.sample",
                    ),
                ),
                (
                    "scoring",
                    models.ForeignKey(
                        help_text="Made its prediction.",
                        null=True,
                        on_delete=django.db.models.deletion.RESTRICT,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        help_text="In whose name its jobs run.",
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
            name="Arrival",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.TextField(help_text="May hold a patient's name, so only managers see it.")),
                (
                    "stain",
                    models.CharField(blank=True, help_text="Equal for files of one tube of the panel.", max_length=64),
                ),
                (
                    "row",
                    apps.projects.documents.DocumentField(
                        default=dict, editable=False, help_text="What a sheet says of it."
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("imported", "Imported"),
                            ("unusable", "Unusable"),
                            ("second", "A second file of its tube"),
                            ("failed", "Its import failed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("problem", models.TextField(blank=True, help_text="While it has one, it shows on the worklist.")),
                ("received", models.DateTimeField(auto_now_add=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.cohort"
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="files.storedfile"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "case",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="arrivals", to="cases.case"
                    ),
                ),
            ],
            options={
                "verbose_name": "arrived file",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="SeenFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "digest",
                    models.CharField(help_text="Of a file's content, or of its path, size and time.", max_length=64),
                ),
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
            ],
        ),
        migrations.CreateModel(
            name="SignedReport",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.PositiveIntegerField()),
                (
                    "decision",
                    models.CharField(
                        choices=[
                            ("agree", "Agrees with the call"),
                            ("overrule", "Overrules the call"),
                            ("conclude", "Concludes without a call"),
                        ],
                        max_length=10,
                    ),
                ),
                ("conclusion", models.TextField()),
                ("comment", models.TextField(blank=True)),
                ("signed", models.DateTimeField(db_index=True)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="reports", to="cases.case"
                    ),
                ),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="files.storedfile"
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
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.sample"
                    ),
                ),
                (
                    "signed_by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.CreateModel(
            name="WatchedFolder",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.TextField()),
                ("looked", models.DateTimeField(help_text="When the folder was last looked into.")),
                ("problem", models.TextField(blank=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="cohorts.cohort"
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="diagnosis.trainedmodel"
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
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("next_step__isnull", False)), fields=["next_step"], name="unfinished_cases"
            ),
        ),
        migrations.AddConstraint(
            model_name="case",
            constraint=models.UniqueConstraint(fields=("cohort", "key"), name="one_case_of_a_key"),
        ),
        migrations.AddIndex(
            model_name="arrival",
            index=models.Index(
                condition=models.Q(("problem", ""), _negated=True), fields=["project"], name="files_with_problems"
            ),
        ),
        migrations.AddConstraint(
            model_name="seenfile",
            constraint=models.UniqueConstraint(fields=("cohort", "digest"), name="one_sight_of_a_file"),
        ),
        migrations.AddConstraint(
            model_name="signedreport",
            constraint=models.UniqueConstraint(fields=("case", "version"), name="one_report_of_a_version"),
        ),
        migrations.AddConstraint(
            model_name="watchedfolder",
            constraint=models.UniqueConstraint(fields=("cohort", "path"), name="one_watch_of_a_folder"),
        ),
        migrations.RunSQL([SEAL], "DROP FUNCTION cases_refuse_change CASCADE"),
    ]
