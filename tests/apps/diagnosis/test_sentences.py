from apps.diagnosis.reports import sentences

COHORT = {
    "label": "label",
    "classes": ["normal", "AML"],
    "positive": "AML",
    "patients_by_class": {"normal": 12, "AML": 12},
    "sample_count": 24,
    "hold_out": None,
    "confounding": [],
    "comparisons": [],
}


def point(area, markers=1):
    figures = {"auc_roc": area, "auc_roc_ci": [area - 0.23, 1], "errors": 3}
    return figures | {"antibody_count": markers, "tubes": [], "tube_count": 0}


def test_the_best_of_several_methods_must_do_better_than_one_alone():
    def headline(*areas):
        return sentences.cross_validation(COHORT | {"methods": {f"m{area}": point(area) for area in areas}})

    # Mann-Whitney's SD is 0.12 here, so one try must pass 0.736 and the best of three 0.788.
    assert " tells AML" in headline(0.78)
    assert " may tell AML" in headline(0.78, 0.5, 0.6)
    assert " tells AML" in headline(0.79, 0.5, 0.6)
    assert "It has the highest AUC" in headline(0.9, 0.89)
    assert "It shares the highest AUC" in headline(0.9, 0.9001)


def test_a_small_panel_is_named_where_noise_drowns_the_full_one():
    def headline(one, two):
        points = [point(one), point(two, 2), point(0.55, 500)]
        panels = {"frontier": points[-1:], "antibody_frontier": points, "recommended": points[0]}
        return sentences.reduction(COHORT | panels)

    assert headline(1, 0.9).startswith("1 of the 500 markers is enough")
    assert "A panel of 2 markers tells AML" in headline(0.6, 0.95)
    assert headline(0.75, 0.6).startswith("No panel can be recommended")


def test_a_feature_counts_once_in_whatever_forms_it_is_used():
    rows = [{"feature": name} for name in ("CD34", "CD34 (deviation)", "CD45 (deviation)")]
    assert "uses 2 features" in sentences.model(COHORT | {"coefficients": rows, "tubes": [], "needs": []}, None)
