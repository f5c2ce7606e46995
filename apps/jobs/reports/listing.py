"""A report's table on a page of its own: all its rows, searched, sorted and in pages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from operator import itemgetter

from django.core.paginator import Page, Paginator
from django.http import QueryDict

from apps.jobs.reports.blocks import PAGE_ROWS, Table


@dataclass
class Listing:
    table: Table  # with the page's rows
    page: Page
    find: str
    sort: int  # a column's number from 1, negative for descending order; 0 for the table's own order

    @classmethod
    def of(cls, table: Table, query: QueryDict) -> "Listing":
        find = query.get("find", "").strip()
        orders = {str(sign * number): sign * number for number in range(1, len(table.columns) + 1) for sign in (1, -1)}
        sort = orders.get(query.get("sort", ""), 0)
        rows = [row for row in table.all_rows() if any(find.casefold() in str(cell).casefold() for cell in row)]
        if sort:
            rows = _sorted(rows, abs(sort) - 1, descending=sort < 0)
        page = Paginator(rows, PAGE_ROWS).get_page(query.get("page"))
        return cls(replace(table, rows=list(page), most_shown=PAGE_ROWS, download_only=False), page, find, sort)


def _sorted(rows: Sequence[Sequence[object]], column: int, *, descending: bool) -> list[Sequence[object]]:
    """Numbers, then texts, then the empty cells."""
    numbers, texts, empty = [], [], []
    for row in rows:
        cell = row[column]
        if cell is None or cell == "" or cell != cell:
            empty.append(row)
        elif isinstance(cell, Real):
            numbers.append((float(cell), row))
        else:
            texts.append((str(cell).casefold(), row))
    numbers.sort(key=itemgetter(0), reverse=descending)
    texts.sort(key=itemgetter(0), reverse=descending)
    return [*(row for _, row in numbers), *(row for _, row in texts), *empty]
