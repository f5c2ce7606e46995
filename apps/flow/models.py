"""Panels say what each detector measures, recipes how it is preprocessed, and a tube is one acquired file."""

from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

import msgspec
from django.contrib.postgres.fields import ArrayField
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower

from apps.cohorts.models import Cohort, Sample
from apps.files.models import StoredFile
from apps.jobs.models import Job
from apps.projects.documents import DocumentField
from apps.projects.models import ProjectOwned
from cytocore.flow.stored_recipes import StoredGate, StoredRecipe
from cytocore.panels import panel as panels
from cytocore.panels.names import Kind

if TYPE_CHECKING:
    from cytocore.flow import recipes

no_colon = RegexValidator("^[^:]*$", "A colon separates the parts of a feature's name, so use none.")


class Definition(ProjectOwned):
    """Describes how samples are measured, and no patient."""

    holds_patient_data = False

    class Meta:
        abstract = True


class MarkerAlias(Definition):
    """A lab's own name for a marker, beside the built-in spellings. It applies to files imported from then on."""

    alias = models.CharField(max_length=100, help_text="As files have it, without the dye: Leu-4.")
    marker = models.CharField(max_length=100, validators=[no_colon], help_text="What it stands for: CD3.")

    class Meta:
        ordering = ["marker", "pk"]
        verbose_name_plural = "marker aliases"
        constraints = [
            models.UniqueConstraint(
                "project",
                Lower("alias"),
                name="one_meaning_of_an_alias",
                violation_error_message="This alias is taken.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.alias} for {self.marker}"


class Panel(Definition):
    name = models.CharField(max_length=220)

    class Meta:
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(
                "project", Lower("name"), name="one_panel_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name


class PanelTube(Definition):
    panel = models.ForeignKey(Panel, models.CASCADE, related_name="tubes")
    name = models.CharField(max_length=80, validators=[no_colon])
    set_aside = models.BooleanField(default=False, help_text="Its files are kept, and no analysis uses them.")

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                "panel", Lower("name"), name="one_tube_of_a_name", violation_error_message="This name is taken."
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def title(self) -> str:
        return f"{self.name} (set aside)" if self.set_aside else self.name

    @property
    def definition(self) -> panels.PanelTube:
        return panels.PanelTube(self.name, tuple(channel.definition for channel in self.channels.all()), self.set_aside)


class Channel(Definition):
    panel_tube = models.ForeignKey(PanelTube, models.CASCADE, related_name="channels")
    label = models.CharField(max_length=250, validators=[no_colon], help_text="Its name in results: CD16-PC5.")
    marker = models.CharField(max_length=250, blank=True, help_text="What it measures: CD16. Empty if not known.")
    kind = models.CharField(max_length=10, choices=[(kind.value, kind.value) for kind in Kind])
    detector = models.CharField(max_length=250, blank=True)
    dye = models.CharField(max_length=100, blank=True)
    signal = models.CharField(max_length=1, blank=True, help_text="Of the pulse: A (area), H (height) or W (width).")
    is_feature = models.BooleanField("feature", default=True, help_text="Whether analyses use it.")
    is_state = models.BooleanField(
        "state",
        default=False,
        db_default=False,
        help_text="It tells what a cell is doing, as pS6 does, and not which type it is.",
    )
    aliases = ArrayField(
        models.CharField(max_length=250), default=list, blank=True, help_text="Other labels that it has in files."
    )

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                "panel_tube",
                Lower("label"),
                name="one_channel_of_a_label",
                violation_error_message="This label is taken.",
            )
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def definition(self) -> panels.PanelChannel:
        return panels.PanelChannel(
            Kind(self.kind),
            self.marker or self.detector,
            self.label,
            self.detector,
            self.dye,
            self.signal,
            self.is_feature,
            tuple(self.aliases),
        )


class Recipe(Definition):
    """Never changes: other steps make another recipe."""

    name = models.CharField(max_length=220)
    content: DocumentField[StoredRecipe] = DocumentField()
    checksum = models.CharField(max_length=64, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]
        constraints = [models.UniqueConstraint(fields=["project", "checksum"], name="one_recipe_of_a_content")]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def definition(self) -> "recipes.Recipe":
        from cytocore.flow import recipes

        return recipes.Recipe.from_json(self.content)


class Setup(Definition):
    """The panel and recipe under which a cohort is analysed. Without one, those of its tubes' import apply."""

    cohort = models.OneToOneField(Cohort, models.CASCADE, related_name="flow_setup")
    panel = models.ForeignKey(Panel, models.PROTECT, related_name="setups")
    recipe = models.ForeignKey(Recipe, models.PROTECT, related_name="setups")
    inherited = models.BooleanField(
        default=False, db_default=False, editable=False, help_text="Copied from a larger cohort, and unchanged since."
    )

    class Meta:
        ordering = ["pk"]
        verbose_name = "cohort setup"

    def __str__(self) -> str:
        return f"Panel and recipe of {self.cohort}"

    def clean(self) -> None:
        super().clean()
        if not (self.cohort_id and self.panel_id):
            return
        in_use = PanelTube.objects.filter(acquisitions__sample__cohorts=self.cohort_id).distinct()
        chosen = tuple(tube.definition for tube in self.panel.tubes.prefetch_related("channels"))
        own = [tube.definition for tube in in_use.prefetch_related("channels")]
        if own and not any(panels.pair_tubes((wanted,), (tube,)) for wanted in chosen for tube in own):
            raise ValidationError({"panel": "None of this panel's tubes has the markers of the cohort's files."})


class Layout(Definition):
    """The channels of a file, in its own order. Most of a study's files share a few."""

    content: DocumentField[list[object]] = DocumentField()
    checksum = models.CharField(max_length=64, editable=False)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["project", "checksum"], name="one_layout_of_a_content")]

    def __str__(self) -> str:
        return ", ".join(channel.label for channel in self.definition)

    @cached_property
    def definition(self) -> panels.Layout:
        return msgspec.convert(self.content, panels.Layout)


class Flag(TypedDict):
    code: str  # one of `Tube.FLAGS`
    message: str


class Tube(ProjectOwned):
    """One acquired file. A sample's files of one panel tube are replicates, whose events are pooled."""

    sample = models.ForeignKey(Sample, models.CASCADE, related_name="tubes")
    panel_tube = models.ForeignKey(PanelTube, models.PROTECT, related_name="acquisitions")
    layout = models.ForeignKey(Layout, models.PROTECT, related_name="+", editable=False)
    recipe = models.ForeignKey(Recipe, models.PROTECT, related_name="+", editable=False)
    file = models.ForeignKey(StoredFile, models.PROTECT, related_name="tubes", editable=False)
    file_name = models.TextField(editable=False, help_text="May hold a patient's name, so only managers see it.")
    format = models.CharField(max_length=5, choices=[("fcs", "FCS"), ("table", "event table")], editable=False)
    data_set = models.PositiveSmallIntegerField(default=1, help_text="Which of the file's data sets is read, from 1.")
    data_sets = models.PositiveSmallIntegerField(default=1, editable=False)
    events = models.PositiveIntegerField(editable=False)
    instrument = models.CharField(max_length=100, blank=True, editable=False)
    value_scale = models.CharField(
        max_length=20, blank=True, db_default="", editable=False, help_text="What its values showed, if anything."
    )
    sample_stated = models.BooleanField(default=True, editable=False, help_text="Else its name gave its sample.")
    flags: "models.JSONField[list[Flag]]" = models.JSONField(default=list, editable=False)
    flagged = models.GeneratedField(expression=~models.Q(flags=[]), output_field=models.BooleanField(), db_persist=True)
    sketch = models.BinaryField(help_text="Float32 quantiles of each channel, by which a sample's tubes are compared.")
    exclusion = models.CharField("reason for exclusion", max_length=500, blank=True)

    values_kept_from_trail = ("file_name", "sketch")
    FLAGS = {
        "few_events": "few events",
        "missing_values": "missing values",
        "saturation": "saturated",
        "unstable_flow": "unstable flow",
        "concatenated": "several samples",
        "noise": "noise",
        "backbone": "likely swap",
        "duplicate": "duplicate",
    }

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["sample", "file"],
                name="one_tube_of_a_file",
                violation_error_message="This sample has the same file already.",
            )
        ]
        indexes = [
            models.Index(fields=["project", "id"], condition=models.Q(flagged=True), name="flagged_tubes"),
            models.Index(fields=["project", "id"], condition=~models.Q(exclusion=""), name="excluded_tubes"),
        ]

    def __str__(self) -> str:
        return f"Tube {self.panel_tube} of sample {self.sample}"


class AdjustedGate(ProjectOwned):
    """The shape that one of a cohort's gates has in one file."""

    cohort = models.ForeignKey(Cohort, models.CASCADE, related_name="+")
    tube = models.ForeignKey(Tube, models.CASCADE, related_name="adjusted_gates")
    name = models.CharField(max_length=100)
    content: DocumentField[StoredGate] = DocumentField()

    values_kept_from_trail = ("content",)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["cohort", "tube", "name"], name="one_adjustment_of_a_gate")]

    def __str__(self) -> str:
        return f"Gate {self.name} of tube {self.tube_id}"


class BatchCorrection(Definition):
    """What is done to each batch of a cohort, in every later analysis."""

    cohort = models.OneToOneField(Cohort, models.CASCADE, related_name="+")
    job = models.ForeignKey(Job, models.PROTECT, related_name="+", help_text="That measured it.")
    content: DocumentField[object] = DocumentField()

    values_kept_from_trail = ("content",)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Batch correction of {self.cohort}"
