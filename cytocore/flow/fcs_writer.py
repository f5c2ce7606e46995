"""Writing FCS 3.1. Integers stay integers, so a recipe gives the same values for a copy as for its original."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO

import numpy as np
from numpy.typing import NDArray

from cytocore.flow.acquisition import Acquisition
from cytocore.flow.fcs import COMPENSATED_KEYWORD
from cytocore.flow.fcs_text import HEADER_BYTES

_DELIMITER = "\f"  # a control character, which the reader lets into no value
_NO_CHECKSUM = b"00000000"
_LARGEST_HEADER_OFFSET = 99_999_999


def write_deidentified(acquisition: Acquisition, file: IO[bytes]) -> None:
    """A fresh file of the same events, with none but the technical keywords."""
    file.writelines(deidentified_pieces(lambda: [acquisition]))


def deidentified_pieces(parts: Callable[[], Iterable[Acquisition]]) -> Iterator[bytes]:
    """The same, piece by piece, of a file that comes in parts."""
    events, peaks = 0, np.ones(1)
    for part in parts():
        events += len(part.values)
        peaks = np.maximum(peaks, part.values.max(axis=0, initial=1, where=np.isfinite(part.values)))
    metadata = part.metadata
    keywords = {key: value for key, value in metadata.keywords.items() if not key.endswith("DATATYPE")}
    for number, (detector, peak) in enumerate(zip(metadata.detectors, peaks, strict=True), 1):
        amplifier = detector.amplifier
        keywords[f"$P{number}N"] = detector.name or f"P{number}"
        keywords[f"$P{number}R"] = f"{amplifier.range or np.ceil(peak) + 1:.15g}"
        keywords[f"$P{number}E"] = f"{amplifier.decades:.15g},{amplifier.offset:.15g}" if amplifier.decades else "0,0"
    if metadata.compensated:
        keywords[COMPENSATED_KEYWORD] = "TRUE"
    elif metadata.spillover:
        keywords["$SPILLOVER"] = metadata.spillover.to_keyword()
    # Few programs read doubles, and a table's decimals never were exact.
    number_type = np.dtype(np.float32) if metadata.format == "table" else part.values.dtype
    yield _head(events, len(peaks), number_type, keywords)
    for part in parts():
        yield part.values.astype(number_type.newbyteorder("<"), copy=False).tobytes()
    yield _NO_CHECKSUM


def write_fcs(file: IO[bytes], values: NDArray[np.number], keywords: Mapping[str, str]) -> None:
    """Write events × channels of unsigned integers or floats. `keywords` must hold every $PnN, $PnR and $PnE."""
    file.write(_head(len(values), values.shape[1], values.dtype, keywords))
    file.write(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())
    file.write(_NO_CHECKSUM)


def _head(events: int, channels: int, number_type: np.dtype[np.number], keywords: Mapping[str, str]) -> bytes:
    layout = {
        "$BYTEORD": "1,2,3,4",
        "$DATATYPE": {"float32": "F", "float64": "D"}.get(number_type.name, "I"),
        "$MODE": "L",
        "$PAR": str(channels),
        "$TOT": str(events),
        **dict.fromkeys(["$NEXTDATA", "$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT"], "0"),
        **{f"$P{number}B": str(8 * number_type.itemsize) for number in range(1, channels + 1)},
    }

    def text(first: int, last: int) -> bytes:
        pairs = {**keywords, **layout, "$BEGINDATA": f"{first:012}", "$ENDDATA": f"{last:012}"}
        return _DELIMITER.join(["", *(word for pair in pairs.items() if pair[1] for word in pair), ""]).encode()

    first = HEADER_BYTES + len(text(0, 0))
    last = first + events * channels * number_type.itemsize - 1
    offsets = (HEADER_BYTES, first - 1, *((first, last) if last <= _LARGEST_HEADER_OFFSET else (0, 0)), 0, 0)
    return b"FCS3.1    " + b"".join(b"%8d" % offset for offset in offsets) + text(first, last)
