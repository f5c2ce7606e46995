import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from joblib import cpu_count

from benchmarks.harness.timing import Comparison


def markdown_table(comparisons: Iterable[Comparison]) -> str:
    rows = [
        ["Work", "Beside", "Ours", "Theirs", "Ratio", "Target", "Answers"],
        ["---"] * 2 + ["---:"] * 4 + ["---"],
    ]
    for row in comparisons:
        target = "" if row.target is None else f"{row.target:.3g} {'met' if row.ratio >= row.target else '**missed**'}"
        check = row.check if row.agrees else f"**Disagree:** {row.check}"
        amounts = [_amount(row.ours, row.unit), _amount(row.theirs, row.unit), _amount(row.ratio, "")]
        rows.append([row.work, row.peer, *amounts, target, check])
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)


def hardware() -> str:
    description = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", description.read_text()) if description.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{model[1] if model else platform.machine()}, {cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def libraries() -> list[str]:
    """Those that are peers, or that set the speed of both sides."""
    return [f"{name} {version(name)}" for name in ("NumPy", "SciPy", "pandas", "scikit-learn", "numba")]


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()
