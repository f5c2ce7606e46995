import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytocore
from cytocore.errors import InputError
from cytocore.measurements import FeatureTable
from cytocore.targets import define_classes

Y = np.arange(12) % 2
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)) + Y[:, None], columns=["CD34", "CD45"])


@pytest.mark.parametrize(
    "labels",
    [
        [np.nan, 1.0] * 6,
        [np.nan, "AML"] * 6,
        [None, "AML"] * 6,
        pd.Series([None, "AML"] * 6, dtype="string"),
        pd.Series([None, True] * 6, dtype="boolean"),
    ],
)
def test_missing_labels_are_never_a_class(labels):
    with pytest.raises(InputError, match="Sample 1 has no label"):
        cytocore.lasso_path(TABLE, labels)
    with pytest.raises(InputError, match="Sample 1 has no label"):
        cytocore.delong_test(labels, TABLE.CD34, TABLE.CD45)
    with pytest.raises(InputError, match="no label"):
        define_classes(labels)
    with pytest.raises(InputError, match="no patient id"):
        define_classes(Y, labels)


@pytest.mark.parametrize("gappy", [np.ma.masked_greater(TABLE.values, 1), TABLE.convert_dtypes().mask(TABLE > 1)])
def test_masked_and_nullable_values_are_missing(gappy):
    assert_allclose(cytocore.fit_mixture(gappy, 1).means, TABLE.values[TABLE <= 1].mean())
    with pytest.raises(InputError, match="is missing"):
        cytocore.lasso_path(gappy, Y)


def test_what_is_no_table_of_numbers_or_no_class_is_refused():
    with pytest.raises(InputError, match=r"numbers only.*P1"):
        cytocore.lasso_path(TABLE.assign(patient="P1"), Y)
    with pytest.raises(InputError, match="like measurements"):
        cytocore.lasso_path(TABLE, TABLE.CD34)
    with pytest.raises(InputError, match="1 names"):
        FeatureTable(["CD34"], TABLE)


def test_pandas_objects_give_the_same_numbers_as_arrays():
    plain = cytocore.cross_validate(FeatureTable(list(TABLE), TABLE.values), Y, methods=["mean_lda"], repeats=1)
    framed = cytocore.cross_validate(FeatureTable(TABLE.columns, TABLE), Y * 1.0, methods=["mean_lda"], repeats=1)
    assert framed["positive"] == "1.0"
    assert framed["methods"]["mean_lda"]["by_repeat"] == plain["methods"]["mean_lda"]["by_repeat"]
    assert_allclose(cytocore.lasso_path(TABLE, pd.DataFrame(Y)).intercepts, cytocore.lasso_path(TABLE, Y).intercepts)


def test_a_few_patients_give_no_certainty():
    assert cytocore.delong_test([0, 0, 1, 1], [0, 0, 1, 1], [5, 5, 5, 5]).p_value == 2 / 2**4
    with pytest.raises(InputError, match="two patients"):
        cytocore.delong_test(Y, TABLE.CD34, TABLE.CD45, patients=Y)
    with pytest.raises(InputError, match="2 patient ids"):
        cytocore.delong_test(Y, TABLE.CD34, TABLE.CD45, patients=[1, 2])
