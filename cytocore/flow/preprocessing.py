"""Applying a recipe to a file. All heavy work is NumPy's, on blocks of events, and so releases the GIL."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from cytocore.alignment.corrections import Correction
from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.detectors import Amplifier, Detector, find_column, written_names
from cytocore.flow.gates import Axis, Gate, applicable, lineage, memberships
from cytocore.flow.plausibility import is_raw_spectrum, without_absurd
from cytocore.flow.recipes import Antilog, Compensate, Linearise, Margins, Recipe, Step, selects
from cytocore.flow.scales import Scale
from cytocore.flow.spillover import Spectra, Spillover

BLOCK = 1 << 15  # events; a channel of them stays in the processor's cache
DREAM6_AMPLIFIER = Amplifier(range=1023, decades=4)
NOT_UNMIXED = "not unmixed: the channels are a spectral cytometer's raw detectors"
_LARGEST_LOOKUP = 1 << 16


def preprocess(
    acquisition: Acquisition,
    recipe: Recipe,
    columns: Sequence[int] | None = None,
    labels: Sequence[str] = (),
    corrections: Mapping[str, Correction] | None = None,
) -> FloatArray:
    """Finite float32 values, `columns` × events. `labels` are the panel's names for all the file's columns."""
    events = Preprocessor(acquisition, recipe, labels, corrections).events(columns)
    if not events.shape[1] and not recipe.within:
        empty = ~np.isfinite(acquisition.values).any(axis=0)
        if names := [acquisition.channels[at] for at in np.flatnonzero(empty) if columns is None or at in columns]:
            raise InputError(f"No event has a value for {names[0]}. Export the file again, or without that channel.")
        raise InputError("No event is left once those at the margins or with a missing value are dropped.")
    return events


def check_recipe(metadata: Metadata, recipe: Recipe) -> str:
    """What the recipe does about this file's compensation, in words. Refuses a matrix that does not fit."""
    step = recipe.step(Compensate)
    if metadata.compensated:
        return "compensated already, and not compensated again"
    if is_raw_spectrum(metadata) and not (step and step.matrix):
        return NOT_UNMIXED
    if not step:
        return "not compensated"
    changed, _ = _unmixing(metadata, step.matrix)
    if (matrix := step.matrix or metadata.spillover) is None:
        return "not compensated: there is no spillover matrix"
    if not changed or matrix.is_identity:
        return "not compensated: the matrix holds no spillover"
    return "compensated with the uploaded matrix" if step.matrix else "compensated with the file's own matrix"


@dataclass(frozen=True)
class Conversion:
    """From one channel's stored numbers to its analysed values, compensation aside."""

    amplifier: Amplifier
    scale: Scale | None

    def __call__(self, stored: NDArray[np.number]) -> FloatArray:
        if self.scale is None and self.amplifier.is_neutral:
            return stored.astype(np.float32)
        if stored.dtype.kind == "u" and (largest := int(stored.max(initial=0))) < _LARGEST_LOOKUP:
            return _lookup(self, max(largest.bit_length(), 10)).take(stored.astype(np.intp), mode="wrap")
        return self.from_linear(self.amplifier(stored))

    def from_linear(self, linear: FloatArray) -> FloatArray:
        return (self.scale.fast(linear) if self.scale else linear).astype(np.float32)


class Preprocessor:
    """One file under one recipe, and under its batch's `corrections` of transformed values, by channel."""

    def __init__(
        self,
        acquisition: Acquisition,
        recipe: Recipe,
        labels: Sequence[str] = (),
        corrections: Mapping[str, Correction] | None = None,
    ) -> None:
        self.metadata = acquisition.metadata
        self.labels = list(labels) or [""] * len(self.metadata.detectors)
        self.stored = without_absurd(acquisition.values)
        if recipe.step(Antilog):
            channel_numbers = _dream6_channel_numbers(acquisition)
            if channel_numbers is None:
                recipe = Recipe((), recipe.gates, recipe.within)
            else:
                self.stored = channel_numbers
        if recipe.step(Linearise):
            _check_amplification(acquisition)
        self.recipe = recipe
        self.compensation = recipe.step(Compensate)
        self._columns: dict[str, int | None] = {}
        self.conversions = _conversions(self.metadata.detectors, tuple(self.labels), recipe.steps)
        self.corrections = {self.column(label): correction for label, correction in (corrections or {}).items()}

    def column(self, channel: str) -> int | None:
        """The column with this label or, in a file without labels, with this detector or stain."""
        if channel not in self._columns:
            names = [self.labels] if any(self.labels) else written_names(self.metadata.detectors)
            found = (find_column(name, names) for name in (channel, Detector(channel).plain_name))
            self._columns[channel] = next((column for column in found if column is not None), None)
        return self._columns[channel]

    def required_column(self, channel: str) -> int:
        if (column := self.column(channel)) is None:
            raise InputError(f"This tube has no channel {channel}.")
        return column

    def to_linear(self, column: int, coordinates: FloatArray) -> FloatArray:
        """The standard's linear values at these places on the recipe's scale. NaN where there are none."""
        conversion, standard = self.conversions[column], self.metadata.detectors[column].amplifier
        with np.errstate(all="ignore"):
            values = conversion.scale.inverse(coordinates) if conversion.scale else coordinates
            return values if conversion.amplifier == standard else standard(conversion.amplifier.inverse(values))

    def from_linear(self, column: int, linear: FloatArray) -> FloatArray:
        conversion, standard = self.conversions[column], self.metadata.detectors[column].amplifier
        with np.errstate(all="ignore"):
            values = linear if conversion.amplifier == standard else conversion.amplifier(standard.inverse(linear))
            return conversion.scale(values) if conversion.scale else values

    def corrected(self, column: int, linear: FloatArray) -> FloatArray:
        """Linear values, as gates with scales of their own read them."""
        correction = self.corrections.get(column)
        return self.to_linear(column, correction(self.from_linear(column, linear))) if correction else linear

    def applicable_gates(self) -> list[Gate]:
        return applicable(self.recipe.gates, lambda channel: self.column(channel) is not None)

    def events(self, columns: Sequence[int] | None = None) -> FloatArray:
        """The events that the recipe keeps."""
        gates = lineage(self.recipe.gates, self.recipe.within) if self.recipe.within else []
        events, members = self.gated(columns, gates)
        return events.compress(members[self.recipe.within], axis=1) if self.recipe.within else events

    def subsample(self, step: int) -> "Preprocessor":
        """Of every so many of the events within the margins."""
        if step == 1:
            return self
        some = copy.copy(self)
        rows = np.arange(len(self.stored)) if self._kept is None else np.flatnonzero(self._kept)
        some.stored, some._kept = self.stored.take(rows[::step], axis=0), None
        return some

    def kept_rows(self, columns: Sequence[int] | None = None) -> BoolArray:
        """Which of the file's events `gated` gives."""
        kept = np.ones(len(self.stored), dtype=bool) if self._kept is None else self._kept.copy()
        kept[kept] = np.isfinite(self._filled(columns, [])[0]).all(axis=0)
        return kept

    def gated(self, columns: Sequence[int] | None, gates: Sequence[Gate]) -> tuple[FloatArray, dict[str, BoolArray]]:
        """The events, whichever gate they are in, and each of the ordered gates' members among them."""
        return _finite(*self._filled(columns, gates))

    def gated_blocks(
        self, columns: Sequence[int], gates: Sequence[Gate]
    ) -> Iterator[tuple[FloatArray, dict[str, BoolArray]]]:
        """The same, a block of events at a time."""
        for span, block in self._blocks():
            with np.errstate(all="ignore"):
                events = np.array([block.analysed(column) for column in columns], np.float32)
                members = memberships(gates, span.stop - span.start, block.coordinates)
            yield _finite(events.reshape(len(columns), span.stop - span.start), members)

    @np.errstate(all="ignore")  # what is not finite is dropped afterwards
    def _filled(self, columns: Sequence[int] | None, gates: Sequence[Gate]) -> tuple[FloatArray, dict[str, BoolArray]]:
        columns = range(len(self.conversions)) if columns is None else columns
        count = len(self.stored) if self._kept is None else np.count_nonzero(self._kept)
        events = np.empty((len(columns), count), np.float32)
        members = {gate.name: np.empty(count, dtype=bool) for gate in gates}
        for span, block in self._blocks():
            for row, column in zip(events, columns, strict=True):
                row[span] = block.analysed(column)
            for name, inside in memberships(gates, span.stop - span.start, block.coordinates).items():
                members[name][span] = inside
        return events, members

    def _blocks(self) -> Iterator[tuple[slice, "_Block"]]:
        done, kept = 0, self._kept
        for first in range(0, len(self.stored), BLOCK):
            rows = self.stored[first : first + BLOCK]
            if kept is not None:
                rows = rows.take(np.flatnonzero(kept[first : first + BLOCK]), axis=0)
            yield slice(done, done + len(rows)), _Block(self, rows)
            done += len(rows)

    @cached_property
    def _kept(self) -> BoolArray | None:
        """The events within the margins, or None for all."""
        step = self.recipe.step(Margins)
        if not step:
            return None
        kept = np.ones(len(self.stored), dtype=bool)
        for detector, label, strided in zip(self.metadata.detectors, self.labels, self.stored.T, strict=True):
            if not selects(step.channels, detector, label):
                continue
            stored = np.ascontiguousarray(strided)
            if step.at == "range":
                kept &= ~at_top(stored, detector)
            else:
                left = stored * kept if stored.dtype.kind == "u" else stored[kept]
                kept &= stored != np.fmax.reduce(left, initial=0)
        return kept


class _Block:
    def __init__(self, file: Preprocessor, stored: NDArray[np.number]) -> None:
        self.file = file
        self.stored = stored.T
        self._linear: dict[int, FloatArray] = {}
        self._unmixed: dict[Spillover | Spectra | None, dict[int, FloatArray]] = {}

    def analysed(self, column: int) -> FloatArray:
        conversion = self.file.conversions[column]
        if column in self._compensated:
            values = conversion.from_linear(self._compensated[column])
        else:
            values = conversion(np.ascontiguousarray(self.stored[column]))
        correction = self.file.corrections.get(column)
        return correction(values).astype(np.float32) if correction else values

    def coordinates(self, axis: Axis, rows: IntArray | None, *, exact: bool) -> FloatArray:
        def chosen(values: FloatArray) -> FloatArray:
            return values if rows is None else values.take(rows)

        columns = [self.file.required_column(channel) for channel in axis.channels]
        if not (own := axis.own):
            return chosen(self.analysed(columns[0])).astype(np.float64)
        if own.dye:
            values = chosen(self.unmixed(own.dye.spectra)[own.dye.row])
        else:
            unmixed = self.unmixed(own.matrix) if own.compensate else {}
            linear = {c: chosen(unmixed[c] if c in unmixed else self.linear(c)) for c in columns}
            values, *divisors = (self.file.corrected(c, linear[c]) for c in columns)
            if own.ratio:
                values = own.ratio.factor * (values - own.ratio.offset) / (divisors[0] - own.ratio.divisor_offset)
        if own.scale:
            values = own.scale.fast(values) if own.is_tabulated and not exact else own.scale(values)
        return own.confined(values)

    def linear(self, column: int) -> FloatArray:
        if column not in self._linear:
            self._linear[column] = self.file.metadata.detectors[column].amplifier(self.stored[column])
        return self._linear[column]

    def unmixed(self, matrix: Spillover | Spectra | None) -> dict[int, FloatArray]:
        """Compensated values by their column or, from spectra, the dyes' by their row."""
        if matrix not in self._unmixed:
            detectors = self.file.metadata.detectors
            if isinstance(matrix, Spectra):
                columns, unmixing = _inverted(matrix, detectors)
                keys = list(range(len(unmixing)))
            else:
                keys, unmixing = _unmixing(self.file.metadata, matrix)
                columns = keys
            linear = self.stored[columns].astype(np.float64)
            for row, column in zip(linear, columns, strict=True):
                if not detectors[column].amplifier.is_neutral:
                    row[:] = self.linear(column)
            self._unmixed[matrix] = dict(zip(keys, unmixing @ linear, strict=True))
        return self._unmixed[matrix]

    @cached_property
    def _compensated(self) -> dict[int, FloatArray]:
        return self.unmixed(self.file.compensation.matrix) if self.file.compensation else {}


def _finite(events: FloatArray, members: dict[str, BoolArray]) -> tuple[FloatArray, dict[str, BoolArray]]:
    if np.isfinite([events.min(initial=0), events.max(initial=0)]).all():  # needs no flag for each value
        return events, members
    usable = np.isfinite(events).all(axis=0)
    return events.compress(usable, axis=1), {name: inside[usable] for name, inside in members.items()}


def at_top(stored: NDArray[np.number], detector: Detector) -> BoolArray:
    """The events that the instrument clipped. Floats may lawfully exceed the range, and are then no margin."""
    if detector.range and not (stored > detector.range).any():
        return stored >= detector.range - min(1, detector.range / 1024)
    top = stored == np.fmax.reduce(stored)
    return top & (np.count_nonzero(top) > 2)  # with no range to go by, clipping shows as a pile at the maximum


def _unmixing(metadata: Metadata, uploaded: Spillover | None) -> tuple[list[int], FloatArray]:
    matrix = uploaded or metadata.spillover
    if not matrix and metadata.spillover_problem and not metadata.compensated:
        raise InputError(f"{metadata.spillover_problem} Upload a matrix, or use a recipe that does not compensate.")
    if not matrix or metadata.compensated:
        return [], np.empty((0, 0))
    return _inverted(matrix, metadata.detectors)


@lru_cache(maxsize=64)
def _inverted(matrix: Spillover | Spectra, detectors: tuple[Detector, ...]) -> tuple[list[int], FloatArray]:
    return matrix.unmixing(detectors)


@lru_cache(maxsize=64)
def _conversions(detectors: tuple[Detector, ...], labels: tuple[str, ...], steps: tuple[Step, ...]) -> list[Conversion]:
    recipe = Recipe(steps)

    def amplifier(detector: Detector) -> Amplifier:
        if recipe.step(Antilog) and selects("all_but_forward_scatter", detector):
            return DREAM6_AMPLIFIER
        return detector.amplifier if recipe.step(Linearise) else Amplifier()

    pairs = zip(detectors, labels, strict=True)
    return [Conversion(amplifier(detector), recipe.scale_of(detector, label)) for detector, label in pairs]


@lru_cache(maxsize=128)
def _lookup(conversion: Conversion, bits: int) -> FloatArray:
    linear = conversion.amplifier(np.arange(1 << bits))
    # For so few values the exact scale is cheaper than its table. Only a log has values that are off its axis.
    exact = conversion.scale(linear) if conversion.scale else linear
    return exact.astype(np.float32) if (exact >= 0).all() else conversion.from_linear(linear)


def _check_amplification(acquisition: Acquisition) -> None:
    """Some programs export linear floats under the original's $PnE. Their antilogarithms would be absurd."""
    if acquisition.values.dtype.kind != "f":
        return
    for detector, stored in zip(acquisition.metadata.detectors, acquisition.values.T, strict=True):
        if detector.amplifier.decades and detector.range and (stored > 2 * detector.range).any():
            raise InputError(
                f"Channel {detector.name} claims log amplification ($PnE), but its values lie far above its range. "
                "Export the file again, or use a recipe that does not linearise."
            )


def _dream6_channel_numbers(acquisition: Acquisition) -> NDArray[np.number] | None:
    """The study's 10-bit numbers, also from a linearised export. None for the challenge's finished tables."""
    values, detectors = acquisition.values, acquisition.metadata.detectors
    with np.errstate(all="ignore"):
        numbers = values.astype(np.uint16, copy=False)
        if numbers.max() <= 1023 and (numbers is values or (numbers == values).all()):
            return numbers
        measured = [column for column, each in enumerate(detectors) if each.is_measurement]
        logarithmic = [column for column in measured if detectors[column].kind != "forward_scatter"]
        if all(np.nanmin(values[:, column]) > 0.14 and np.nanmax(values[:, column]) < 1.01 for column in logarithmic):
            return None
        restored = values.astype(np.float64)
        if (restored[:, logarithmic] % 1 > 0).any():
            restored[:, logarithmic] = 256 * np.log10(restored[:, logarithmic])
        whole = np.rint(restored[:, measured])
        if ((np.abs(restored[:, measured] - whole) > 0.01) | (whole < 0) | (whole > 1023)).any():
            raise InputError(
                "The dream6 preset is for channel numbers from 0 to 1023, and this file holds other values. "
                "Use the fluorescence preset, or none."
            )
    restored[:, measured] = whole
    return restored.astype(np.uint16) if len(measured) == len(detectors) and np.isfinite(whole).all() else restored
