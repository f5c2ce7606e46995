"""The parameters of `compare_groups`."""

from rest_framework import serializers

from apps.analyses.genes import GeneParams
from apps.analyses.params import MAX_SEED, AnalysisParams, AnnotationField
from apps.analyses.targets import FollowUpParams
from apps.jobs.params import ADVANCED, asked, optional

MOST_COVARIATES = 20
PATIENT = "patient"


class PairingField(serializers.CharField):
    """Also takes true, for pairing by patient, and false."""

    def run_validation(self, data: object = serializers.empty) -> str | None:
        if isinstance(data, bool):
            data = PATIENT if data else None
        return super().run_validation(data)


class ComparisonParams(FollowUpParams, GeneParams, AnalysisParams):
    shown_first = ("dataset", "groups", "positive", "paired", "covariates")

    groups: str | None = asked(
        AnnotationField(help_text="The annotation whose classes are compared.", **optional("Automatic"))
    )
    positive: str | None = asked(
        serializers.CharField(
            label="Group to test",
            help_text="An effect is this group less the others. By default, each group that is not named like a "
            "control.",
            **optional("Automatic"),
        )
    )
    paired: str | None = asked(
        PairingField(
            label="Paired by",
            help_text='"patient", or an annotation that is the same for matched samples, such as the donor.',
            **optional("Patient, if patients are in both groups"),
        )
    )
    covariates: list[str] | None = asked(
        serializers.ListField(
            child=AnnotationField(),
            max_length=MOST_COVARIATES,
            label="Adjust for",
            help_text="Annotations such as age, sex or batch.",
            **optional(),
        )
    )
    reference: str | None = asked(
        serializers.CharField(
            label="Group to compare with",
            help_text="Of more than two groups. By default, all the others; without a group to test, the control.",
            **optional(advanced=True),
        )
    )
    adjust_batches: bool = asked(
        serializers.BooleanField(
            default=True,
            label="Adjust for uneven batches",
            help_text="For each batch, site or instrument over which the groups are spread unevenly.",
            style=ADVANCED,
        )
    )
    seed: int = asked(
        serializers.IntegerField(
            default=0, min_value=0, max_value=MAX_SEED, help_text="For finding populations.", style=ADVANCED
        )
    )
