"""The science and the file formats of Cytoplatform: arrays in, results out, no server needed."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Loaded on first use, so that importing one module does not import the whole numerical stack.
_EXPORTS = {
    "Aligner": "cytocore.alignment.aligner",
    "Auto": "cytocore.predictors.auto",
    "Channel": "cytocore.measurements",
    "Costs": "cytocore.evaluation.panel_order",
    "EDFLasso": "cytocore.predictors.edf_lasso",
    "EventCohort": "cytocore.measurements",
    "FeatureTable": "cytocore.measurements",
    "GMLVQ": "cytocore.predictors.gmlvq",
    "GroupLasso": "cytocore.predictors.lasso",
    "InputError": "cytocore.errors",
    "MeanLDA": "cytocore.predictors.lda",
    "MeanLasso": "cytocore.predictors.lasso",
    "MemoryTube": "cytocore.measurements",
    "PopulationLasso": "cytocore.predictors.populations",
    "StoredModel": "cytocore.predictors.storage",
    "Vilar": "cytocore.predictors.vilar",
    "abc_analysis": "cytocore.expression.abc",
    "choose_cox_lambda": "cytocore.solver.selection",
    "choose_lambda": "cytocore.solver.selection",
    "compare_groups": "cytocore.comparison.groups",
    "cox_path": "cytocore.solver.cox",
    "cross_validate": "cytocore.evaluation.validation",
    "define_classes": "cytocore.targets",
    "define_survival": "cytocore.targets",
    "delong_test": "cytocore.evaluation.delong",
    "find_populations": "cytocore.populations.notebook",
    "fit_mixture": "cytocore.expression.mixture",
    "lasso_path": "cytocore.solver.path",
    "make_predictor": "cytocore.predictors.registry",
    "measure_residual_disease": "cytocore.residual.measuring",
    "read_fcs": "cytocore.flow.fcs",
    "read_model": "cytocore.predictors.storage",
    "reduce_panel": "cytocore.evaluation.reduction",
    "simulate_cohort": "cytocore.flow.simulation",
    "write_model": "cytocore.predictors.storage",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name == "client":
        return import_module("cytocore.client")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'cytocore' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "client", "__version__"]
