"""95% confidence intervals of a mean over repeats. SciPy's take whole counts only."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri

from cytocore.evaluation.delong import RocArea
from cytocore.evaluation.results import Interval

Z_95 = float(ndtri(0.975))


def wilson_interval(share: float, count: float) -> Interval:
    spread = Z_95**2 / count
    half = np.sqrt(spread * max(share * (1 - share), 0) + spread**2 / 4)
    low, high = np.clip((share + spread / 2 + np.array([-half, half])) / (1 + spread), 0, 1)
    return float(low), float(high)


def roc_interval(area: RocArea, cases: int, controls: int) -> Interval:
    """Covers DeLong's interval and Newcombe's (Statistics in Medicine 2006, method 5)."""
    low, high = _newcombe_lower(area.value, cases, controls), 1 - _newcombe_lower(1 - area.value, cases, controls)
    return cover_delong(area, (low, high))


def cover_delong(area: RocArea, interval: Interval) -> Interval:
    """Widen it to DeLong's, on the logit scale. Alone, that shrinks to a point when a few patients rank perfectly."""
    (low, high), value = interval, area.value
    if 0 < value < 1:
        half = Z_95 * np.sqrt(area.variance) / (value * (1 - value))
        low, high = min(low, expit(logit(value) - half)), max(high, expit(logit(value) + half))
    return float(low), float(high)


def _newcombe_lower(observed: float, cases: int, controls: int) -> float:
    def excess(area: float) -> float:
        pairs = 1 + ((cases + controls) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        return observed - area - Z_95 * np.sqrt(area * (1 - area) * pairs / (cases * controls))

    return brentq(excess, 0, observed - 1e-12) if observed > 1e-9 else 0.0
