"""Each method's parameters, declared once. Its constructor, its docstring, forms and schemas all follow from them.

This module imports no numerical library, so that pages and commands start quickly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar, dataclass_transform

from cytocore.errors import InputError

Value: TypeAlias = bool | int | float | str
Default = TypeVar("Default", bool, int, float, str)
Declared = TypeVar("Declared")

_ACCEPTED: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Value  # its type is the parameter's type
    help: str
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None

    def checked(self, value: Any) -> Value:
        """The value in the parameter's own type: a grid search gives NumPy's numbers."""
        kind: type = type(self.default)
        accepted, expected = _ACCEPTED[kind]
        if isinstance(value, accepted) and isinstance(value, bool) == (kind is bool):
            value = kind(value)
            if self.choices and value not in self.choices:
                expected = "one of " + ", ".join(self.choices)
            elif self.minimum is not None and not value >= self.minimum:
                expected = f"at least {self.minimum}"
            elif self.maximum is not None and not value <= self.maximum:
                expected = f"at most {self.maximum}"
            else:
                return value
        raise InputError(f"{self.name} must be {expected}.", field=self.name)


def parameter(default: Default, help: str, **limits: Any) -> Default:
    """A field that users may set through every interface. `limits` are `choices`, `minimum` and `maximum`."""
    return field(default=default, metadata={"help": help, **limits})


@dataclass_transform(kw_only_default=True)
def settings(declared: type[Declared]) -> type[Declared]:
    """Gives a constructor that only stores, and leaves printing and comparing to scikit-learn."""
    return dataclass(kw_only=True, eq=False, repr=False)(declared)


@settings
class Settings:
    seed: int = 0
    preparation: Sequence[Callable[..., Any]] | None = None  # of `steps.StepLearner`

    @classmethod
    def parameters(cls) -> tuple[Parameter, ...]:
        declared: list[Any] = [each for each in fields(cls) if each.metadata]
        return tuple(Parameter(each.name, each.default, **each.metadata) for each in declared)


@settings
class FeatureSettings(Settings):
    features: str = parameter(
        "means",
        "What is taken of each channel's events. A feature table's columns are used as they are.",
        choices=("means", "means_and_sds", "moments"),
    )


def _criterion(default: str) -> str:
    return parameter(default, "What the inner cross-validation minimises.", choices=("error", "deviance"))


@settings
class PenaltySettings(Settings):
    inner_folds: int = parameter(10, "Folds of the inner cross-validation that chooses λ.", minimum=2, maximum=50)
    criterion: str = _criterion("error")
    one_standard_error: bool = parameter(False, "Take the sparsest model within one standard error of the best.")


@settings
class LassoSettings(PenaltySettings, FeatureSettings):
    pass


@settings
class GmlvqSettings(Settings):
    steps: int = parameter(50, "Steps of gradient descent.", minimum=1, maximum=1000)


@settings
class PopulationSettings(PenaltySettings):
    clusters: int = parameter(100, "Clusters in each tube; their mergers count too.", minimum=2, maximum=500)
    criterion: str = _criterion("deviance")
