"""The axes of one sample in a FlowJo workspace: each channel's matrix, scale and unit, in our terms."""

from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element

import numpy as np
from msgspec.structs import replace

from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.flow.detectors import Detector
from cytocore.flow.fcs import read_detector
from cytocore.flow.fcs_text import Keywords
from cytocore.flow.gates import Axis, Dye, OwnScale
from cytocore.flow.gating_ml_reader import read_scale
from cytocore.flow.markup import bound, is_true, number
from cytocore.flow.matrix_files import flowjo_rows, squared
from cytocore.flow.recipes import checked
from cytocore.flow.scales import Arcsinh, Biex, GateScale, Linear, Log
from cytocore.flow.spillover import Spectra, Spillover
from cytocore.names import name_key

_FAR = 1e9
_ROUNDING = 1e-7  # of an axis, in the numbers that FlowJo writes for its ends


@dataclass(frozen=True)
class Dimension:
    channel: str
    compensation: OwnScale
    scale: GateScale | None  # None if the workspace states none that we know
    unit: float  # our linear value of FlowJo's 1

    def display(self, written: FloatArray) -> FloatArray:
        """From 0 to 1 along the axis, and on beyond its ends. What has no logarithm lies on the lower one."""
        return np.nan_to_num(self._known_scale()(written * self.unit), nan=0, neginf=0).clip(-_FAR, _FAR)

    def axis(self, grid: int) -> Axis:
        """On the display, whose edges hold the events beyond them."""
        return Axis(self.channel, replace(self.compensation, scale=self._known_scale(), grid=grid, bounds=(0, 1)))

    def on_grid(self, written: FloatArray, grid: int) -> FloatArray:
        return OwnScale(scale=self.scale, grid=grid).on_grid(self.display(written))

    def range(self, low: float | None, high: float | None) -> tuple[float | None, float | None]:
        """In linear values. FlowJo piles events on the bottom of every axis, but on the top only of a linear one."""
        if self.scale:
            start = -np.inf if low is None else self.display(np.array([low]))[0]
            end = np.inf if high is None else self.display(np.array([high]))[0]
            if start < _ROUNDING < end:
                low = None
            if start < 1 - _ROUNDING < end and isinstance(self.scale, Linear):
                high = None
        return None if low is None else low * self.unit, None if high is None else high * self.unit

    def _known_scale(self) -> GateScale:
        if self.scale is None:
            raise InputError(f"The workspace gives {self.channel} no scale that is supported.")
        return self.scale


class SampleAxes:
    def __init__(self, sample: Element) -> None:
        self.matrix = sample.find("spilloverMatrix")
        self.scales = {each.get("name"): scale for scale in sample.findall("Transformations/*") for each in scale}
        stated = sample.findall("Keywords/Keyword")
        self.keywords = Keywords((each.get("name", ""), each.get("value", "").encode()) for each in stated)

    @cached_property
    def spillover(self) -> Spillover | None:
        """None also if it cannot be used, which `dimension` says of the gates that need it."""
        try:
            matrix = self._unmixing
        except InputError:
            return None
        return matrix if isinstance(matrix, Spillover) else None

    def dimension(self, name: str) -> Dimension:
        plain, is_compensated = self._without_mark(name)
        scale = self.scales.get(name, self.scales.get(plain))
        channel, compensation = self._compensated(plain) if is_compensated else (plain, OwnScale())
        unit = 1 if compensation.dye else self._unit(plain)
        return Dimension(channel, compensation, None if scale is None else _scale(scale, unit), unit)

    def _without_mark(self, name: str) -> tuple[str, bool]:
        """The detector, and whether the name is that of its compensated values."""
        if self.matrix is None:
            return Detector(name).plain_name, Detector(name).plain_name != name
        prefix, suffix = self.matrix.get("prefix", "Comp-"), self.matrix.get("suffix", "")
        if not prefix and not suffix:
            return name, name in flowjo_rows(self.matrix)[1]
        plain = name.removeprefix(prefix).removesuffix(suffix)
        return plain, plain != name

    def _compensated(self, name: str) -> tuple[str, OwnScale]:
        if not isinstance(self._unmixing, Spectra):
            return f"Comp-{name}", OwnScale(compensate=True, matrix=self._unmixing)
        assert self.matrix is not None
        dyes = list(flowjo_rows(self.matrix)[1])
        if name not in dyes:
            raise InputError(f"The workspace's spectra lack {name}.")
        dye = Dye(self._unmixing, dyes.index(name))
        return name if name in dye.spectra.detectors else dye.brightest_detector, OwnScale(dye=dye)

    @cached_property
    def _unmixing(self) -> Spillover | Spectra | None:
        """For our linear values, where FlowJo's is for its own."""
        if self.matrix is None:
            return None
        detectors, rows = flowjo_rows(self.matrix)
        units = np.array([self._unit(name) for name in detectors])
        if not is_true(self.matrix, "spectral"):
            return Spillover.checked(detectors, squared(detectors, rows).matrix * (units / units[:, None]))
        # With as many dyes as detectors there is one solution, whatever the weights.
        if len(rows) < len(detectors) and self.matrix.get("weightOptAlgorithmType", "OLS") not in ("OLS", ""):
            raise InputError("Its spectra are unmixed with weights, and only ordinary least squares is supported.")
        return Spectra(tuple(detectors), tuple(tuple((units * row).tolist()) for row in rows.values()))

    def _unit(self, detector: str) -> float:
        """FlowJo leaves $PnG out unless the axis has a gain. It stretches the clock by that, to fit the run's times."""
        scale = self.scales.get(detector)
        gain = 1 if scale is None else (bound(scale, "gain") or 1)
        if Detector(detector).kind == "time":
            return 1 if gain == 1 else (self.keywords.number("$TIMESTEP") or 1) / gain
        return 1 / self._gains.get(name_key(detector), 1) if gain == 1 else 1

    @cached_property
    def _gains(self) -> dict[str, float]:
        amplified = (int(key[2:-1]) for key in self.keywords if key.endswith("G") and self.keywords.number(key) != 1)
        detectors = (read_detector(self.keywords, parameter) for parameter in amplified)
        return {name_key(detector.name): detector.amplifier.gain for detector in detectors}


def _scale(element: Element, unit: float) -> GateScale | None:
    """None for a kind that we do not know, or one with senseless numbers, such as the clock of an empty run."""
    try:
        if element.tag == "linear":
            scale: GateScale = Linear(number(element, "maxRange"), number(element, "minRange"))
        elif element.tag == "log":
            decades = min(number(element, "decades"), 30)
            scale = Log(number(element, "offset") * 10**decades, decades)
        elif element.tag == "biex":
            top, width, decades, negative = (number(element, name) for name in ("maxRange", "width", "pos", "neg"))
            scale = Biex(top, width, decades, max(negative, 0))
        else:
            scale = read_scale(element)
        return checked(_in_units(scale, unit))
    except InputError:
        return None


def _in_units(scale: GateScale, unit: float) -> GateScale:
    if isinstance(scale, Linear):
        return Linear(scale.top * unit, scale.bottom * unit)
    if isinstance(scale, Arcsinh):
        return replace(scale, cofactor=scale.cofactor * unit)
    return replace(scale, top=scale.top * unit)
