import numpy as np
import pytest


def build_fcs(data, keywords, *, header=None, text=None, delimiter=b"/", version=b"3.1"):
    """An FCS file written with no help from the product. `header` and `text` may distort the offsets of DATA."""

    def segment(first, last):
        offsets = (text or (lambda *pair: pair))(first, last)
        pairs = dict(zip(["$BEGINDATA", "$ENDDATA"], (f"{n:08}" for n in offsets), strict=False)) | keywords
        words = (w if isinstance(w, bytes) else str(w).encode() for pair in pairs.items() for w in pair)
        return delimiter + b"".join(word.replace(delimiter, delimiter * 2) + delimiter for word in words)

    first = 58 + len(segment(100, 100))
    last = first + len(data) - 1
    offsets = (58, first - 1, *(header or (lambda *pair: pair))(first, last), 0, 0)
    return b"FCS" + version + b"    " + b"".join(b"%8d" % n for n in offsets) + segment(first, last) + data


def fcs_file(values, names=None, extra=None, *, dtype="<f4", data=None, **options):
    values = np.asarray(values)
    stored = np.dtype(dtype)
    keywords = {
        "$BYTEORD": "4,3,2,1" if dtype.startswith(">") else "1,2,3,4",
        "$DATATYPE": {"f4": "F", "f8": "D"}.get(dtype[1:], "I"),
        "$MODE": "L",
        "$NEXTDATA": 0,
        "$PAR": values.shape[1],
        "$TOT": len(values),
    }
    for number, name in enumerate(names or [f"FL{n + 1}-A" for n in range(values.shape[1])], 1):
        keywords |= {f"$P{number}N": name, f"$P{number}B": 8 * stored.itemsize, f"$P{number}R": 1024}
        keywords[f"$P{number}E"] = "0,0"
    keywords = {key: value for key, value in (keywords | (extra or {})).items() if value is not None}
    return build_fcs(values.astype(stored).tobytes() if data is None else data, keywords, **options)


@pytest.fixture(scope="session")
def fcs():
    return fcs_file
