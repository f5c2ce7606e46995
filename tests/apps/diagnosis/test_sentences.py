from types import SimpleNamespace

from apps.diagnosis.reports import sentences
from cytocore.evaluation.ranking import verdict_of
from cytocore.evaluation.results import PanelPoint

COHORT = {
    "label": "label",
    "follow_up": None,
    "measure": "AUC",
    "classes": ["normal", "AML"],
    "sample_count": 24,
    "genes": None,
    "hold_out": None,
    "confounding": [],
    "comparisons": [],
}


def point(area, p_value, markers=1, agreement=1.0):
    return PanelPoint(
        auc_roc=area,
        auc_roc_ci=(area - 0.23, 1),
        errors=3,
        verdict=verdict_of(p_value, 1),
        antibody_count=markers,
        channels=[f"CD{number}" for number in range(markers)],
        agreement=agreement,
    )


def test_the_best_of_several_methods_must_do_better_than_one_alone():
    def headline(*points):
        methods = dict(zip(["mean_lda", "gmlvq", "auto"], points, strict=False))
        return sentences.cross_validation(SimpleNamespace(**COHORT, methods=methods))

    assert "The method “Means, LDA” tells AML" in headline(point(0.85, 0.02))
    assert " may tell AML" in headline(point(0.85, 0.02), point(0.5, 0.5), point(0.6, 0.3))
    assert " tells AML" in headline(point(0.95, 0.004), point(0.5, 0.5), point(0.6, 0.3))
    assert "It has the highest AUC" in headline(point(0.95, 0.004), point(0.94, 0.004))
    assert "It shares the highest AUC" in headline(point(0.95, 0.004), point(0.9501, 0.004))


def test_a_small_panel_is_named_where_noise_drowns_the_full_one():
    def headline(one, two):
        points = [one, two, point(0.55, 0.4, 500)]
        panels = SimpleNamespace(**COHORT, frontier=points[-1:], antibody_frontier=points, recommended=one)
        return sentences.reduction(panels)

    assert headline(point(1, 0.01), point(0.9, 0.1, 2)).startswith("1 of the 500 markers is enough")
    assert "Only 7% of the folds" in headline(point(1, 0.01, agreement=0.07), point(0.9, 0.1, 2))
    assert "A panel of 2 markers tells AML" in headline(point(0.6, 1), point(0.95, 0.02, 2))
    assert headline(point(0.75, 0.3), point(0.6, 1, 2)).startswith("No panel can be recommended")


def test_a_feature_counts_once_in_whatever_forms_it_is_used():
    rows = [SimpleNamespace(feature=name) for name in ("CD34", "CD34 (deviation)", "CD45 (deviation)")]
    facts = SimpleNamespace(coefficients=rows, tubes=[], needs=[], populations=[])
    assert "uses 2 features" in sentences.model(facts, "AML from normal", None, 24)
