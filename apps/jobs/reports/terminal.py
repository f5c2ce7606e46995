from typing import Literal, TextIO

from apps.jobs.reports.blocks import Report, Table

TERMINAL_ROWS = 30
WRAPPED_WIDTH = 35


def print_report(report: Report, stream: TextIO) -> None:
    from rich import box, table
    from rich.console import Console

    console = Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 160)
    console.print(_harmless(report.headline), style="bold", soft_wrap=True)
    for warning in report.warnings:
        console.print(f"Warning: {_harmless(warning)}", style="yellow", soft_wrap=True)
    for block in report.blocks:
        if isinstance(block, Table) and block.in_summary and block.shown:
            cut = f" (first {TERMINAL_ROWS} rows)" if len(block.shown) > TERMINAL_ROWS else ""
            console.print(f"\n{_harmless(block.title)}{cut}", style="bold")
            rows = [[_harmless(cell.text) for cell in row] for row in [block.header, *block.shown[:TERMINAL_ROWS]]]
            for number, columns in enumerate(_columns_that_fit(rows, console.width)):
                grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
                for column in columns:
                    side: Literal["left", "right"] = "right" if block.header[column].is_number else "left"
                    grid.add_column(rows[0][column], justify=side, overflow="fold")
                for row in rows[1:]:
                    grid.add_row(*(row[column] for column in columns))
                console.line(min(number, 1))
                console.print(grid)


def _columns_that_fit(rows: list[list[str]], width: int) -> list[list[int]]:
    """A table that is too wide goes on below itself, with its first column again. Long texts are wrapped."""
    widths = [min(max(map(len, column)), WRAPPED_WIDTH) + 3 for column in zip(*rows, strict=True)]
    groups = [[0]]
    for column in range(1, len(widths)):
        if len(groups[-1]) > 1 and sum(widths[each] for each in [*groups[-1], column]) > width:
            groups.append([0])
        groups[-1].append(column)
    return groups


def _harmless(text: str) -> str:
    """Users' text must not send escape sequences to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
