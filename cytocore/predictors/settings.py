"""Each method's parameters, declared once. Its constructor, its docstring, forms and schemas all follow from them.

This module imports no numerical library, so that pages and commands start quickly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, TypeAlias, TypeVar, dataclass_transform

from cytocore.errors import InputError

if TYPE_CHECKING:
    from cytocore.predictors.steps import StepLearner

Value: TypeAlias = bool | int | float | str
Default = TypeVar("Default", bool, int, float, str)
Declared = TypeVar("Declared")

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Value  # its type is the parameter's type
    help: str
    choices: tuple[str, ...] = ()
    minimum: float | None = None
    maximum: float | None = None

    def checked(self, value: object) -> Value:
        """The value in the parameter's own type."""
        kind = type(self.default)
        if hasattr(value, "tolist"):  # a grid search gives NumPy's scalars
            value = value.tolist()
        if kind is float and type(value) is int:
            value = float(value)
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise self._refusal(_KINDS[kind])
        if self.choices and value not in self.choices:
            raise self._refusal("one of " + ", ".join(self.choices))
        if isinstance(value, str):
            return value
        if self.minimum is not None and not value >= self.minimum:
            raise self._refusal(f"at least {self.minimum}")
        if self.maximum is not None and not value <= self.maximum:
            raise self._refusal(f"at most {self.maximum}")
        return value

    def _refusal(self, expected: str) -> InputError:
        return InputError(f"{self.name} must be {expected}.", field=self.name)


def parameter(
    default: Default,
    help: str,
    *,
    choices: tuple[str, ...] = (),
    minimum: float | None = None,
    maximum: float | None = None,
) -> Default:
    """A field that users may set through every interface."""
    return field(default=default, metadata={"parameter": Parameter("", default, help, choices, minimum, maximum)})


@dataclass_transform(kw_only_default=True)
def settings(declared: type[Declared]) -> type[Declared]:
    """Gives a constructor that only stores, and leaves printing and comparing to scikit-learn."""
    return dataclass(kw_only=True, eq=False, repr=False)(declared)


@settings
class Settings:
    seed: int = 0
    preparation: "Sequence[StepLearner] | None" = None

    @classmethod
    def parameters(cls) -> tuple[Parameter, ...]:
        """The method's own parameters, as forms and schemas show them."""
        return tuple(replace(each.metadata["parameter"], name=each.name) for each in fields(cls) if each.metadata)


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
