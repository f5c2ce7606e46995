"""Predictors and fitted steps by their names. No numerical library is imported until one is made."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from cytocore.errors import InputError
from cytocore.predictors.methods import METHODS, Method
from cytocore.predictors.settings import Parameter

if TYPE_CHECKING:
    from cytocore.predictors.base import Predictor

__all__ = ["METHODS", "STEPS", "Method", "Parameter", "get_method", "make_predictor"]

# Each kind of fitted step that a model file may hold, with its "package.module:Class".
STEPS = {
    "alignment": "cytocore.alignment.step:Alignment",
    "expression normalisation": "cytocore.expression.normalisation:Normalisation",
}


def get_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.", field="method")
    return METHODS[name]


def make_predictor(name: str, *, seed: int = 0, **params: object) -> "Predictor":
    """The `Predictor` of this method, with its parameters checked at once.

    Parameters
    ----------
    name : str
        As jobs name it, such as "auto" or "mean_lasso".
    seed, **params
        As for the method's class, `preparation` included.

    Returns
    -------
    Predictor
        Not yet fitted.

    Examples
    --------
    >>> make_predictor("mean_lasso", criterion="deviance")
    MeanLasso(criterion='deviance')
    """
    method, preparation = get_method(name), params.pop("preparation", None)
    return resolve_name(method.class_name)(seed=seed, preparation=preparation, **method.resolve(params))
