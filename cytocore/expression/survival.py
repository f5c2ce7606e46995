"""Groups of samples against a time to an event."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from cytocore.arrays import IntArray
from cytocore.evaluation.hazards import by_patient, kaplan_meier
from cytocore.evaluation.results import KaplanMeier
from cytocore.targets import Survival


def survival_by_group(
    survival: Survival, groups: IntArray, names: Sequence[str]
) -> tuple[dict[int, KaplanMeier], float | None]:
    """The curve of each group that has patients, and the log-rank test's p-value if there are several.

    A patient counts by their earliest samples, and is left out if those lie in different groups.
    """
    patients, shares = by_patient(survival, np.eye(len(names))[groups])
    rows = {group: np.flatnonzero(shares[:, group] == 1) for group in range(len(names))}
    followed = {group: patients.take(own) for group, own in rows.items() if len(own)}
    curves = {group: kaplan_meier(names[group], own) for group, own in followed.items()}
    return curves, _logrank(list(followed.values())) if len(followed) > 1 else None


def _logrank(groups: Sequence[Survival]) -> float | None:
    """SciPy's test takes only two groups."""
    times = np.unique(np.concatenate([group.time[group.event] for group in groups]))
    at_risk = np.array([(group.time[:, None] >= times).sum(axis=0) for group in groups])
    events = np.array([(group.time[group.event, None] == times).sum(axis=0) for group in groups])
    all_at_risk, all_events = at_risk.sum(axis=0), events.sum(axis=0)
    shares = at_risk / all_at_risk
    excess = events.sum(axis=1) - shares @ all_events
    weighted = shares * all_events * (all_at_risk - all_events) / np.maximum(all_at_risk - 1, 1)
    covariance = np.diag(weighted.sum(axis=1)) - weighted @ shares.T
    degrees = np.linalg.matrix_rank(covariance, tol=1e-9)
    return float(chdtrc(degrees, excess @ np.linalg.pinv(covariance, 1e-9) @ excess)) if degrees else None
