"""What a user can choose of any import."""

from typing import Literal, TypedDict

from rest_framework import serializers

from apps.core.serializers import StrictSerializer
from apps.jobs.params import ADVANCED, Params, asked, optional
from cytocore.tables.roles import ROLES

CONFLICT_CHOICES = [
    ("stop", "Stop, and list them"),
    ("keep", "Keep what is stored"),
    ("replace", "Replace what is stored"),
]


class Correction(TypedDict):
    file: str
    row: int
    column: str
    value: str


class CorrectionSerializer(StrictSerializer):
    file = serializers.CharField()
    row = serializers.IntegerField(min_value=1, help_text="As a spreadsheet numbers it.")
    column = serializers.CharField()
    value = serializers.CharField(allow_blank=True, max_length=10_000)


class ImportOptions(Params):
    columns: dict[str, str] = asked(
        serializers.DictField(
            child=serializers.ChoiceField(ROLES), default={}, help_text="The role of a column, where it is set by hand."
        )
    )
    corrections: list[Correction] = asked(
        CorrectionSerializer(many=True, default=[], help_text="Cells of the sheets to read differently.")
    )
    worksheets: list[str] = asked(
        serializers.ListField(
            child=serializers.CharField(max_length=200),
            default=[],
            max_length=50,
            label="Worksheets to read",
            help_text="By default, the one of each workbook that looks most like the table.",
        )
    )
    conflicts: Literal["stop", "keep", "replace"] = asked(
        serializers.ChoiceField(CONFLICT_CHOICES, default="stop", label="Values that differ from those already stored")
    )
    readmit: bool = asked(
        serializers.BooleanField(
            default=False,
            label="Import withdrawn patients too",
            help_text="Only where they have consented again.",
            style=ADVANCED,
        )
    )


class FeatureOptions(ImportOptions):
    dataset: str | None = asked(
        serializers.CharField(
            max_length=200,
            label="Name of the table",
            help_text="By default, the cohort's table with the same features, or else the file's name.",
            **optional(),
        )
    )
