"""Beckman Coulter's LMD files hold their events twice: as displayed, and then raw with hardly a keyword."""

import re

import numpy as np

from cytocore.arrays import FloatArray
from cytocore.flow.fcs_text import Keywords

_FLUORESCENCE = re.compile(r"(?i)FL(\d{1,2})(?!\d)")


def completed(keywords: Keywords, first: Keywords) -> Keywords:
    """A later data set's keywords, with the first's stains, instrument and spillover if its events are the same."""
    if keywords.count("$TOT") != first.count("$TOT"):
        return keywords
    own = _detector_numbers(keywords)
    stains = {}
    for parameter, detector in _detector_numbers(first).items():
        if first.text(f"$P{parameter}S") not in ("", first.text(f"$P{parameter}N")):
            stains[detector] = first[f"$P{parameter}S"]
    added = {f"$P{parameter}S": stains[detector] for parameter, detector in own.items() if detector in stains}
    added["$CYT"] = first.get("$CYT", b"")
    if (matrix := _spillover(keywords, first, own)) is not None:
        names = [keywords.text(f"$P{parameter}N") for parameter in range(1, len(matrix) + 1)]
        # Of the keywords that may hold a matrix this one is tried last.
        added["$SPILL"] = ",".join([str(len(names)), *names, *map(repr, matrix.ravel().tolist())]).encode()
    return Keywords(added | {keyword: value for keyword, value in keywords.items() if value.strip()})


def _detector_numbers(keywords: Keywords) -> dict[int, int]:
    """By the number of each parameter that is a fluorescence, that of its detector: 2 for "FL2 Log"."""
    parameters = (int(keyword[2:-1]) for keyword in keywords if re.fullmatch(r"\$P[1-9]\d{0,3}N", keyword, re.ASCII))
    found = {parameter: _FLUORESCENCE.match(keywords.text(f"$P{parameter}N")) for parameter in parameters}
    return {parameter: int(match[1]) for parameter, match in found.items() if match}


def _spillover(keywords: Keywords, first: Keywords, detectors: dict[int, int]) -> FloatArray | None:
    """Over all parameters: from $COMP, or else from the percentages that the instrument applied to the first set."""
    size = keywords.count("$PAR") or 0
    applied = np.eye(size)
    if len(set(detectors.values())) == len(detectors) and max(detectors, default=0) <= size <= 64:
        for row, source in detectors.items():
            for column, target in detectors.items():
                if row != column:
                    applied[row - 1, column - 1] = (first.number(f"$DFC{source}TO{target}") or 0) / 100
    try:
        numbers = np.array(keywords.text("$COMP").strip(", ").split(","), dtype=np.float64)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) not in (size**2, size**2 + 1):  # it may start with its size
        return applied if np.count_nonzero(applied) > size else None
    stated = numbers[-(size**2) :].reshape(size, size)
    if np.abs(stated).max() > 10:  # percentages
        stated /= 100
    np.fill_diagonal(stated, np.where(stated.diagonal() == 0, 1, stated.diagonal()))
    # $COMP does not say whether its rows are dyes or detectors. The applied percentages do.
    return min(stated, stated.T, key=lambda matrix: np.abs(matrix - applied).sum().round(9))
