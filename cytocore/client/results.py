"""A job's result, with its tables as DataFrames and its figures as pictures."""

import io
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cytocore.client.answers import ResultFile
from cytocore.client.connection import Connection
from cytocore.errors import InputError
from cytocore.json_values import Json

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Figure:
    """A figure of a result. A notebook shows it."""

    connection: Connection
    path: str

    def content(self, image_format: str = "svg") -> bytes:
        """The picture as `svg` or `png`."""
        return self.connection.send("GET", f"{self.path}.{image_format}/")

    def save(self, file: str | Path) -> None:
        """Write it in the format that the name ends in."""
        Path(file).write_bytes(self.content(Path(file).suffix.removeprefix(".").lower()))

    def _repr_svg_(self) -> str:
        return self.content().decode()


class JobResult(dict[str, Json]):
    """The result as the API gives it: `result["headline"]`, `result["predictions"]` and so on.

    Attributes
    ----------
    job : int
        The job's number.
    url : str
        Its page on the site.
    """

    def __init__(self, connection: Connection, job: int, result: Mapping[str, Json]) -> None:
        super().__init__(result)
        self._connection, self.job = connection, job
        self.url = f"{connection.site}/admin/jobs/job/{job}/change/"

    @property
    def tables(self) -> dict[str, str]:
        """The title of each table of its page, by the name that `table` takes."""
        return self._titles(".csv")

    @property
    def figures(self) -> dict[str, str]:
        """The title of each figure, by the name that `figure` takes."""
        return self._titles(".svg")

    def to_frame(self, key: str | None = None) -> "pd.DataFrame":
        """A list of the result, such as `predictions` or `tests`, with a row for each entry. By default the longest."""
        import pandas as pd

        lists = {name: rows for name, rows in self.items() if isinstance(rows, list) and _holds_records(rows)}
        key = key or max(lists, key=lambda name: len(lists[name]), default="")
        return pd.json_normalize(lists[_choose(key, lists, "list")])

    def table(self, name: str) -> "pd.DataFrame":
        """A table of its page, or the numbers behind a figure."""
        import pandas as pd

        content = self._connection.send("GET", f"jobs/{self.job}/files/{_choose(name, self.tables, 'table')}.csv/")
        return pd.read_csv(io.BytesIO(content), dtype={"Sample": str, "Patient": str})

    def figure(self, name: str) -> Figure:
        return Figure(self._connection, f"jobs/{self.job}/files/{_choose(name, self.figures, 'figure')}")

    def save_report(self, file: str | Path) -> None:
        """Write the printable report, one HTML file."""
        Path(file).write_bytes(self._connection.send("GET", f"jobs/{self.job}/report/"))

    @cached_property
    def _files(self) -> list[ResultFile]:
        return self._connection.get(f"jobs/{self.job}/files/", list[ResultFile])

    def _titles(self, ending: str) -> dict[str, str]:
        return {file.name.removesuffix(ending): file.title for file in self._files if file.name.endswith(ending)}


def _holds_records(rows: list[Json]) -> bool:
    return all(isinstance(row, dict) for row in rows)


def _choose(name: str, known: Collection[str], thing: str) -> str:
    if name not in known:
        raise InputError(f'This result has no {thing} "{name}". It has: {", ".join(known) or "none"}.')
    return name
