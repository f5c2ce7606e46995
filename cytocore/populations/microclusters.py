"""Each tube's events, condensed once and without labels, so that no fold has to read them again."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cytocore.arrays import FloatArray, IntArray, evenly
from cytocore.measurements import Channel, EventCohort, SampleError
from cytocore.populations.kmeans import Ranges, centroids, kmeans, nearest
from cytocore.progress import Progress, counted, unreported
from cytocore.threads import thread_map

SPREAD_SEEDS = 256
SEED_EVENTS = 4096


@dataclass(frozen=True)
class Microclusters:
    """One tube of every sample."""

    channels: list[Channel]
    centres: FloatArray  # channels × samples × microclusters
    shares: FloatArray  # samples × microclusters; each sample's sum to 1

    @property
    def points(self) -> FloatArray:
        return self.centres.reshape(len(self.channels), -1)


@dataclass(frozen=True)
class CondensedCohort:
    tubes: dict[str, Microclusters]
    size: int

    def take(self, rows: Iterable[int]) -> "CondensedCohort":
        rows = list(rows)
        tubes = {
            name: Microclusters(tube.channels, tube.centres.take(rows, axis=1), tube.shares[rows])
            for name, tube in self.tubes.items()
        }
        return CondensedCohort(tubes, len(rows))


def condense(events: FloatArray, count: int) -> FloatArray:
    """A column for each microcluster: its mean in each channel, then its share of the events.

    The first seeds spread over the space that the events occupy, so a rare population gets microclusters of its own.
    Further ones are plain events, which divide the common populations finely.
    """
    total = events.shape[1]
    if not total:
        return np.zeros((len(events) + 1, count), dtype=np.float32)
    labels: IntArray = np.arange(total)
    if total > count:
        points = Ranges.of(evenly(events, SEED_EVENTS)).place(events)
        spread = kmeans(evenly(points, SEED_EVENTS), SPREAD_SEEDS, rounds=0, seed=0)
        labels = nearest(points, np.hstack([spread, evenly(points, count - SPREAD_SEEDS)]))
    means, sizes = centroids(events, labels)
    # A tube with few events repeats its microclusters, with a share of 0.
    shares = np.pad(sizes / total, (0, count - len(sizes)))
    return np.vstack([means[:, np.arange(count) % len(sizes)], shares], dtype=np.float32)


def condense_cohort(cohort: EventCohort, count: int, progress: Progress = unreported) -> CondensedCohort:
    arrays = {
        tube: np.empty((len(channels) + 1, len(cohort), count), dtype=np.float32)
        for tube, channels in cohort.panel.items()
    }

    def fill(row: int) -> None:
        for tube, array in arrays.items():
            array[:, row] = cohort.samples[row][tube].statistic(
                f"{count} microclusters 1", partial(condense, count=count)
            )
            if not array[-1, row].any():
                raise SampleError(
                    row, f"has no events in tube {tube}. Check its file and gate, or leave the sample out."
                )

    list(counted(thread_map(fill, range(len(cohort))), len(cohort), progress))
    tubes = {tube: Microclusters(list(cohort.panel[tube]), array[:-1], array[-1]) for tube, array in arrays.items()}
    return CondensedCohort(tubes, len(cohort))
