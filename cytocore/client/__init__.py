"""Script a Cytoplatform site: upload folders, run jobs by name, and get DataFrames and figures."""

from cytocore.client.connection import ApiError
from cytocore.client.results import Figure, JobResult
from cytocore.client.site import Client, JobFailed

__all__ = ["ApiError", "Client", "Figure", "JobFailed", "JobResult"]
