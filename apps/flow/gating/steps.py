"""The usual steps of a recipe, as the fields of a form. What the form cannot show stays as it is."""

from collections.abc import Mapping

import msgspec
from rest_framework import serializers

from cytocore.flow.recipes import Antilog, Compensate, Linearise, Margins, Recipe, Step, Transform, parse
from cytocore.flow.scales import Scale

_SCALE_FIELDS = {
    "logicle": ["top", "width", "decades", "negative"],
    "hyperlog": ["top", "width", "decades", "negative"],
    "arcsinh": ["cofactor"],
    "log": ["top", "decades"],
    "linear": ["top"],
}
_MARGINS = {"keep": "Keep them", "scatter": "Drop those of the scatters", "all": "Drop those of any channel"}
_COMPENSATIONS = {"none": "None", "file": "Each file's own matrix"}


class StepsSerializer(serializers.Serializer):
    margins = serializers.ChoiceField([], label="Events at the top of the range")
    compensation = serializers.ChoiceField([])
    scale = serializers.ChoiceField(
        [*((name, name.capitalize()) for name in _SCALE_FIELDS), ("none", "None")], label="Scale of fluorescence"
    )
    cofactor = serializers.FloatField(default=150, min_value=1e-6, max_value=1e15, help_text="For arcsinh.")
    top = serializers.FloatField(default=262144, min_value=1e-6, max_value=1e15, label="Top of the scale (T)")
    decades = serializers.FloatField(default=4.5, min_value=0.01, max_value=12, label="Decades (M)")
    width = serializers.FloatField(default=0.5, min_value=0, label="Width (W)", help_text="For logicle.")
    negative = serializers.FloatField(default=0, label="Negative decades (A)", help_text="For logicle.")

    def __init__(self, recipe: Recipe, data: Mapping[str, object] | None = None) -> None:
        super().__init__(data=serializers.empty if data is None else data)
        present = to_fields(recipe)
        margins, compensations = dict(_MARGINS), dict(_COMPENSATIONS)
        if present["margins"] == "others":
            margins["others"] = "Drop those that the steps name"
        if present["compensation"] == "uploaded":
            compensations["uploaded"] = "The uploaded matrix"
        for name, choices in ("margins", margins), ("compensation", compensations):
            field = self.fields[name]
            assert isinstance(field, serializers.ChoiceField)
            field.choices = list(choices.items())


def to_fields(recipe: Recipe) -> dict[str, str]:
    fields = {"margins": "keep", "compensation": "none", "scale": "none"}
    if margins := recipe.step(Margins):
        fields["margins"] = str(margins.channels) if margins.channels in _MARGINS else "others"
    if compensation := recipe.step(Compensate):
        fields["compensation"] = "uploaded" if compensation.matrix else "file"
    if general := _general_transform(recipe):
        scale = msgspec.to_builtins(general.scale)
        fields["scale"] = scale["type"]
        fields |= {name: repr(scale[name]).removesuffix(".0") for name in _SCALE_FIELDS[scale["type"]]}
    return fields


def to_steps(fields: Mapping[str, object], recipe: Recipe) -> list[Step]:
    changed = {name for name, value in to_fields(recipe).items() if fields[name] != value}
    margins, compensation = recipe.step(Margins), recipe.step(Compensate)
    amplification = recipe.step(Linearise) or recipe.step(Antilog)
    if "margins" in changed:
        match fields["margins"]:
            case "keep":
                margins = None
            case "all":
                margins = Margins("all")
            case _:
                margins = Margins("scatter")
    if "compensation" in changed:
        compensation = None if fields["compensation"] == "none" else Compensate()
    if compensation or ("scale" in changed and not amplification):
        amplification = Linearise()
    return [*(step for step in (margins, amplification, compensation) if step), *_transforms(fields, recipe)]


def _transforms(fields: Mapping[str, object], recipe: Recipe) -> list[Transform]:
    """The form speaks of the first step for a group of channels. Steps for single channels stay."""
    transforms = [step for step in recipe.steps if isinstance(step, Transform)]
    general = _general_transform(recipe)
    if fields["scale"] == "none":
        return [step for step in transforms if step is not general]
    if general is None:
        return [Transform(_scale(fields, None)), *transforms]
    chosen = Transform(_scale(fields, general.scale), general.channels)
    return [chosen if step is general else step for step in transforms]


def _scale(fields: Mapping[str, object], present: Scale | None) -> Scale:
    """One of the present kind keeps the numbers that the form does not show."""
    kind = str(fields["scale"])
    kept = msgspec.to_builtins(present) if present else {}
    scale = kept if kept.get("type") == kind else {"type": kind}
    return parse([scale | {name: fields[name] for name in _SCALE_FIELDS[kind]}], list[Scale], "scale")[0]


def _general_transform(recipe: Recipe) -> Transform | None:
    for step in recipe.steps:
        if isinstance(step, Transform) and isinstance(step.channels, str) and step.channels != "scatter":
            return step
    return None
