"""What a user can choose of an import of flow-cytometry files."""

from rest_framework import serializers

from apps.flow.models import Panel, Recipe
from apps.imports.options import ImportOptions
from apps.jobs.params import ADVANCED, asked, optional
from apps.projects.viewsets import RestrictedRelatedField

PRESETS = {
    "dream6": "dream6: as in the DREAM6/FlowCAP-II study",
    "fluorescence": "fluorescence: compensate, then logicle",
    "mass": "mass: arcsinh",
    "none": "none: the values as they are stored",
}


class FlowOptions(ImportOptions):
    preset: str | None = asked(
        serializers.ChoiceField(
            list(PRESETS.items()), help_text="By default the cohort's, or what the files call for.", **optional()
        )
    )
    skip_damaged: bool = asked(
        serializers.BooleanField(default=False, label="Import the rest if some files cannot be read")
    )
    include_unlisted: bool = asked(
        serializers.BooleanField(default=False, label="Also import files that the sheet does not list")
    )
    folders_as_label: bool = asked(serializers.BooleanField(default=False, label="Take the folders as the label"))
    one_sample: str = asked(
        serializers.CharField(
            default="", allow_blank=True, max_length=200, help_text="The id of the one sample that all files are of."
        )
    )
    recipe: int | None = asked(
        RestrictedRelatedField(
            queryset=Recipe.objects.all(), help_text="In place of a preset.", **optional(advanced=True)
        )
    )
    panel: int | None = asked(
        RestrictedRelatedField(
            queryset=Panel.objects.all(),
            help_text="By default the cohort's, or one that fits the files.",
            **optional(advanced=True),
        )
    )
    data_set: int = asked(
        serializers.IntegerField(
            default=1, min_value=1, max_value=1000, help_text="Of files that hold several.", style=ADVANCED
        )
    )
    mixed_scales: bool = asked(
        serializers.BooleanField(
            default=False, label="Import even if the files' values seem to lie on two scales", style=ADVANCED
        )
    )

    @property
    def chooses_recipe(self) -> bool:
        return bool(self.preset or self.recipe)
