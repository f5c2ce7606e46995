"""The DATA segment of an FCS file: finding it, and decoding its events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from numpy.typing import NDArray

from cytocore.errors import InputError
from cytocore.flow.acquisition import ENOUGH_EVENTS, check_size
from cytocore.flow.fcs_text import HEADER_BYTES, Dataset, Keywords

_FLOAT_BITS = {"F": 32, "D": 64}
_PACKED_BLOCK = 8 * 1024  # events; a multiple of eight ends on a byte


@dataclass(frozen=True)
class Field:
    type: str  # I, F, D or A
    bits: int  # 0 for delimited text
    range: float | None

    @property
    def width(self) -> int:
        return (self.bits + 7) // 8

    @property
    def mask(self) -> int:
        """The bits of an integer that hold its value: instruments keep flags in those above the range."""
        needed = (math.ceil(self.range) - 1).bit_length() if self.range and self.range > 1 else self.bits
        return (1 << min(needed, 8 * self.width)) - 1


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    byte_order: tuple[int, ...]  # each byte's significance, from 1
    events: int
    position: int
    length: int
    packed: bool = False


def locate(dataset: Dataset, keywords: Keywords, channels: int) -> Layout:
    if keywords.text("$MODE").upper() not in ("L", ""):
        raise InputError("The file holds histograms, not single events ($MODE). Export it in list mode.")
    fields = tuple(_field(keywords, number) for number in range(1, channels + 1))
    order = _byte_order(keywords, fields)
    segments = _declared_segments(dataset, keywords)
    width = sum(field.width for field in fields)
    events = keywords.count("$TOT")
    if events is None:  # optional in FCS 2.0
        if keywords.text("$TOT") or not width or not segments:
            raise InputError("The file does not say how many events it holds ($TOT). Export it again.")
        events = max(segments[0][1] + 1, 0) // width
    if not events:
        raise InputError("The file holds no events.")
    if not segments:
        raise InputError("The file does not say where its events lie. Export it again.")
    check_size(events, channels)

    length, packed = events * width, False
    if not all(field.bits for field in fields):
        length = max(min(segments[0][1], dataset.size - segments[0][0]), 1)
    elif all(field.type == "I" for field in fields) and all(declared < length - 1 for _, declared in segments):
        # Most instruments round odd widths up to whole bytes; only the segment's length tells those that do not.
        packed_length = (events * sum(field.bits for field in fields) + 7) // 8
        if any(abs(declared - packed_length) <= 1 for _, declared in segments):
            length, packed = packed_length, True
    first = _fitting_start(segments, length, events, dataset)
    return Layout(fields, order, events, dataset.start + first, length, packed)


def in_parts(layout: Layout, most_values: int) -> Iterator[Layout]:
    """The layouts of consecutive runs of events. Delimited text and packed bits are read whole."""
    if layout.packed or not all(field.bits for field in layout.fields):
        yield layout
        return
    width, size = layout.length // layout.events, max(most_values // len(layout.fields), 1)
    for first in range(0, layout.events, size):
        events = min(size, layout.events - first)
        yield replace(layout, events=events, position=layout.position + first * width, length=events * width)


def decode(file: IO[bytes], layout: Layout) -> NDArray[np.number]:
    """Events × channels, in the narrowest type that holds every channel exactly."""
    file.seek(layout.position)
    fields = layout.fields
    if not all(field.bits for field in fields):
        words = file.read(layout.length).replace(b",", b" ").replace(b"\0", b" ").split()
        return _parse_text(words, (layout.events, len(fields)))
    # The usual file is decoded where it was read, so its events lie in memory once.
    octets = np.empty(layout.length, np.uint8)
    if file.readinto(octets) < layout.length:  # type: ignore[attr-defined]
        raise InputError("The file was cut short while it was read. Copy it again.")
    if layout.packed:
        return _unpack_either_way(octets, layout)
    rows = octets.reshape(layout.events, -1)
    if len({(field.type, field.width) for field in fields}) == 1:
        values = _numbers(rows.reshape(-1, fields[0].width), fields[0], layout.byte_order).reshape(layout.events, -1)
        if fields[0].type == "I":
            masks = {field.mask for field in fields}
            mask = masks.pop() if len(masks) == 1 else np.array([field.mask for field in fields], values.dtype)
            np.bitwise_and(values, mask, out=values)
        return values
    columns = []
    for field, end in zip(fields, np.cumsum([field.width for field in fields]), strict=True):
        column = _numbers(rows[:, end - field.width : end], field, layout.byte_order)
        columns.append(column & field.mask if field.type == "I" else column)  # type: ignore[operator]
    with np.errstate(invalid="ignore"):
        return np.stack(columns, axis=1)


def _field(keywords: Keywords, number: int) -> Field:
    kind = (keywords.text(f"$P{number}DATATYPE") or keywords.text("$DATATYPE")).upper()
    bits = keywords.count(f"$P{number}B")
    if kind in _FLOAT_BITS:
        bits = _FLOAT_BITS[kind]
    elif kind == "A" and keywords.text(f"$P{number}B") == "*":
        bits = 0
    elif kind not in ("I", "A"):
        raise InputError("The file's type of number ($DATATYPE) is missing, or is none of I, F, D and A.")
    elif not bits or bits > 64:
        raise InputError(f"The width of channel {number} ($P{number}B) is missing, or is not between 1 and 64.")
    elif kind == "A":
        bits *= 8  # text is measured in characters
    return Field(kind, bits, keywords.number(f"$P{number}R"))


def _byte_order(keywords: Keywords, fields: tuple[Field, ...]) -> tuple[int, ...]:
    if all(field.type == "A" or field.bits == 8 for field in fields):
        return (1,)
    order = tuple(int(digit) for digit in keywords.text("$BYTEORD") if digit in "123456789")
    if len(order) < 2 or sorted(order) != list(range(1, len(order) + 1)):
        raise InputError("The file's byte order ($BYTEORD) is missing or invalid. Export it again.")
    return order


def _declared_segments(dataset: Dataset, keywords: Keywords) -> list[tuple[int, int]]:
    """The first byte and length of DATA as HEADER and as TEXT give them, less what cannot be true."""
    in_text = (keywords.count("$BEGINDATA") or 0, keywords.count("$ENDDATA") or 0)
    return [
        (first, last - first + 1)
        for first, last in dict.fromkeys([dataset.header_data, in_text])
        if first >= HEADER_BYTES and not dataset.text[0] <= first < dataset.text[1]
    ]


def _fitting_start(segments: list[tuple[int, int]], length: int, events: int, dataset: Dataset) -> int:
    within = [(first, declared - length) for first, declared in segments if first + length <= dataset.size]
    exact = {first for first, excess in within if excess == 0}
    one_byte_out = {first for first, excess in within if abs(excess) == 1}
    # Spare bytes are padding, unless every event has its share of them: then the widths are wrong.
    padded = {first for first, excess in within if excess > 1 and (excess < events or excess % events > 1)}
    without_end = {first for first, excess in within if excess + length <= 0}
    starts = exact or one_byte_out or padded or without_end
    if len(starts) > 1:
        # Summit overstates $BEGINDATA. Its events directly follow the keywords, as nearly every program's do.
        if (following := dataset.text[1] + 1) in starts:
            return following
        raise InputError(
            "The file's header and keywords give two places for its events, and both fit. Export it again."
        )
    if starts:
        return starts.pop()
    if len(within) < len(segments):
        raise InputError("The file is truncated: it ends before its last event. Copy or export it again.")
    raise InputError("The file's data do not have the size that its event count ($TOT) implies. Export it again.")


def _numbers(octets: NDArray[np.uint8], field: Field, order: tuple[int, ...]) -> NDArray[np.number]:
    """One number from each row of bytes."""
    width = field.width
    if field.type == "A":
        return _parse_text(np.ascontiguousarray(octets).view(f"S{width}"), (len(octets),))
    little_endian = order[0] < order[1] if len(order) > 1 else True
    if len(order) == width and list(order) not in (sorted(order), sorted(order, reverse=True)):
        octets, little_endian = octets[:, np.argsort(order)], True
    size = 1 << (width - 1).bit_length()
    if size != width:
        octets = np.pad(octets, ((0, 0), (0, size - width) if little_endian else (size - width, 0)))
    native = np.dtype(f"{'u' if field.type == 'I' else 'f'}{size}")
    stored = native.newbyteorder("<" if little_endian else ">")
    numbers = np.ascontiguousarray(octets).view(stored)[:, 0]
    return (numbers if stored.isnative else numbers.byteswap(inplace=True)).view(native)


def _parse_text(words: list[bytes] | NDArray[np.bytes_], shape: tuple[int, ...]) -> NDArray[np.number]:
    try:
        return np.array(words, dtype=np.float64).reshape(shape)
    except ValueError:
        raise InputError("The file's events are written as text, but are not $TOT × $PAR numbers.") from None


def _unpack_either_way(octets: NDArray[np.uint8], layout: Layout) -> NDArray[np.number]:
    """No keyword gives the order of packed bits. Read from the wrong end, a channel is noise all over its range."""
    little_endian = layout.byte_order[0] == 1
    some = replace(layout, events=min(layout.events, _PACKED_BLOCK))
    declared, other = (_unpack_bits(octets, some, order).std(axis=0) for order in (little_endian, not little_endian))
    if some.events >= ENOUGH_EVENTS and other.sum() < 0.9 * declared.sum():
        little_endian = not little_endian
    return _unpack_bits(octets, layout, little_endian)


def _unpack_bits(octets: NDArray[np.uint8], layout: Layout, little_endian: bool) -> NDArray[np.number]:
    event_bits = sum(field.bits for field in layout.fields)
    values = np.empty((layout.events, len(layout.fields)), np.min_scalar_type(max(f.mask for f in layout.fields)))
    for first in range(0, layout.events, _PACKED_BLOCK):
        block = values[first : first + _PACKED_BLOCK]
        stream = octets[first * event_bits // 8 :][: _PACKED_BLOCK * event_bits // 8]
        bits = np.unpackbits(stream, count=len(block) * event_bits, bitorder="little" if little_endian else "big")
        parts = np.split(bits.reshape(len(block), -1), np.cumsum([field.bits for field in layout.fields])[:-1], axis=1)
        for column, (field, part) in enumerate(zip(layout.fields, parts, strict=True)):
            weights = np.uint64(1) << np.arange(field.bits, dtype=np.uint64)
            block[:, column] = part @ (weights if little_endian else weights[::-1]) & field.mask
    return values
