from typing import TextIO

from apps.jobs.reports.blocks import Report, Table

TERMINAL_ROWS = 30


def print_report(report: Report, stream: TextIO) -> None:
    from rich import box, table
    from rich.console import Console

    console = Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 160)
    console.print(_harmless(report.headline), style="bold", soft_wrap=True)
    for warning in report.warnings:
        console.print(f"Warning: {_harmless(warning)}", style="yellow", soft_wrap=True)
    for block in report.blocks:
        if isinstance(block, Table) and block.in_summary and block.shown:
            grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
            for cell in block.header:
                grid.add_column(_harmless(cell.text), justify="right" if cell.is_number else "left", overflow="fold")
            for row in block.shown[:TERMINAL_ROWS]:
                grid.add_row(*(_harmless(cell.text) for cell in row))
            cut = f" (first {TERMINAL_ROWS} rows)" if len(block.shown) > TERMINAL_ROWS else ""
            console.print(f"\n{_harmless(block.title)}{cut}", style="bold")
            console.print(grid)


def _harmless(text: str) -> str:
    """Users' text must not send escape sequences to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
