"""The fields of the API's answers that the client reads."""

from msgspec import Struct


class Row(Struct):
    id: int


class Named(Row):
    """A project or a cohort."""

    name: str


class Job(Row):
    status: str
    finished: str | None
    activity: str
    progress: float
    error: str | None
    result: dict | None


class Queued(Struct):
    job: int


class Import(Row):
    project: int
    kind: str
    state: str
    cohort_name: str
    study_name: str
    options: dict


class UploadedFile(Struct):
    name: str
    sha256: str


class ResultFile(Struct):
    name: str
    title: str
