"""The HEADER and TEXT segments of an FCS file: where its data sets lie, and their keywords."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import IO

from cytocore.errors import InputError

HEADER_BYTES = 58
MAX_TEXT_BYTES = 16 * 2**20
MAX_DATASETS = 2_000

_CONTROL_CHARACTERS = dict.fromkeys([*range(32), 127], " ")


def is_fcs(head: bytes) -> bool:
    return re.match(rb"FCS\d\.\d", head) is not None


class Keywords(dict[str, bytes]):
    """Raw values by upper-case keyword. They can name patients, so no message may quote one."""

    def text(self, keyword: str) -> str:
        raw = self.get(keyword)
        if not raw:
            return ""
        try:
            value = raw.decode()
        except UnicodeDecodeError:  # the standard prescribes UTF-8 only since FCS 3.1
            value = raw.decode("cp1252", errors="replace")
        return (value if value.isprintable() else value.translate(_CONTROL_CHARACTERS)).strip()

    def number(self, keyword: str) -> float | None:
        """A finite number, or None if the keyword is absent or holds something else."""
        try:
            value = float(self.get(keyword, b"").strip(b"\0").replace(b",", b"."))
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    def count(self, keyword: str) -> int | None:
        value = self.number(keyword)
        return int(value) if value is not None and value >= 0 and value.is_integer() else None


@dataclass(frozen=True)
class Dataset:
    """Offsets count from `start` and name a segment's first and last byte, as in the file."""

    start: int
    size: int  # from the start to the end of the file
    text: tuple[int, int]
    header_data: tuple[int, int]
    keywords: Keywords


def datasets(file: IO[bytes]) -> Iterator[Dataset]:
    """The file's data sets. The chain ends at a link that leads nowhere: programs that resave one set keep its link."""
    size = file.seek(0, 2)
    dataset = _read_dataset(file, 0, size)
    for _ in range(MAX_DATASETS):
        yield dataset
        step = dataset.keywords.count("$NEXTDATA") or 0
        if not dataset.text[1] <= step < dataset.size:
            return
        try:
            dataset = _read_dataset(file, dataset.start + step, dataset.size - step)
        except InputError:
            return
    raise InputError(f"The file has more than {MAX_DATASETS:,} data sets, which is the limit.")


def with_supplement(file: IO[bytes], dataset: Dataset) -> Keywords:
    """The keywords, with those of the supplemental TEXT segment, which may hold stains and the spillover matrix."""
    first, last = (dataset.keywords.count(keyword) or 0 for keyword in ("$BEGINSTEXT", "$ENDSTEXT"))
    if not (HEADER_BYTES <= first < last <= dataset.size and last - first < MAX_TEXT_BYTES):
        return dataset.keywords
    file.seek(dataset.start + first)
    return Keywords(_parse(file.read(last - first + 1)) | dataset.keywords)


def _read_dataset(file: IO[bytes], start: int, size: int) -> Dataset:
    file.seek(start)
    header = file.read(HEADER_BYTES)
    if not is_fcs(header):
        raise InputError("This is not an FCS file: it does not start with “FCS” and a version.")
    fields = (header[at : at + 8].strip(b" \0") for at in range(10, 42, 8))
    first, last, data_first, data_last = (int(field) if field.isdigit() else 0 for field in fields)
    if len(header) < HEADER_BYTES or last > size:
        raise InputError("The file is truncated: it ends within its keywords. Copy or export it again.")
    if not 42 <= first < last:
        raise InputError("The FCS header does not say where the keywords lie. Export the file again.")
    if last - first > MAX_TEXT_BYTES:
        raise InputError(f"The file's keywords take more than {MAX_TEXT_BYTES >> 20} MB, which is the limit.")
    file.seek(start + first)
    return Dataset(start, size, (first, last), (data_first, data_last), _parse(file.read(last - first + 1)))


def _parse(segment: bytes) -> Keywords:
    delimiter = segment[:1]
    body = segment[1:].rstrip(b" \0")
    pairs = _pair_pattern(delimiter).findall(body if body.endswith(delimiter) else body + delimiter)
    return Keywords(
        (keyword.strip().upper().decode("latin-1"), value.replace(delimiter * 2, delimiter)) for keyword, value in pairs
    )


@lru_cache
def _pair_pattern(delimiter: bytes) -> re.Pattern[bytes]:
    # Within a value a doubled delimiter stands for itself. After a keyword it encloses an empty value, which the
    # standard forbids and instruments write; a keyword that does hold a delimiter then merely reads as two.
    # One that was not doubled would turn all later keywords into values, so a value runs on to a known keyword.
    known = rb"(?:\$[A-Z]\w*|SPILL)~"
    pair = rb"([^~]++)~((?:[^~]++|~~)*+(?:~[^~$][^~]*+(?=~%b(?!%b)))?)(?:~|\Z)" % (known, known)
    return re.compile(pair.replace(b"~", re.escape(delimiter)))
