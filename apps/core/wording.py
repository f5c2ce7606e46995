"""Numbers and names in a sentence."""

from collections.abc import Sequence


def plural(number: float, noun: str) -> str:
    """`1 tube`, `2,000 antibodies`, or for a mean `4.7 errors`."""
    shown = f"{number:,.1f}".removesuffix(".0")
    if shown == "1":
        return f"1 {noun}"
    return f"{shown} {noun[:-1]}ies" if noun.endswith("y") else f"{shown} {noun}s"


def joined(names: Sequence[str], most: int | None = None) -> str:
    """`A, B and C`, or `A, B and 7 more`."""
    if most and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} and {names[-1]}"
