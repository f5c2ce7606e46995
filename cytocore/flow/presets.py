"""The recipes that come with the product, and which of them a set of files calls for."""

import re
from collections.abc import Iterable, Sequence
from math import isclose, log2
from statistics import median_high, mode

from cytocore.errors import InputError
from cytocore.flow.acquisition import Acquisition, Metadata
from cytocore.flow.plausibility import FINISHED_SCALES, value_scale
from cytocore.flow.recipes import Antilog, Compensate, Group, Linearise, Margins, Recipe, Transform, selects
from cytocore.flow.scales import Arcsinh, Logicle

PRESETS = {
    "dream6": Recipe(
        (Margins("all", at="maximum"), Antilog(), Transform(Logicle(top=10_000), "all_but_forward_scatter"))
    ),
    "fluorescence": Recipe((Linearise(), Compensate(), Transform(Logicle()))),
    "mass": Recipe((Linearise(), Transform(Arcsinh(cofactor=5)))),
    "none": Recipe(),
}

_MASS_CYTOMETER = re.compile(r"cytof(?![a-z])|helios|dvs ?sciences|fluidigm", re.IGNORECASE)
_ISOTOPE = re.compile(r"\(?([A-Z][a-z]?\d{2,3}|\d{2,3}[A-Z][a-z]?)\)?D[id]$")
_WIDE_RANGE = 2**22  # beyond it instruments resolve a decade more


def default_preset(files: Iterable[Acquisition]) -> str:
    """What most of the files call for. Their values tell whether they are transformed already; keywords do not."""
    votes = [_preset_of(file) for file in files]
    return max(["none", "fluorescence", "mass"], key=votes.count)


def preset_reason(name: str, files: Sequence[Acquisition]) -> str:
    """Why `default_preset` gave this one, in words."""
    if name != "none":
        return "The files are a mass cytometer's" if name == "mass" else "The files hold a flow cytometer's signals"
    scale = mode([value_scale(file) for file in files] or [""])
    if scale in FINISHED_SCALES:
        evidence = "are small fractions" if scale == "transformed" else "are a display's channel numbers"
        return f"The values {evidence}, so they are transformed already, and are not compensated or transformed again"
    if scale == "linear":
        return "Tables of events are used as they are. These look linear: the fluorescence preset would transform them"
    return "Tables of events are used as they are, since they may be transformed already"


def is_preset(recipe: Recipe, name: str) -> bool:
    """Whether the recipe has this preset's steps, however they were fitted to the files and with whatever matrix."""
    steps, wanted = recipe.steps, PRESETS[name].steps
    if (compensation := recipe.step(Compensate)) and compensation.matrix:
        wanted = PRESETS[name].with_matrix(compensation.matrix).steps if name != "dream6" else ()
    if name != "fluorescence" or not steps:
        return steps == wanted
    last = steps[-1]
    return steps[:-1] == wanted[:-1] and isinstance(last, Transform) and isinstance(last.scale, Logicle)


def _preset_of(file: Acquisition) -> str:
    if file.metadata.format == "table" or value_scale(file) in FINISHED_SCALES:
        return "none"
    return "mass" if _is_mass(file.metadata) else "fluorescence"


def preset_recipe(name: str, files: Iterable[Metadata] = ()) -> Recipe:
    """The preset, fitted once to the instrument's range: all of a cohort's files must share one scale."""
    if name not in PRESETS:
        raise InputError(f"There is no preset “{name}”. Choose one of {', '.join(PRESETS)}.", field="preset")
    if name != "fluorescence":
        return PRESETS[name]
    files = list(files)
    tops = [top for file in files for top in _tops(file)]
    if not tops:
        return PRESETS[name]
    top = min(max(float(f"{median_high(tops):.8g}"), 1), 1e12)
    scale = Logicle(top, decades=5.5 if top > _WIDE_RANGE else 4.5)
    return Recipe((*PRESETS[name].steps[:-1], Transform(scale, mode(map(_logarithmic, files)))))


def describe_instrument(file: Metadata) -> str:
    """Equal for files whose values can be compared. A range that follows the data, as in mass cytometry, is none."""
    if file.format == "table":
        return "event table"
    name = file.keywords.get("$CYT", "")[:60]
    tops = [] if _is_mass(file) else _tops(file)
    if not tops or 2 * tops.count(top := mode(tops)) <= len(tops):
        return name
    power = 2.0 ** round(log2(top))  # some write 1,023 for 1,024
    return f"{name}, range {power if isclose(top, power, rel_tol=0.01) else top:,.10g}".removeprefix(", ")


def _tops(file: Metadata) -> list[float]:
    return [top for each in file.detectors if each.is_fluorescence and (top := each.amplifier.top)]


def _logarithmic(file: Metadata) -> Group:
    """Its channels that span decades, as a group that means the same in a file that records scatter otherwise."""
    groups: list[Group] = ["markers", "all_but_forward_scatter", "all"]
    same = (group for group in groups if all(selects(group, each) == each.is_fluorescence for each in file.detectors))
    return next(same, "fluorescence")


def _is_mass(file: Metadata) -> bool:
    isotopes = sum(_ISOTOPE.search(detector.name) is not None for detector in file.detectors)
    return 2 * isotopes > len(file.detectors) or _MASS_CYTOMETER.search(file.keywords.get("$CYT", "")) is not None
