"""What an import or its preview gives."""

from typing import TypeAlias

import msgspec

from apps.jobs.results import Result

Cell: TypeAlias = str | int | float | bool | None


class ResultTable(msgspec.Struct):
    key: str  # names its download
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    in_summary: bool = False  # whether commands print it


class ImportResult(Result, kw_only=True):
    committed: bool
    cohort: int | None  # none in a preview
    counts: dict[str, int]
    warnings: list[str]
    tables: list[ResultTable]
