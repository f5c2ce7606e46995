"""The parameters of a Bayesian and ABC analysis, and of the jobs that start from a finished one."""

from typing import Literal

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.analyses.genes import GeneParams
from apps.analyses.params import AnalysisParams, AnnotationField
from apps.analyses.targets import FollowUpParams
from apps.catalog.models import GeneSet
from apps.expression.models import ExpressionAnalysis
from apps.jobs.models import Status
from apps.jobs.params import ADVANCED, Params, asked, optional
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.expression.design import MOST_CLUSTERS

COMPONENTS = [*((number, str(number)) for number in range(2, 7)), ("aic", "Chosen by AIC"), ("bic", "Chosen by BIC")]
BUILT_IN_PANEL = "DREAM6"
FINISHED = ExpressionAnalysis.objects.filter(job__status=Status.SUCCEEDED).select_related("job").defer("job__result")


@extend_schema_field({"enum": [value for value, _ in COMPONENTS]})  # the generator cannot sort numbers among words
class ComponentsField(serializers.ChoiceField):
    default_error_messages = {"invalid_choice": 'Give 2 to 6, "aic" or "bic". A border needs two components.'}

    def to_internal_value(self, data: object) -> str:
        return super().to_internal_value(str(data).lower())


class BayesAbcParams(FollowUpParams, GeneParams, AnalysisParams):
    shown_first = ("dataset", "clusters", "groups", "fixed", "gene_set")

    clusters: int | None = asked(
        serializers.IntegerField(
            min_value=1,
            max_value=MOST_CLUSTERS,
            label="Subgroups",
            help_text="How many to find. By default the tree is cut at its largest jump.",
            error_messages={"invalid": "Give the number of subgroups, or leave it out to have it chosen."},
            **optional("Automatic"),
        )
    )
    groups: str | None = asked(
        AnnotationField(
            label="Known groups",
            help_text="An annotation whose classes are compared as they are. Samples without a class are clustered.",
            error_messages={
                "invalid": 'Name one annotation, such as "FAB". To choose among its classes, list them in fixed.'
            },
            **optional("None"),
        )
    )
    fixed: list[str] | None = asked(
        serializers.ListField(
            child=serializers.CharField(),
            max_length=100,
            label="Classes to hold fixed",
            help_text="Of the known groups, such as APL and normal; the other samples are clustered. By default, all.",
            **optional(),
        )
    )
    cd_genes: bool = asked(
        serializers.BooleanField(
            default=False,
            label="Only the CD genes",
            help_text="As they are unless other genes are chosen.",
            style=ADVANCED,
        )
    )
    gene_set: int | None = asked(RestrictedRelatedField(queryset=GeneSet.objects.all(), **optional("The CD genes")))
    time: str | None = asked(
        AnnotationField(
            help_text="To set the groups against an outcome. By default, overall survival if it is known.",
            **optional("Automatic"),
        )
    )
    annotations: list[str] | None = asked(
        serializers.ListField(
            child=AnnotationField(),
            max_length=6,
            help_text="Shown above the heat map and against the subgroups. By default, the three most telling.",
            **optional(advanced=True),
        )
    )
    components: int | Literal["aic", "bic"] = asked(
        ComponentsField(COMPONENTS, default=2, help_text="Gaussians in the mixture.", style=ADVANCED)
    )
    rounds: int = asked(
        serializers.IntegerField(
            default=3, min_value=1, max_value=6, help_text="Of ABC analysis. Fewer keep more genes.", style=ADVANCED
        )
    )
    keep_b: bool = asked(
        serializers.BooleanField(default=False, label="Keep set B of the last round too", style=ADVANCED)
    )
    resamples: int = asked(
        serializers.IntegerField(
            default=50, min_value=10, max_value=1000, help_text="For stability and selection frequency.", style=ADVANCED
        )
    )
    seed: int = asked(serializers.IntegerField(default=0, min_value=0, max_value=2**32 - 1, style=ADVANCED))


def analysis_field(label: str) -> RestrictedRelatedField:
    return RestrictedRelatedField(queryset=FINISHED, label=label, help_text='A finished "Subgroups and markers" job.')


class SequelParams(Params):
    analysis: int = asked(analysis_field("Analysis"))

    @property
    def analyses(self) -> list[int]:
        return [self.analysis]


class CompareParams(SequelParams):
    other: int = asked(analysis_field("Compare with"))

    @property
    def analyses(self) -> list[int]:
        return [self.analysis, self.other]


class BridgeParams(SequelParams):
    panel: str | None = asked(
        serializers.CharField(
            max_length=220,
            help_text=f"The name of one of the project's flow panels, or the built-in {BUILT_IN_PANEL}.",
            **optional("None: I type the markers"),
        )
    )
    channels: list[str] | None = asked(
        serializers.ListField(
            child=serializers.CharField(max_length=350),
            max_length=2000,
            label="Or its markers",
            help_text="Of a panel that is only planned, such as `CD16`, `CD14-FITC` or `T4:CD16`.",
            **optional(),
        )
    )
