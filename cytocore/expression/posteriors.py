"""P(expressed | value), from a mixture whose upper components stand for expressed genes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cytocore.arrays import FloatArray
from cytocore.expression.mixture import Mixture


@dataclass(frozen=True)
class BayesRule:
    mixture: Mixture
    first_expressed: int  # this component and those above it

    @property
    def border(self) -> float:
        """Where the posterior is 0.5, between the two sides' means; NaN where there is no such point."""
        return self.mixture.border(*self._sides)

    def posteriors(self, log10: FloatArray) -> FloatArray:
        """0 for undetected values and NaN for missing ones.

        The wider component would win both tails, so outwards from the border the posterior is never let turn back.
        """
        anchor = _dividing_points(self.mixture)[self.first_expressed - 1] if np.isnan(self.border) else self.border
        finite = np.isfinite(log10)
        below = np.linspace(anchor, log10.min(where=finite, initial=anchor - 1), 4096)
        above = np.linspace(anchor, log10.max(where=finite, initial=anchor + 1), 4096)
        falling = np.minimum.accumulate(self.mixture.log_odds(below, *self._sides))
        rising = np.maximum.accumulate(self.mixture.log_odds(above, *self._sides))
        return expit(np.interp(log10, np.r_[below[:0:-1], above], np.r_[falling[:0:-1], rising], left=-np.inf))

    @property
    def _sides(self) -> tuple[slice, slice]:
        return slice(self.first_expressed), slice(self.first_expressed, None)


def bayes_rule(mixture: Mixture, two_components: Mixture) -> BayesRule:
    """Divide the components at the border nearest to that of the two-component mixture."""
    distances = np.abs(_dividing_points(mixture) - _dividing_points(two_components))
    return BayesRule(mixture, int(np.lexsort([distances, np.isnan(mixture.borders)])[0]) + 1)


def _dividing_points(mixture: Mixture) -> FloatArray:
    borders = mixture.borders
    return np.where(np.isnan(borders), (mixture.means[:-1] + mixture.means[1:]) / 2, borders)
