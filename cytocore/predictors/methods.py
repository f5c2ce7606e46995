"""Every method and its parameters. Forms and schemas are built from this, with no numerical library."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name

from cytocore.errors import InputError
from cytocore.predictors.settings import (
    FeatureSettings,
    GmlvqSettings,
    LassoSettings,
    Parameter,
    PenaltySettings,
    PopulationSettings,
    Settings,
    Value,
)


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    description: str
    location: str  # "module:Class" within this package
    settings: type[Settings] = Settings
    needs_events: bool = False
    rereads_events: bool = False  # in every call, however few its folds
    probabilities: bool = True
    survival: bool = False  # whether it also learns from a time with an event

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.settings.parameters()

    @property
    def class_name(self) -> str:
        return f"cytocore.predictors.{self.location}"

    def load(self) -> type[Settings]:
        """Import the method's subclass of `Predictor`."""
        return resolve_name(self.class_name)

    def resolve(self, params: Mapping[str, object]) -> dict[str, Value]:
        """Every parameter's value: the one given, checked, or else its default."""
        declared = {parameter.name: parameter for parameter in self.parameters}
        for name in params:
            if name not in declared:
                raise InputError(f"{self.name} has no parameter {name}; it has {', '.join(declared) or 'none'}.")
        return {name: parameter.checked(params.get(name, parameter.default)) for name, parameter in declared.items()}


METHODS = {
    method.name: method
    for method in (
        Method(
            "auto",
            "Automatic blend",
            "A calibrated blend of regularised models on channel statistics and cell populations.",
            "auto:Auto",
            survival=True,
        ),
        Method(
            "mean_lasso",
            "Means, lasso",
            "Sparse logistic regression on each channel's mean in each tube.",
            "lasso:MeanLasso",
            LassoSettings,
            survival=True,
        ),
        Method(
            "edf_lasso",
            "Distributions, lasso",
            "Sparse logistic regression on how far each tube's projected distribution lies from each class's.",
            "edf_lasso:EDFLasso",
            PenaltySettings,
            needs_events=True,
            rereads_events=True,
        ),
        Method(
            "mean_lda",
            "Means, LDA",
            "Linear discriminant analysis on each channel's mean in each tube.",
            "lda:MeanLDA",
            FeatureSettings,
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
            "gmlvq:GMLVQ",
            GmlvqSettings,
            probabilities=False,
        ),
        Method(
            "group_lasso",
            "Means, group lasso",
            "Logistic regression on channel means that keeps or drops whole tubes.",
            "lasso:GroupLasso",
            LassoSettings,
            survival=True,
        ),
        Method(
            "populations",
            "Cell populations, lasso",
            "Sparse logistic regression on each sample's share of events in clusters of the training events.",
            "populations:PopulationLasso",
            PopulationSettings,
            needs_events=True,
            survival=True,
        ),
    )
}
