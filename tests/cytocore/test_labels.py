from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from cytocore.drawing import render
from cytocore.evaluation.performance_figures import draw_confusion, draw_scores
from cytocore.evaluation.validation import assess
from cytocore.labels import elided
from cytocore.predictors.model import Predictions
from cytocore.targets import Classes

CLASSES = ["_control \x1b$x_$ <b>", "Acute myeloid leukaemia with " + "myelodysplasia-related " * 6 + "changes"]


def test_long_names_that_differ_at_their_ends_stay_apart():
    first, second = (elided(f"Lymphocytes/Singlets/Live/CD3+/{end}", 24) for end in ("CD4+", "CD8+"))
    assert first != second and len(first) == 24


@pytest.mark.filterwarnings("error:.*(layout|handles)")
@pytest.mark.parametrize("draw", [draw_confusion, draw_scores])
def test_any_name_of_a_class_leaves_a_figure_whole(draw):
    predictions = Predictions(np.array([-1.0, 1]), np.arange(2), np.array([[0.7, 0.3], [0.3, 0.7]]), [None, None])
    report = assess(Classes(tuple(CLASSES), np.arange(2), np.arange(2)), "mean_lasso", predictions)
    lines = list(ElementTree.fromstring(render(partial(draw, report=report), "svg")).itertext())
    assert max(len(line.strip()) for line in lines if "myelo" in line) <= 36
    assert "_control" in "".join(lines) and "$x_$" in "".join(lines) and "changes" in "".join(lines)
