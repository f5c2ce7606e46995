import django.contrib.postgres.fields
import django.core.validators
import django.db.models.deletion
import django.db.models.functions.text
from django.db import migrations, models

import apps.projects.documents


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cohorts", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Layout",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("content", apps.projects.documents.DocumentField(editable=False)),
                ("checksum", models.CharField(editable=False, max_length=64)),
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
        migrations.CreateModel(
            name="MarkerAlias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("alias", models.CharField(help_text="As files have it, without the dye: Leu-4.", max_length=100)),
                (
                    "marker",
                    models.CharField(
                        help_text="What it stands for: CD3.",
                        max_length=100,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[^:]*$", "A colon separates the parts of a feature's name, so use none."
                            )
                        ],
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
                "verbose_name_plural": "marker aliases",
                "ordering": ["marker", "pk"],
            },
        ),
        migrations.CreateModel(
            name="Panel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=220)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
            ],
            options={
                "ordering": ["name", "pk"],
            },
        ),
        migrations.CreateModel(
            name="PanelTube",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=80,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[^:]*$", "A colon separates the parts of a feature's name, so use none."
                            )
                        ],
                    ),
                ),
                (
                    "set_aside",
                    models.BooleanField(default=False, help_text="Its files are kept, and no analysis uses them."),
                ),
                (
                    "panel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tubes", to="flow.panel"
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
        migrations.CreateModel(
            name="Channel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "label",
                    models.CharField(
                        help_text="Its name in results: CD16-PC5.",
                        max_length=250,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[^:]*$", "A colon separates the parts of a feature's name, so use none."
                            )
                        ],
                    ),
                ),
                (
                    "marker",
                    models.CharField(
                        blank=True, help_text="What it measures: CD16. Empty if not known.", max_length=250
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("marker", "marker"),
                            ("scatter", "scatter"),
                            ("unnamed", "unnamed"),
                            ("technical", "technical"),
                        ],
                        max_length=10,
                    ),
                ),
                ("detector", models.CharField(blank=True, max_length=250)),
                ("dye", models.CharField(blank=True, max_length=100)),
                (
                    "signal",
                    models.CharField(
                        blank=True, help_text="Of the pulse: A (area), H (height) or W (width).", max_length=1
                    ),
                ),
                (
                    "is_feature",
                    models.BooleanField(default=True, help_text="Whether analyses use it.", verbose_name="feature"),
                ),
                (
                    "aliases",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.CharField(max_length=250),
                        blank=True,
                        default=list,
                        help_text="Other labels that it has in files.",
                        size=None,
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "panel_tube",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="channels", to="flow.paneltube"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Recipe",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=220)),
                ("content", apps.projects.documents.DocumentField(editable=False)),
                ("checksum", models.CharField(editable=False, max_length=64)),
                ("created", models.DateTimeField(auto_now_add=True)),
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
        migrations.CreateModel(
            name="Setup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "cohort",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="flow_setup", to="cohorts.cohort"
                    ),
                ),
                (
                    "panel",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="setups", to="flow.panel"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "recipe",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="setups", to="flow.recipe"
                    ),
                ),
            ],
            options={
                "verbose_name": "cohort setup",
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Tube",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "file_name",
                    models.TextField(editable=False, help_text="May hold a patient's name, so only managers see it."),
                ),
                (
                    "format",
                    models.CharField(choices=[("fcs", "FCS"), ("table", "event table")], editable=False, max_length=5),
                ),
                (
                    "data_set",
                    models.PositiveSmallIntegerField(
                        default=1, help_text="Which of the file's data sets is read, from 1."
                    ),
                ),
                ("data_sets", models.PositiveSmallIntegerField(default=1, editable=False)),
                ("events", models.PositiveIntegerField(editable=False)),
                ("instrument", models.CharField(blank=True, editable=False, max_length=100)),
                (
                    "sample_stated",
                    models.BooleanField(default=True, editable=False, help_text="Else its name gave its sample."),
                ),
                ("flags", models.JSONField(default=list, editable=False)),
                (
                    "flagged",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.Q(("flags", []), _negated=True),
                        output_field=models.BooleanField(),
                    ),
                ),
                (
                    "sketch",
                    models.BinaryField(
                        help_text="Float32 quantiles of each channel, by which a sample's tubes are compared."
                    ),
                ),
                ("exclusion", models.CharField(blank=True, max_length=500, verbose_name="reason for exclusion")),
                (
                    "file",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tubes",
                        to="cohorts.storedfile",
                    ),
                ),
                (
                    "layout",
                    models.ForeignKey(
                        editable=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="flow.layout"
                    ),
                ),
                (
                    "panel_tube",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="acquisitions", to="flow.paneltube"
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "recipe",
                    models.ForeignKey(
                        editable=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="flow.recipe"
                    ),
                ),
                (
                    "sample",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tubes", to="cohorts.sample"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddConstraint(
            model_name="layout",
            constraint=models.UniqueConstraint(fields=("project", "checksum"), name="one_layout_of_a_content"),
        ),
        migrations.AddConstraint(
            model_name="markeralias",
            constraint=models.UniqueConstraint(
                models.F("project"),
                django.db.models.functions.text.Lower("alias"),
                name="one_meaning_of_an_alias",
                violation_error_message="This alias is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="panel",
            constraint=models.UniqueConstraint(
                models.F("project"),
                django.db.models.functions.text.Lower("name"),
                name="one_panel_of_a_name",
                violation_error_message="This name is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="paneltube",
            constraint=models.UniqueConstraint(
                models.F("panel"),
                django.db.models.functions.text.Lower("name"),
                name="one_tube_of_a_name",
                violation_error_message="This name is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="channel",
            constraint=models.UniqueConstraint(
                models.F("panel_tube"),
                django.db.models.functions.text.Lower("label"),
                name="one_channel_of_a_label",
                violation_error_message="This label is taken.",
            ),
        ),
        migrations.AddConstraint(
            model_name="recipe",
            constraint=models.UniqueConstraint(fields=("project", "checksum"), name="one_recipe_of_a_content"),
        ),
        migrations.AddIndex(
            model_name="tube",
            index=models.Index(condition=models.Q(("flagged", True)), fields=["project", "id"], name="flagged_tubes"),
        ),
        migrations.AddIndex(
            model_name="tube",
            index=models.Index(
                condition=models.Q(("exclusion", ""), _negated=True), fields=["project", "id"], name="excluded_tubes"
            ),
        ),
        migrations.AddConstraint(
            model_name="tube",
            constraint=models.UniqueConstraint(
                fields=("sample", "file"),
                name="one_tube_of_a_file",
                violation_error_message="This sample has the same file already.",
            ),
        ),
    ]
