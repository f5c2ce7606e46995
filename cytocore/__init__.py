"""The science and the file formats of Cytoplatform: arrays in, results out, no server needed."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that importing one module does not import the whole numerical stack.
_EXPORTS = {
    "Aligner": "cytocore.alignment.aligner",
    "Auto": "cytocore.predictors.auto",
    "EDFLasso": "cytocore.predictors.edf_lasso",
    "GMLVQ": "cytocore.predictors.gmlvq",
    "GroupLasso": "cytocore.predictors.lasso",
    "InputError": "cytocore.errors",
    "MeanLDA": "cytocore.predictors.lda",
    "MeanLasso": "cytocore.predictors.lasso",
    "PopulationLasso": "cytocore.predictors.populations",
    "Vilar": "cytocore.predictors.vilar",
    "abc_analysis": "cytocore.expression.abc",
    "cox_path": "cytocore.solver.cox",
    "compare_groups": "cytocore.comparison.groups",
    "cross_validate": "cytocore.evaluation.validation",
    "delong_test": "cytocore.evaluation.delong",
    "fit_mixture": "cytocore.expression.mixture",
    "lasso_path": "cytocore.solver.path",
    "read_fcs": "cytocore.flow.fcs",
    "reduce_panel": "cytocore.evaluation.reduction",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'cytocore' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
