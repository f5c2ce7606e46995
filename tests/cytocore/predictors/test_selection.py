import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cytocore.errors import InputError
from cytocore.feature_names import FeatureName, parse_feature
from cytocore.measurements import FeatureTable
from cytocore.predictors.registry import make_predictor
from cytocore.selection import select, take_columns
from cytocore.statistics.tables import feature_table
from tests.cytocore.predictors.cohorts import dream_like

TABLE = FeatureTable(["T4:CD16-PC5", "T4:CD16-PC5:sd", "T6:CD34-PC5", "CD45-ECD:mean"], np.arange(8.0).reshape(2, 4))


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("T4:CD16-PC5", ("T4", "CD16-PC5", None)),
        ("T4 : CD16-PC5 : SD", ("T4", "CD16-PC5", "sd")),
        ("CD45-ECD:mean", (None, "CD45-ECD", "mean")),
        ("mean", (None, "mean", None)),
    ],
)
def test_feature_names(name, parts):
    assert parse_feature(name) == FeatureName(*parts)


@pytest.mark.parametrize(
    ("filters", "columns"),
    [
        ({"tubes": ["t4"]}, [0, 1, 3]),
        ({"markers": ["cd16", "CD45-ECD"]}, [0, 1, 3]),
        ({"channels": ["T4:CD16-PC5:sd", "T6:CD34"]}, [1, 2]),
        ({"tubes": ["T6"], "markers": ["CD16", "CD34"]}, [2]),
    ],
)
def test_columns_are_chosen_by_name(filters, columns):
    assert_array_equal(select(TABLE, **filters).values, TABLE.values[:, columns])


def test_a_name_that_matches_nothing_is_refused():
    with pytest.raises(InputError, match="no marker CD1\\."):
        select(TABLE, markers=["CD16", "CD1"])


def test_a_name_with_two_other_spellings_is_not_guessed():
    with pytest.raises(InputError, match="needs the feature CD3,"):
        take_columns(FeatureTable(["cd3", "Cd3"], np.eye(2)), ["CD3"])


def test_columns_of_one_name_are_refused():
    with pytest.raises(InputError, match="More than one column is named CD3"):
        make_predictor("mean_lda").fit(FeatureTable(["CD3", "CD3"], np.eye(2)), [0, 1])


def test_a_choice_of_a_choice_of_channels_shares_the_whole_tubes_statistics():
    cohort, _ = dream_like(samples=2)
    whole = feature_table(cohort, "moments")
    part = feature_table(select(select(cohort, markers=["CD45", "CD34", "CD33"]), channels=["T2:CD33"]), "moments")
    assert_array_equal(part.values, whole.values[:, -6:])
    assert len(cohort.samples[0]["T2"].statistics) == 2
