"""What an analysis needs of its samples. This takes no values, so it can be checked before a job is queued."""

from collections.abc import Sequence

from cytocore.errors import InputError

FEWEST_GENES = 5
FEWEST_SAMPLES = 4
MOST_CLUSTERS = 12
MOST_GROUPS = 20
FEWEST_IN_A_SUBGROUP = 3
SUBSAMPLE_SHARE = 0.8
MOST_RESAMPLED = 1000  # patients; Ward's cost grows with the square of their number


def check_design(known: Sequence[str | None], clusters: int | None) -> None:
    """Refuse groups and counts that leave nothing to compare."""
    names = set(known) - {None}
    free = known.count(None)
    count = free or len(known)
    if count < FEWEST_SAMPLES:
        raise InputError(f"Finding subgroups needs at least {FEWEST_SAMPLES} samples, and there are {count}.")
    if len(names) > MOST_GROUPS:
        raise InputError(f"{len(names)} groups are too many to compare; the most is {MOST_GROUPS}.", field="groups")
    subgroups = (clusters or 2) if free else 0
    if len(names) + subgroups < 2:
        raise InputError(
            "The samples make up one group, so there is nothing to compare it with.",
            field="groups" if names else "clusters",
        )
    most = min(MOST_CLUSTERS, count - 1)
    if clusters and not 1 <= clusters <= most:
        raise InputError(f"{count} samples can be cut into at most {most} subgroups.", field="clusters")
