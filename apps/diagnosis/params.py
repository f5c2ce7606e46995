"""The parameters of the jobs that learn a model, and of those that apply one."""

import math
from collections.abc import Mapping
from dataclasses import field
from typing import Any, Self

from rest_framework import serializers

from apps.analyses.genes import GeneParams
from apps.analyses.params import MAX_SEED, AnalysisParams, AnnotationField
from apps.analyses.targets import FollowUpParams
from apps.diagnosis.models import TrainedModel
from apps.diagnosis.options import OPTIONS, Options, option_field
from apps.jobs.params import ADVANCED, asked, optional
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.predictors.registry import METHODS

DEFAULT_METHOD = "auto"
REDUCTION_METHOD = "mean_lasso"
METHOD_CHOICES = [(name, f"{method.title} ({name})") for name, method in METHODS.items()]
MAX_REPEATS = 100


def names_field(help_text: str, *, advanced: bool = True) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.CharField(), allow_empty=False, help_text=help_text, **optional("All", advanced=advanced)
    )


def repeats_field(default: int) -> serializers.IntegerField:
    help_text = "How often the cross-validation is repeated with new folds."
    return serializers.IntegerField(
        default=default, min_value=1, max_value=MAX_REPEATS, help_text=help_text, style=ADVANCED
    )


class AmountField(serializers.FloatField):
    def __init__(self, max_value: float = 1e9, **kwargs: Any) -> None:
        super().__init__(min_value=0, max_value=max_value, **kwargs)

    def to_internal_value(self, data: float | str) -> float:
        amount = super().to_internal_value(data)
        return self.fail("invalid") if math.isnan(amount) else amount


class TargetParams(FollowUpParams):
    """Either a label, or a time to an event."""

    label: str | None = asked(AnnotationField(help_text="The annotation to predict.", **optional("Automatic")))
    positive: str | None = asked(
        serializers.CharField(
            label="Positive class",
            help_text="By default, the class not named like a control. Of many classes, it sets one against the rest.",
            **optional("Automatic"),
        )
    )
    covariates: list[str] | None = asked(
        serializers.ListField(
            child=AnnotationField(),
            max_length=20,
            help_text="Of a time to an event: annotations to which the model's risk may add. By default, the age.",
            **optional("Automatic", advanced=True),
        )
    )


class LearningParams(TargetParams, GeneParams, AnalysisParams):
    shown_first = ("dataset", "label", "positive")

    sensitivity: float | None = asked(
        AmountField(
            max_value=1,
            help_text="The share of the positive class that must be found, such as 0.95. It sets the threshold.",
            **optional("The method's own threshold", advanced=True),
        )
    )
    hold_out: str | None = asked(
        AnnotationField(
            help_text="An annotation such as site, instrument or batch. Each of its values is held out whole.",
            **optional("Nothing but whole patients", advanced=True),
        )
    )
    classes: list[str] | None = asked(names_field("Use only the samples of these classes."))
    tubes: list[str] | None = asked(names_field("Use only these tubes, such as T4."))
    channels: list[str] | None = asked(names_field("Use only these channels or markers, such as T4:CD16-PC5 or CD34."))
    folds: int | None = asked(
        serializers.IntegerField(
            min_value=2,
            max_value=1000,
            help_text="10, or as many as the rarest class has patients.",
            **optional("10", advanced=True),
        )
    )
    repeats: int | None = asked(
        serializers.IntegerField(
            min_value=0,
            max_value=MAX_REPEATS,
            help_text="Of the cross-validation that gives the figures on the model's card; 0 trains without it.",
            **optional("1, or 10 where one leaves the verdict open", advanced=True),
        )
    )
    seed: int = asked(
        serializers.IntegerField(
            default=0,
            min_value=0,
            max_value=MAX_SEED,
            help_text="The same seed gives the same numbers.",
            style=ADVANCED,
        )
    )
    options: Options = field(default_factory=dict)  # users give each beside the parameters above

    @classmethod
    def fields(cls) -> dict[str, serializers.Field]:
        return super().fields() | {name: option_field(name) for name in OPTIONS}

    @classmethod
    def from_json(cls, stored: Mapping[str, object]) -> Self:
        return super().from_json({**stored, "options": {name: stored.get(name) for name in OPTIONS}})

    def to_json(self) -> dict[str, object]:
        stored = super().to_json()
        del stored["options"]
        return {**stored, **self.options}

    @property
    def method_names(self) -> list[str]:
        raise NotImplementedError

    @property
    def first_repeats(self) -> int:
        """Where `repeats` is None, the verdict may ask for more."""
        return 1 if self.repeats is None else self.repeats


class CrossValidationParams(LearningParams):
    methods: list[str] = asked(
        serializers.ListField(
            child=serializers.ChoiceField(METHOD_CHOICES),
            default=[DEFAULT_METHOD],
            allow_empty=False,
            help_text="All run on the same folds.",
        )
    )
    repeats: int = asked(repeats_field(10))
    permutations: int = asked(
        serializers.IntegerField(
            default=0,
            min_value=0,
            max_value=9999,
            help_text="For a permutation test: how many shuffles of the labels to cross-validate, such as 99.",
            style=ADVANCED,
        )
    )

    @property
    def method_names(self) -> list[str]:
        return list(dict.fromkeys(self.methods))


class TrainingParams(LearningParams):
    method: str = asked(serializers.ChoiceField(METHOD_CHOICES, default=DEFAULT_METHOD))
    name: str | None = asked(
        serializers.CharField(max_length=200, help_text="The model's name.", **optional("Automatic"))
    )

    @property
    def method_names(self) -> list[str]:
        return [self.method]


class ReductionParams(TrainingParams):
    method: str = asked(serializers.ChoiceField(METHOD_CHOICES, default=REDUCTION_METHOD))
    repeats: int = asked(repeats_field(3))
    margin: float = asked(
        AmountField(
            max_value=0.5,
            default=0.01,
            help_text="How far a panel's AUC may fall below, and its error rate rise above, the full panel's.",
        )
    )
    tube_cost: float = asked(
        AmountField(default=1.0, help_text="Of running one tube, its antibodies aside, in any unit.")
    )
    antibody_cost: float = asked(AmountField(default=1.0, help_text="Of one antibody in one tube, in the same unit."))
    costs: dict[str, float] = asked(
        serializers.DictField(
            child=AmountField(), default={}, help_text="Other costs for named tubes or antibodies, such as CD34 = 4.5."
        )
    )


class ModelParams(AnalysisParams):
    model: int = asked(RestrictedRelatedField(queryset=TrainedModel.objects.defer(*TrainedModel.BULKY)))


class PredictionParams(ModelParams):
    samples: list[str] | None = asked(
        names_field("Score only these samples or patients, by their ids.", advanced=False)
    )
    time: float | None = asked(
        AmountField(
            label="Risk by the time",
            help_text="For a model of a time to an event, in the unit of its training data.",
            **optional("Half of the longest follow-up", advanced=True),
        )
    )


class LabelledParams(ModelParams):
    label: str | None = asked(
        AnnotationField(help_text="The annotation with the true classes.", **optional("As in training"))
    )
    positive: str | None = asked(
        serializers.CharField(
            label="Positive class",
            help_text="Needed if this cohort has another name for the model's positive class.",
            **optional("As in training", advanced=True),
        )
    )


class EvaluationParams(LabelledParams, TargetParams):
    shown_first = ("dataset", "model", "label", "positive")


class RecalibrationParams(LabelledParams):
    sensitivity: float | None = asked(
        AmountField(
            max_value=1,
            help_text="The share of the positive class that must be found here, such as 0.95. It sets the threshold.",
            **optional("The same probability as before"),
        )
    )
    name: str | None = asked(
        serializers.CharField(
            max_length=200, help_text="The new version's name.", **optional("Automatic", advanced=True)
        )
    )
