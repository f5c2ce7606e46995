"""The science and the file formats of Cytoplatform: arrays in, results out, no server needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow `__getattr__`
    from cytocore import client as client
    from cytocore.alignment.aligner import Aligner as Aligner
    from cytocore.comparison.groups import compare_groups as compare_groups
    from cytocore.errors import InputError as InputError
    from cytocore.evaluation.delong import delong_test as delong_test
    from cytocore.evaluation.panel_order import Costs as Costs
    from cytocore.evaluation.reduction import reduce_panel as reduce_panel
    from cytocore.evaluation.validation import cross_validate as cross_validate
    from cytocore.expression.abc import abc_analysis as abc_analysis
    from cytocore.expression.mixture import fit_mixture as fit_mixture
    from cytocore.flow.fcs import read_fcs as read_fcs
    from cytocore.flow.simulation import simulate_cohort as simulate_cohort
    from cytocore.measurements import Channel as Channel
    from cytocore.measurements import EventCohort as EventCohort
    from cytocore.measurements import FeatureTable as FeatureTable
    from cytocore.measurements import MemoryTube as MemoryTube
    from cytocore.populations.notebook import find_populations as find_populations
    from cytocore.predictors.auto import Auto as Auto
    from cytocore.predictors.edf_lasso import EDFLasso as EDFLasso
    from cytocore.predictors.gmlvq import GMLVQ as GMLVQ
    from cytocore.predictors.lasso import GroupLasso as GroupLasso
    from cytocore.predictors.lasso import MeanLasso as MeanLasso
    from cytocore.predictors.lda import MeanLDA as MeanLDA
    from cytocore.predictors.populations import PopulationLasso as PopulationLasso
    from cytocore.predictors.registry import make_predictor as make_predictor
    from cytocore.predictors.storage import StoredModel as StoredModel
    from cytocore.predictors.storage import read_model as read_model
    from cytocore.predictors.storage import write_model as write_model
    from cytocore.predictors.vilar import Vilar as Vilar
    from cytocore.residual.measuring import measure_residual_disease as measure_residual_disease
    from cytocore.solver.cox import cox_path as cox_path
    from cytocore.solver.path import lasso_path as lasso_path
    from cytocore.solver.selection import choose_cox_lambda as choose_cox_lambda
    from cytocore.solver.selection import choose_lambda as choose_lambda
    from cytocore.targets import define_classes as define_classes
    from cytocore.targets import define_survival as define_survival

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


def __getattr__(name: str) -> object:
    if name == "client":
        return import_module("cytocore.client")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'cytocore' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "client", "__version__"]
