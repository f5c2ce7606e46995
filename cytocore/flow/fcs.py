"""Reading FCS 2.0 to 3.2, and the LMD files that wrap them."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

from cytocore.errors import InputError
from cytocore.flow import fcs_data, lmd
from cytocore.flow.acquisition import MAX_NAME_LENGTH, Acquisition, Metadata, Source, check_size, opened
from cytocore.flow.detectors import Amplifier, Detector, marked_as_compensated
from cytocore.flow.fcs_text import Keywords, datasets, with_supplement
from cytocore.flow.spillover import Spillover

# Vendors keep inventing keywords for names, dates and case numbers, so only these ever leave the reader.
TECHNICAL_KEYWORDS = re.compile(
    r"\$(ABRT|BYTEORD|CYT|DATATYPE|LOST|MODE|PAR|TIMESTEP|TOT|VOL|DFC\d{1,3}TO\d{1,3}"
    r"|P\d{1,4}(B|DATATYPE|E|F|G|L|N|O|R|S|TYPE|V))",
    re.ASCII,
)
COMPENSATED_KEYWORD = "COMPENSATED"
_SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "SPILLOVER", "$SPILL")
_MAX_DECADES = 20


def read_fcs(source: Source, dataset: int = 0) -> Acquisition:
    """The events of an FCS or LMD file exactly as stored: before gain, log scaling or compensation.

    Parameters
    ----------
    source : path, bytes or binary file
    dataset : int
        Which of the file's data sets, counted from 0.

    Returns
    -------
    Acquisition
        With `values` (events × channels), `channels`, `metadata` and `to_frame()`.

    Examples
    --------
    >>> import io
    >>> import numpy as np
    >>> from cytocore.flow.fcs_writer import write_fcs
    >>> file = io.BytesIO()
    >>> write_fcs(file, np.float32([[120], [80]]), {"$P1N": "FSC-A", "$P1R": "1024", "$P1E": "0,0"})
    >>> read_fcs(file).to_frame()["FSC-A"].tolist()
    [120.0, 80.0]
    """
    with opened(source) as file:
        metadata, layout = _describe(file, dataset)
        return Acquisition(metadata, fcs_data.decode(file, layout))


def read_fcs_parts(source: Source, dataset: int, most_values: int) -> Iterator[Acquisition]:
    """The same events in consecutive parts, for a process that must not hold them all."""
    with opened(source) as file:
        metadata, layout = _describe(file, dataset)
        for part in fcs_data.in_parts(layout, most_values):
            yield Acquisition(metadata, fcs_data.decode(file, part))


def read_fcs_stamp(file: IO[bytes], dataset: int) -> str | None:
    """The day and the times of the acquisition. Programs copy them into their exports, whatever else they change."""
    found = next(islice(datasets(file), dataset, None), None)
    keywords = with_supplement(file, found) if found else Keywords()
    day, start, end = (keywords.text(key).upper() for key in ("$DATE", "$BTIM", "$ETIM"))
    # Some programs drop the fractions of a second, and de-identified files often say midnight.
    return f"{day} {start[:8]} {end[:8]}" if day and start.strip("0:.") else None


def _describe(file: IO[bytes], number: int) -> tuple[Metadata, fcs_data.Layout]:
    kept, count = {}, 0
    for count, each in enumerate(datasets(file), 1):
        if count in (1, number + 1):
            kept[count - 1] = each
    if number not in kept:
        raise InputError(f"The file has {count} data set(s), so there is no data set {number + 1}.")
    keywords = with_supplement(file, kept[number])
    channels = keywords.count("$PAR")
    if not channels:
        raise InputError("The file does not say how many channels it has ($PAR). Export it again.")
    check_size(0, channels)
    if number:
        keywords = lmd.completed(keywords, first=kept[0].keywords)
    layout = fcs_data.locate(kept[number], keywords, channels)
    detectors = tuple(read_detector(keywords, number) for number in range(1, channels + 1))
    technical = {key: keywords.text(key)[:MAX_NAME_LENGTH] for key in filter(TECHNICAL_KEYWORDS.fullmatch, keywords)}
    spillover, problem = _spillover(keywords, detectors)
    compensated = _is_compensated(keywords, detectors)
    unused = []
    if "," in keywords.text("$COMP") and not spillover:
        unused.append("a $COMP matrix, which names no detectors")
    if keywords.count("$BEGINANALYSIS"):
        unused.append("the instrument's own analysis")
    described = Metadata("fcs", detectors, layout.events, count, technical, spillover, problem, compensated, (*unused,))
    return described, layout


def read_detector(keywords: Keywords, number: int) -> Detector:
    name, stain, declared_type = (keywords.text(f"$P{number}{key}")[:MAX_NAME_LENGTH] for key in ("N", "S", "TYPE"))
    name = name or stain or f"P{number}"
    span, gain = (_positive(keywords.number(f"$P{number}{key}")) for key in "RG")
    if Detector(name, stain, declared_type=declared_type).kind == "time":
        # Instruments repeat $TIMESTEP in the clock's gain. Its linear values are seconds.
        return Detector(name, stain, Amplifier(span, gain=1 / (_positive(keywords.number("$TIMESTEP")) or 1)), "time")
    decades, offset = _amplification(keywords, number)
    return Detector(name, stain, Amplifier(span, decades, offset, 1 if decades else gain or 1), declared_type)


def _amplification(keywords: Keywords, number: int) -> tuple[float, float]:
    parts = (keywords.text(f"$P{number}E") or "0").split(",")
    if len(parts) == 4:  # written with decimal commas
        parts = [".".join(parts[:2]), ".".join(parts[2:])]
    try:
        decades, offset = float(parts[0]), float(parts[-1]) if len(parts) == 2 else 0
    except ValueError:
        decades = offset = -1
    if not (0 <= decades <= _MAX_DECADES and 0 <= offset < 1e9):
        raise InputError(f"The amplification of channel {number} ($P{number}E) is invalid. Export the file again.")
    return decades, offset or 1  # the standard reads the common "4,0" as "4,1"


def _positive(value: float | None) -> float | None:
    return value if value and 1e-20 < value < 1e20 else None


def _spillover(keywords: Keywords, detectors: tuple[Detector, ...]) -> tuple[Spillover | None, str]:
    problems = []
    for value in map(keywords.text, _SPILLOVER_KEYWORDS):
        # Some instruments list the detectors of a matrix that was never filled in.
        if re.search(r",\s*[\d.]+\s*(,|$)", value):
            try:
                return Spillover.from_keyword(value, detectors), ""
            except InputError as error:
                problems.append(str(error))
    return None, next(iter(problems), "")


def _is_compensated(keywords: Keywords, detectors: tuple[Detector, ...]) -> bool:
    # BD's "APPLY COMPENSATION" concerns the display only, and is no sign.
    return (
        any(keywords.number(key) for key in keywords if key.startswith("$DFC"))
        or marked_as_compensated(detectors)
        or keywords.text(COMPENSATED_KEYWORD).lower() in ("true", "yes", "1")
    )
