"""The parameters of the jobs that find populations, export cells and measure residual disease."""

from typing import Literal

from rest_framework import serializers

from apps.analyses.params import MAX_SEED, AnalysisParams
from apps.jobs.params import ADVANCED, Params, asked, optional

MOST_POPULATIONS = 100


def names_field(help_text: str) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), max_length=256, help_text=help_text, **optional())


class FindingParams(AnalysisParams):
    markers: list[str] | None = asked(
        names_field("Those that define the populations. By default all but markers of state, such as pS6.")
    )
    tubes: list[str] | None = asked(names_field("Each is clustered on its own. By default all that have the markers."))
    populations: int | None = asked(
        serializers.IntegerField(
            min_value=2,
            max_value=MOST_POPULATIONS,
            help_text="How many in each tube. By default 20, or fewer among few events. Merge and split them later.",
            **optional(),
        )
    )
    seed: int = asked(serializers.IntegerField(default=0, min_value=0, max_value=MAX_SEED, style=ADVANCED))


class ExportParams(Params):
    format: Literal["h5ad", "fcs"] = asked(
        serializers.ChoiceField([("h5ad", "AnnData, for scanpy and R"), ("fcs", "A zip of FCS files")], default="h5ad")
    )
    tubes: list[str] | None = asked(
        names_field("By default all. In AnnData, a cell has NaN for the markers of other tubes.")
    )
    populations: str | None = asked(
        serializers.CharField(
            help_text="A saved set. By default the newest; without one, those last found, or else new ones.",
            **optional(),
        )
    )


class ResidualParams(AnalysisParams):
    normal: str = asked(
        serializers.CharField(
            max_length=500,
            label="Normal marrows",
            help_text="A condition, such as `label = normal`. Ten or more are best.",
        )
    )
    diagnosis: str | None = asked(
        serializers.CharField(
            max_length=500,
            label="Diagnostic samples",
            help_text="A condition, such as `visit = day 0`. Without it, cells that are unlike normal are measured.",
            **optional(),
        )
    )
    visit: str | None = asked(
        serializers.CharField(
            help_text="The annotation that orders a patient's samples, such as a day or date.", **optional()
        )
    )
    threshold: float = asked(
        serializers.FloatField(
            default=0.1,
            min_value=0.0001,
            max_value=100,
            help_text="In per cent. A sample is `not detected` only if this much disease is ruled out.",
            style=ADVANCED,
        )
    )
