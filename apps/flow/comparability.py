"""What makes the values of some files unlike those of the others, in words."""

from collections.abc import Collection, Iterable


def several_instruments(instruments: Iterable[str]) -> list[str]:
    known = set(instruments) - {""}
    if len(known) < 2:
        return []
    return [
        f"The files come from several instruments or ranges ({_listed(known)}), so their values may not be comparable. "
        "Analyse them apart, or add the instrument to the sheet and cross-validate with it held out."
    ]


def other_instruments(instruments: Iterable[str], trained_on: Collection[str]) -> list[str]:
    others = set(instruments) - {"", *trained_on}
    if not trained_on or not others:
        return []
    return [
        f"The model was trained on one instrument or range ({_listed(trained_on)}) and is given files of another "
        f"({_listed(others)}). Evaluate it on known cases from there before you rely on it."
    ]


def other_reagents(labels: Collection[str]) -> list[str]:
    if not labels:
        return []
    return [
        f"Some files differ in dye, pulse signal or stated marker at {_listed(labels)}. Values may not be comparable."
    ]


def sparse_tubes(samples: int) -> list[str]:
    if not samples:
        return []
    who = "1 sample has" if samples == 1 else f"{samples:,} samples have"
    return [f"{who} a tube with too few events to rely on. The cohort's tubes show which."]


def _listed(names: Collection[str]) -> str:
    """With semicolons, since an instrument's description holds commas."""
    first = "; ".join(sorted(names)[:4])
    return f"{first}; …" if len(names) > 4 else first
