"""The scale of each channel under a definition, by which plots label their axes in instrument units."""

from typing import Any

import msgspec

from apps.flow.snapshots import Definition
from cytocore.flow.detectors import Detector
from cytocore.flow.recipes import Recipe
from cytocore.flow.scales import Scale


def scales_of(definition: dict[str, Any], tube: str) -> dict[str, Scale | None]:
    """By label. `definition` is that of a data set of events, or of a model trained on one."""
    reading = msgspec.convert(definition, Definition)
    recipe = Recipe.from_json(reading.recipe)
    channels = [channel for each in reading.tubes if each.name == tube for channel in each.channels]
    return {each.label: recipe.scale_of(Detector(each.detector, each.marker), each.label) for each in channels}
