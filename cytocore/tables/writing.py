"""Tables for download. Whatever a user typed reaches the spreadsheet as text, never as a formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime
from itertools import chain
from numbers import Real

from cytocore.errors import InputError

MAX_XLSX_ROWS = 1_048_576
MAX_XLSX_COLUMNS = 16_384

# Signs alone and signed numbers compute nothing, and "+" and "-" are common labels.
_FORMULA = re.compile(r"(?![+-]+$|[+-][\d.,]+([eE][+-]?\d+)?$)\s*[=+\-@]|[\t\r]")


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_csv_cell(value) for value in row] for row in chain([columns], rows))
    content = text.getvalue()
    # Excel needs the byte-order mark to read UTF-8; scripts are better off without it.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def to_xlsx(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    from xlsxwriter import Workbook

    content = io.BytesIO()
    options = {"constant_memory": True, "remove_timezone": True, "default_date_format": "yyyy-mm-dd"}
    with Workbook(content, options) as workbook:
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        bold = workbook.add_format({"bold": True})
        moment = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for position, name in enumerate(columns):
            sheet.set_column(position, position, min(max(len(str(name)) + 2, 12), 40))
            sheet.write_string(0, position, str(name), bold)
        for number, row in enumerate(rows, 1):
            if number >= MAX_XLSX_ROWS or len(row) > MAX_XLSX_COLUMNS:
                raise InputError("This table is larger than an Excel worksheet. Download it as CSV.")
            for position, value in enumerate(row):
                if _is_empty(value):
                    continue
                if isinstance(value, date):
                    sheet.write_datetime(number, position, value, moment if isinstance(value, datetime) else None)
                elif isinstance(value, bool):
                    sheet.write_boolean(number, position, value)
                elif isinstance(value, Real) and math.isfinite(value):
                    sheet.write_number(number, position, float(value))
                else:
                    sheet.write_string(number, position, str(value))
    return content.getvalue()


def unescape(text: str) -> str:
    """A cell as it was before `to_csv` guarded it, so that an export can be imported again."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def _csv_cell(value: object) -> object:
    if _is_empty(value):
        return ""
    if isinstance(value, Real):
        return value
    text = str(value)
    return f"'{text}" if _FORMULA.match(text) else text


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, Real) and value != value)
