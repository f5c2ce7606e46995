"""Users' names in figures, where a long one would run over its neighbours or squeeze the plot to nothing."""

from textwrap import fill


def elided(text: str, most: int) -> str:
    """The middle goes, because names that are alike mostly differ at their ends: "… with t(8;21)"."""
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def wrapped(text: str, width: int, lines: int = 2) -> str:
    """On about this many lines. Breaks fall between words, so some of each line is kept spare."""
    return text if len(text) <= width else fill(elided(text, int(width * lines * 0.85)), width)
