"""Which fitted steps suit which data."""

from cytocore.alignment.step import learn_alignment
from cytocore.expression.normalisation import Normalisation
from cytocore.expression.table import ExpressionTable
from cytocore.measurements import Measurements
from cytocore.predictors.steps import StepLearner


def default_preparation(data: Measurements) -> list[StepLearner]:
    """The steps of a predictor whose `preparation` names none."""
    if isinstance(data, ExpressionTable):
        return [Normalisation.learn]
    return [learn_alignment]
