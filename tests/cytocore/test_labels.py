from functools import partial
from xml.etree import ElementTree

import pytest

from cytocore.drawing import render
from cytocore.evaluation.performance_figures import draw_confusion, draw_scores
from cytocore.labels import elided

CLASSES = ["_control \x1b$x_$ <b>", "Acute myeloid leukaemia with " + "myelodysplasia-related " * 6 + "changes"]


def test_long_names_that_differ_at_their_ends_stay_apart():
    first, second = (elided(f"Lymphocytes/Singlets/Live/CD3+/{end}", 24) for end in ("CD4+", "CD8+"))
    assert first != second and len(first) == 24


@pytest.mark.filterwarnings("error:.*(layout|handles)")
@pytest.mark.parametrize("draw", [draw_confusion, draw_scores])
def test_any_name_of_a_class_leaves_a_figure_whole(draw):
    summary = {"confusion": [[1, 0], [0, 1]], "scores_are_probabilities": True, "dream_score": None}
    samples = [{"label": name, "methods": {"mean_lasso": {"score": code}}} for code, name in enumerate(CLASSES)]
    report = {"classes": CLASSES, "positive": CLASSES[1], "methods": {"mean_lasso": summary}, "samples": samples}
    lines = list(ElementTree.fromstring(render(partial(draw, report=report), "svg")).itertext())
    assert max(len(line.strip()) for line in lines if "myelo" in line) <= 36
    assert "_control" in "".join(lines) and "$x_$" in "".join(lines) and "changes" in "".join(lines)
