"""Writing FCS 3.1. Integers stay integers, so a recipe gives the same values for a copy as for its original."""

from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.typing import NDArray

from cytocore.flow.acquisition import Acquisition
from cytocore.flow.fcs import COMPENSATED_KEYWORD
from cytocore.flow.fcs_text import HEADER_BYTES

_DELIMITER = "\f"  # a control character, which the reader lets into no value
_LARGEST_HEADER_OFFSET = 99_999_999


def write_deidentified(acquisition: Acquisition, file: IO[bytes]) -> None:
    """A fresh file of the same events, with none but the technical keywords."""
    metadata = acquisition.metadata
    keywords = {key: value for key, value in metadata.keywords.items() if not key.endswith("DATATYPE")}
    # Few programs read doubles, and a table's decimals never were exact.
    values = acquisition.values.astype(np.float32) if metadata.format == "table" else acquisition.values
    for number, (detector, column) in enumerate(zip(metadata.detectors, values.T, strict=True), 1):
        amplifier = detector.amplifier
        span = amplifier.range or np.ceil(float(column.max(initial=1, where=np.isfinite(column)))) + 1
        keywords[f"$P{number}N"] = detector.name or f"P{number}"
        keywords[f"$P{number}R"] = f"{span:.15g}"
        keywords[f"$P{number}E"] = f"{amplifier.decades:.15g},{amplifier.offset:.15g}" if amplifier.decades else "0,0"
    if metadata.compensated:
        keywords[COMPENSATED_KEYWORD] = "TRUE"
    elif metadata.spillover:
        keywords["$SPILLOVER"] = metadata.spillover.to_keyword()
    write_fcs(file, values, keywords)


def write_fcs(file: IO[bytes], values: NDArray[np.number], keywords: Mapping[str, str]) -> None:
    """Write events × channels of unsigned integers or floats. `keywords` must hold every $PnN, $PnR and $PnE."""
    events, channels = values.shape
    layout = {
        "$BYTEORD": "1,2,3,4",
        "$DATATYPE": {"float32": "F", "float64": "D"}.get(values.dtype.name, "I"),
        "$MODE": "L",
        "$PAR": str(channels),
        "$TOT": str(events),
        **dict.fromkeys(["$NEXTDATA", "$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT"], "0"),
        **{f"$P{number}B": str(8 * values.itemsize) for number in range(1, channels + 1)},
    }

    def text(first: int, last: int) -> bytes:
        pairs = {**keywords, **layout, "$BEGINDATA": f"{first:012}", "$ENDDATA": f"{last:012}"}
        return _DELIMITER.join(["", *(word for pair in pairs.items() if pair[1] for word in pair), ""]).encode()

    first = HEADER_BYTES + len(text(0, 0))
    last = first + values.nbytes - 1
    offsets = (HEADER_BYTES, first - 1, *((first, last) if last <= _LARGEST_HEADER_OFFSET else (0, 0)), 0, 0)
    file.write(b"FCS3.1    " + b"".join(b"%8d" % offset for offset in offsets) + text(first, last))
    file.write(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())
    file.write(b"00000000")  # the standard's way to say "no checksum"
