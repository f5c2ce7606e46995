"""Importing these registers the app's jobs, its part of a snapshot and its share of a withdrawal."""

from apps.flow import features, services, snapshots  # noqa: F401
from apps.flow.gating import statistics  # noqa: F401
from apps.flow.importing import kind  # noqa: F401
