"""Every method and its parameters. This module imports no numerical library: forms and schemas are built from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor


@dataclass(frozen=True)
class Parameter:
    name: str
    default: int | float | str  # its type is the parameter's type
    help: str
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None

    def check(self, value: Any) -> None:
        kind = type(self.default)
        if type(value) is not kind and (kind, type(value)) != (float, int):
            expected = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
        elif self.choices and value not in self.choices:
            expected = "one of " + ", ".join(self.choices)
        elif self.minimum is not None and not value >= self.minimum:
            expected = f"at least {self.minimum}"
        elif self.maximum is not None and not value <= self.maximum:
            expected = f"at most {self.maximum}"
        else:
            return
        raise InputError(f"{self.name} must be {expected}.", field=self.name)


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    description: str
    location: str  # "module:Class" within this package
    needs_events: bool = False
    rereads_events: bool = False  # in every call, however few its folds
    probabilities: bool = True
    parameters: tuple[Parameter, ...] = ()

    def load(self) -> "type[Predictor]":
        module, name = self.location.split(":")
        return getattr(import_module(f"cytocore.predictors.{module}"), name)

    def resolve(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Every parameter's value: the one given, checked, or else its default."""
        declared = {parameter.name: parameter for parameter in self.parameters}
        for name, value in params.items():
            if name not in declared:
                raise InputError(f"{self.name} has no parameter {name}; it has {', '.join(declared) or 'none'}.")
            declared[name].check(value)
        return {name: params.get(name, parameter.default) for name, parameter in declared.items()}


FEATURES = Parameter(
    "features",
    "means",
    "What is taken of each channel's events. A feature table's columns are used as they are.",
    choices=("means", "means_and_sds", "moments"),
)
PENALTY = (
    Parameter("inner_folds", 10, "Folds of the inner cross-validation that chooses λ.", minimum=2, maximum=50),
    Parameter("criterion", "error", "What the inner cross-validation minimises.", choices=("error", "deviance")),
    Parameter("one_standard_error", False, "Take the sparsest model within one standard error of the best."),
)

METHODS = {
    method.name: method
    for method in (
        Method(
            "auto",
            "Automatic blend",
            "A calibrated blend of regularised models on channel statistics and cell populations.",
            "auto:Auto",
        ),
        Method(
            "mean_lasso",
            "Means, lasso",
            "Sparse logistic regression on each channel's mean in each tube.",
            "lasso:MeanLasso",
            parameters=(FEATURES, *PENALTY),
        ),
        Method(
            "edf_lasso",
            "Distributions, lasso",
            "Sparse logistic regression on how far each tube's projected distribution lies from each class's.",
            "edf_lasso:EdfLasso",
            rereads_events=True,
            needs_events=True,
            parameters=PENALTY,
        ),
        Method(
            "mean_lda",
            "Means, LDA",
            "Linear discriminant analysis on each channel's mean in each tube.",
            "lda:MeanLda",
            parameters=(FEATURES,),
        ),
        Method(
            "vilar",
            "Vilar's histograms",
            "Relative entropy between each marker's four-dimensional histogram and each class's.",
            "vilar:Vilar",
            needs_events=True,
            probabilities=False,
        ),
        Method(
            "gmlvq",
            "Moments, GMLVQ",
            "Nearest class prototype, under a learned metric, on six moments of each marker.",
            "gmlvq:Gmlvq",
            probabilities=False,
            parameters=(Parameter("steps", 50, "Steps of gradient descent.", minimum=1, maximum=1000),),
        ),
        Method(
            "group_lasso",
            "Means, group lasso",
            "Logistic regression on channel means that keeps or drops whole tubes.",
            "lasso:GroupLasso",
            parameters=(FEATURES, *PENALTY),
        ),
        Method(
            "populations",
            "Cell populations, lasso",
            "Sparse logistic regression on each sample's share of events in clusters of the training events.",
            "populations:Populations",
            needs_events=True,
            parameters=(
                Parameter("clusters", 100, "Clusters in each tube; their mergers count too.", minimum=2, maximum=500),
                *(replace(each, default="deviance") if each.name == "criterion" else each for each in PENALTY),
            ),
        ),
    )
}


def get_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.", field="method")
    return METHODS[name]


def make_predictor(name: str, *, seed: int = 0, **params: Any) -> "Predictor":
    return get_method(name).load()(seed=seed, **params)
