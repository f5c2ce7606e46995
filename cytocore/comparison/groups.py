"""Which features differ between two groups of patients."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Generic

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.comparison.counts import precision_weights
from cytocore.comparison.design import FEWEST_IN_A_GROUP, Covariate, Design, design_groups
from cytocore.comparison.features import Features, Name, count_features
from cytocore.comparison.linear import fit_features, moderate
from cytocore.errors import InputError
from cytocore.inputs import as_labels, as_numbers, is_missing

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class FeatureTests(Generic[Name]):
    """One test for each feature. Where none could be made, the numbers are NaN and `untested` says why."""

    features: Sequence[Name]
    effects: FloatArray
    low: FloatArray  # the ends of the effects' 95% confidence intervals
    high: FloatArray
    p_values: FloatArray
    untested: dict[int, str]  # the reason, by position

    @property
    def q_values(self) -> FloatArray:
        return q_values(self.p_values)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each feature, in their order."""
        import pandas as pd

        numbers = {"effect": self.effects, "low": self.low, "high": self.high, "p_value": self.p_values}
        reasons = np.full(len(self.features), None)
        reasons[list(self.untested)] = list(self.untested.values())
        index = pd.Index(self.features, name="feature")
        return pd.DataFrame({**numbers, "q_value": self.q_values, "reason": reasons}, index=index)


def compare_groups(
    values: ArrayLike,
    groups: ArrayLike,
    positive: Hashable,
    *,
    patients: ArrayLike | None = None,
    paired: ArrayLike | None = None,
    covariates: "Mapping[str, ArrayLike] | pd.DataFrame | None" = None,
    counts: bool = False,
) -> FeatureTests[Hashable]:
    """Test each column for a difference between two groups, by limma's moderated t-test.

    Parameters
    ----------
    values : array or DataFrame, samples × features
        On one scale, such as log2 expression. NaN is a missing value.
    groups : one label for each sample
    positive : label
        An effect is this group's mean less that of all other samples.
    patients : one id for each sample, optional
        A patient's samples in one group are averaged. Patients who are in both groups are paired.
    paired : one id for each sample, optional
        Samples are compared only with those of the same id.
    covariates : dict or DataFrame, optional
        What to adjust for. Numbers are quantities, and text names categories.
    counts : bool
        Whether the values are read counts of all genes. They are then normalised by TMM and weighted by voom.

    Returns
    -------
    FeatureTests
        With `effects`, their 95% intervals `low` and `high`, `p_values`, `q_values` and `to_frame()`.

    Examples
    --------
    >>> values = [[1.0, 5.1], [1.2, 4.8], [0.8, 5.0], [3.1, 5.2], [2.9, 4.9], [3.0, 5.1]]
    >>> tests = compare_groups(values, ["normal"] * 3 + ["AML"] * 3, positive="AML")
    >>> tests.effects.round(2).tolist(), (tests.q_values < 0.05).tolist()
    ([2.0, 0.1], [True, False])
    """
    table, labels = as_numbers(values, "values"), as_labels(groups, "group")
    if table.ndim != 2 or len(table) != len(labels) or not table.shape[1]:
        raise InputError(f"The values need a row for each of the {len(labels)} samples, not the shape {table.shape}.")
    if np.isinf(table).any() or (counts and (table < 0).any()):
        raise InputError("The values must be finite, and counts not negative. Use NaN for a missing value.")
    if positive not in labels.tolist():
        raise InputError(f'No sample is in the group "{positive}".', field="positive")

    def of_each_sample(given: ArrayLike, what: str) -> list[Hashable]:
        own = np.asarray(given, dtype=object)
        if own.shape != labels.shape:
            raise InputError(f"There are {len(labels)} samples, and {what} has the shape {own.shape}.")
        return [None if is_missing(value) else value for value in own]

    ids = range(len(labels)) if patients is None else of_each_sample(as_labels(patients, "patient"), "patients")
    pairs = None if paired is None else of_each_sample(paired, "paired")
    given = {} if covariates is None else covariates
    adjusted_for = {name: _covariate(of_each_sample(given[name], name)) for name in given}
    design = design_groups((labels == positive).tolist(), ids, pairs, adjusted_for)
    names = getattr(values, "columns", range(table.shape[1]))
    if not counts:
        return moderated_tests(Features(names, table), design)
    library_sizes = np.nansum(table, axis=1)
    if not library_sizes.all():
        raise InputError(f"Sample {library_sizes.argmin() + 1} has no reads. Leave it out.")
    return moderated_tests(count_features(names, table, library_sizes, design), design)


def moderated_tests(features: Features[Name], design: Design) -> FeatureTests[Name]:
    """Weights that are too strong make chance look like a finding, so a rough weight counts only if it is cautious."""
    weighted = _test(features, design)
    if features.has_rough_weights is None:
        return weighted
    plain = _test(replace(features, weights=None), design)
    use_plain = features.has_rough_weights & (plain.p_values > weighted.p_values)
    return replace(
        weighted,
        effects=np.where(use_plain, plain.effects, weighted.effects),
        low=np.where(use_plain, plain.low, weighted.low),
        high=np.where(use_plain, plain.high, weighted.high),
        p_values=np.where(use_plain, plain.p_values, weighted.p_values),
    )


def _test(features: Features[Name], design: Design) -> FeatureTests[Name]:
    values = design.units.mean(features.values)
    untested = why_untested(values, design.is_positive) | features.untested
    columns = np.delete(np.arange(values.shape[1]), list(untested))
    effects, margins, p_values = np.full((3, values.shape[1]), np.nan)
    if len(columns):
        values = values[:, columns] if untested else values
        fit = fit_features(design, values, _weights(features, design, values, columns))
        usable = ~np.isnan(fit.effects) & (fit.degrees_of_freedom > 0)
        untested |= dict.fromkeys(columns[~usable].tolist(), "too few values for this pairing or these covariates")
        columns = columns[usable]
        families = np.zeros(len(columns), int) if features.families is None else features.families[columns]
        variances, degrees = moderate(fit.variances[usable], fit.degrees_of_freedom[usable], families)
        untested |= dict.fromkeys(columns[variances == 0].tolist(), "no variation within the groups")
        errors = np.sqrt(np.where(variances > 0, variances, np.nan) * fit.unscaled_variances[usable])

        distinct, positions = np.unique(degrees, return_inverse=True)
        effects[columns] = fit.effects[usable]
        margins[columns] = errors * stdtrit(distinct, 0.975)[positions]
        p_values[columns] = 2 * stdtr(degrees, -np.abs(effects[columns]) / errors)
    return FeatureTests(features.names, effects, effects - margins, effects + margins, p_values, untested)


def why_untested(values: FloatArray, groups: BoolArray) -> dict[int, str]:
    """By column of units × features."""
    is_constant = ~(np.fmax.reduce(values, axis=0) > np.fmin.reduce(values, axis=0))
    reasons = dict.fromkeys(np.flatnonzero(is_constant).tolist(), "the same value in every patient")
    if (missing := np.isnan(values)).any():
        fewest = np.min([(~missing[groups == group]).sum(axis=0) for group in np.unique(groups)], axis=0)
        too_few = f"fewer than {FEWEST_IN_A_GROUP} patients of a group have a value"
        reasons |= dict.fromkeys(np.flatnonzero(fewest < FEWEST_IN_A_GROUP).tolist(), too_few)
    return reasons


def q_values(p_values: FloatArray) -> FloatArray:
    """Benjamini and Hochberg's, among the tests that were made."""
    made, found = ~np.isnan(p_values), p_values.copy()
    if made.any():
        found[made] = false_discovery_control(p_values[made])
    return found


def _weights(features: Features[Name], design: Design, values: FloatArray, columns: IntArray) -> FloatArray | None:
    if features.library_sizes is not None:
        return precision_weights(design, values, design.units.mean(features.library_sizes[:, None])[:, 0])
    return None if features.weights is None else design.units.mean(features.weights)[:, columns]


def _covariate(values: list[Hashable]) -> Covariate:
    numbers = [float(value) if isinstance(value, int | float | np.number) else None for value in values]
    if numbers.count(None) == values.count(None):  # all that are there are numbers
        return numbers
    return [None if value is None else str(value) for value in values]
