"""The parameters of the diagnostic jobs. Each method's own follow from the registry."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from rest_framework import serializers

from apps.analyses.analysis import AnalysisParams, AnnotationField
from apps.analyses.genes import GeneParams
from apps.analyses.targets import FollowUpParams
from apps.diagnosis.models import TrainedModel
from apps.projects.viewsets import RestrictedRelatedField
from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS, Parameter

DEFAULT_METHOD = "auto"
REDUCTION_METHOD = "mean_lasso"
METHOD_CHOICES = [(name, f"{method.title} ({name})") for name, method in METHODS.items()]
MAX_REPEATS = 100
ADVANCED = {"advanced": True}


def optional(placeholder: str, *, advanced: bool = True) -> dict[str, Any]:
    return {"default": None, "allow_null": True, "style": {"advanced": advanced, "placeholder": placeholder}}


def names(help_text: str, *, advanced: bool = True) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.CharField(), allow_empty=False, help_text=help_text, **optional("All", advanced=advanced)
    )


def repeats(default: int) -> serializers.IntegerField:
    help_text = "How often the cross-validation is repeated with new folds."
    return serializers.IntegerField(
        default=default, min_value=1, max_value=MAX_REPEATS, help_text=help_text, style=ADVANCED
    )


def covariates() -> serializers.ListField:
    return serializers.ListField(
        child=AnnotationField(),
        max_length=20,
        help_text="Of a time to an event: annotations to which the model's risk may add. By default, the age.",
        **optional("Automatic"),
    )


class AmountField(serializers.FloatField):
    def __init__(self, max_value: float = 1e9, **kwargs: Any) -> None:
        super().__init__(min_value=0, max_value=max_value, **kwargs)

    def to_internal_value(self, data: Any) -> float:
        amount = super().to_internal_value(data)
        return self.fail("invalid") if math.isnan(amount) else amount


class LearningParams(AnalysisParams, GeneParams):
    label = AnnotationField(help_text="The annotation to predict.", **optional("Automatic", advanced=False))  # type: ignore[assignment]
    positive = serializers.CharField(
        label="Positive class",
        help_text="By default, the class not named like a control. Of many classes, it sets one against the rest.",
        **optional("Automatic", advanced=False),
    )
    sensitivity = AmountField(
        max_value=1,
        help_text="The share of the positive class that must be found, such as 0.95. It sets the threshold.",
        **optional("The method's own threshold"),
    )
    covariates = covariates()
    hold_out = AnnotationField(
        help_text="An annotation such as site, instrument or batch. Each of its values is held out whole.",
        **optional("Nothing but whole patients"),
    )
    classes = names("Use only the samples of these classes.")
    tubes = names("Use only these tubes, such as T4.")
    channels = names("Use only these channels or markers, such as T4:CD16-PC5 or CD34.")
    folds = serializers.IntegerField(
        min_value=2, max_value=1000, help_text="10, or as many as the rarest class has patients.", **optional("10")
    )
    seed = serializers.IntegerField(
        default=0, min_value=0, max_value=2**31 - 1, help_text="The same seed gives the same numbers.", style=ADVANCED
    )

    def get_fields(self) -> dict[str, Any]:
        return _with_follow_up(super().get_fields()) | {name: _option_field(name) for name in _options()}


class CrossValidationParams(LearningParams):
    methods = serializers.ListField(
        child=serializers.ChoiceField(METHOD_CHOICES),
        default=[DEFAULT_METHOD],
        allow_empty=False,
        help_text="All run on the same folds.",
    )
    repeats = repeats(10)
    permutations = serializers.IntegerField(
        default=0,
        min_value=0,
        max_value=9999,
        help_text="For a permutation test: how many shuffles of the labels to cross-validate, such as 99.",
        style=ADVANCED,
    )


class TrainingParams(LearningParams):
    method = serializers.ChoiceField(METHOD_CHOICES, default=DEFAULT_METHOD)
    name = serializers.CharField(max_length=200, help_text="The model's name.", **optional("Automatic", advanced=False))
    repeats = serializers.IntegerField(
        min_value=0,
        max_value=MAX_REPEATS,
        help_text="Of the cross-validation that gives the figures on the model's card; 0 trains without it.",
        **optional("1, or 10 where one leaves the verdict open"),
    )


class ReductionParams(TrainingParams):
    method = serializers.ChoiceField(METHOD_CHOICES, default=REDUCTION_METHOD)
    repeats = repeats(3)
    margin = AmountField(
        max_value=0.5,
        default=0.01,
        help_text="How far a panel's AUC may fall below, and its error rate rise above, the full panel's.",
    )
    tube_cost = AmountField(default=1.0, help_text="Of running one tube, its antibodies aside, in any unit.")
    antibody_cost = AmountField(default=1.0, help_text="Of one antibody in one tube, in the same unit.")
    costs = serializers.DictField(
        child=AmountField(), default=dict, help_text="Other costs for named tubes or antibodies, such as CD34 = 4.5."
    )


class ModelParams(AnalysisParams):
    model = RestrictedRelatedField(queryset=TrainedModel.objects.defer(*TrainedModel.BULKY))


class PredictionParams(ModelParams):
    samples = names("Score only these samples or patients, by their ids.", advanced=False)
    time = AmountField(
        label="Risk by the time",
        help_text="For a model of a time to an event, in the unit of its training data.",
        **optional("Half of the longest follow-up"),
    )


class LabelledParams(ModelParams):
    label = AnnotationField(  # type: ignore[assignment]
        help_text="The annotation with the true classes.", **optional("As in training", advanced=False)
    )
    positive = serializers.CharField(
        label="Positive class",
        help_text="Needed if this cohort has another name for the model's positive class.",
        **optional("As in training"),
    )


class EvaluationParams(LabelledParams):
    covariates = covariates()

    def get_fields(self) -> dict[str, Any]:
        return _with_follow_up(super().get_fields())


class RecalibrationParams(LabelledParams):
    sensitivity = AmountField(
        max_value=1,
        help_text="The share of the positive class that must be found here, such as 0.95. It sets the threshold.",
        **optional("The same probability as before", advanced=False),
    )
    name = serializers.CharField(max_length=200, help_text="The new version's name.", **optional("Automatic"))


class LearningSettings(msgspec.Struct, kw_only=True):
    """The parameters that the jobs that learn share, as they are stored. Earlier releases stored fewer."""

    label: str | None = None
    positive: str | None = None
    classes: list[str] | None = None
    sensitivity: float | None = None
    covariates: list[str] | None = None
    hold_out: str | None = None
    tubes: list[str] | None = None
    channels: list[str] | None = None
    folds: int | None = None
    repeats: int | None = None  # None leaves it to the verdict
    permutations: int = 0
    seed: int = 0
    method: str = DEFAULT_METHOD
    methods: list[str] | None = None

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> "LearningSettings":
        return msgspec.convert(params, cls)

    @property
    def method_names(self) -> list[str]:
        return list(dict.fromkeys(self.methods or [self.method]))

    @property
    def first_repeats(self) -> int:
        return 1 if self.repeats is None else self.repeats


def method_options(params: Mapping[str, Any], method: str) -> dict[str, Any]:
    """Those of a job's parameters that are this method's own."""
    own = (parameter.name for parameter in METHODS[method].parameters)
    return {name: params[name] for name in own if params.get(name) is not None}


def check_options(params: Mapping[str, Any], methods: list[str]) -> None:
    for method in methods:
        METHODS[method].resolve(method_options(params, method))
    for name, declared in _options().items():
        is_set = params.get(name) not in (None, *(parameter.default for parameter in declared.values()))
        if is_set and not declared.keys() & methods:
            raise InputError(f"{name} is a setting of {', '.join(declared)} only.", field=name)


def _with_follow_up(fields: dict[str, Any]) -> dict[str, Any]:
    """A form shows them right after the label and its positive class, for which they stand."""
    names = list(fields)
    before = {name: fields[name] for name in names[: names.index("positive") + 1]}
    return before | FollowUpParams().get_fields() | fields


def _options() -> dict[str, dict[str, Parameter]]:
    options: dict[str, dict[str, Parameter]] = {}
    for method in METHODS.values():
        for parameter in method.parameters:
            options.setdefault(parameter.name, {})[method.name] = parameter
    return options


def _option_field(name: str) -> serializers.Field:
    declared = _options()[name]
    first = next(iter(declared.values()))
    same_default = all(parameter.default == first.default for parameter in declared.values())
    settings = optional(str(first.default) if same_default else "Each method's own")
    settings["help_text"] = f"{first.help} For {', '.join(declared)}."
    if first.choices:
        choices = dict.fromkeys(choice for parameter in declared.values() for choice in parameter.choices)
        return serializers.ChoiceField([(choice, choice.replace("_", " ")) for choice in choices], **settings)
    if isinstance(first.default, bool):
        return serializers.BooleanField(**settings)
    field: Any = serializers.IntegerField if isinstance(first.default, int) else serializers.FloatField
    return field(min_value=first.minimum, max_value=first.maximum, **settings)
