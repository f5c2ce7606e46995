"""The usual steps of a recipe, as the fields of a form. What the form cannot show stays as it is."""

from typing import Any

from rest_framework import serializers

Step = dict[str, Any]  # as JSON, so that a page needs no numerical library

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

    def __init__(self, current: list[Step], **arguments: Any) -> None:
        super().__init__(**arguments)
        present = to_fields(current)
        margins = _MARGINS | ({"others": "Drop those that the steps name"} if present["margins"] == "others" else {})
        compensations = _COMPENSATIONS | ({"uploaded": "The uploaded matrix"} if uploaded_matrix(current) else {})
        fields: Any = self.fields
        fields["margins"].choices, fields["compensation"].choices = list(margins.items()), list(compensations.items())


def to_fields(steps: list[Step]) -> dict[str, str]:
    margins = next((step["channels"] for step in _of_kind(steps, "margins")), "keep")
    scale = next((step["scale"] for step in _of_kind(steps, "transform") if _is_general(step)), {"type": "none"})
    compensation = "file" if _of_kind(steps, "compensate") else "none"
    return {
        "margins": margins if margins in list(_MARGINS) else "others",
        "compensation": "uploaded" if uploaded_matrix(steps) else compensation,
        "scale": scale["type"],
        **{name: repr(scale[name]).removesuffix(".0") for name in _SCALE_FIELDS.get(scale["type"], ())},
    }


def to_steps(fields: dict[str, Any], current: list[Step]) -> list[Step]:
    present = to_fields(current)
    margins, compensation = _of_kind(current, "margins"), _of_kind(current, "compensate")
    amplification = _of_kind(current, "linearise", "antilog")
    if fields["margins"] != present["margins"]:
        margins = [] if fields["margins"] == "keep" else [{"step": "margins", "channels": fields["margins"]}]
    if fields["compensation"] != present["compensation"]:
        compensation = [] if fields["compensation"] == "none" else [{"step": "compensate"}]
    if compensation or (fields["scale"] != present["scale"] and not amplification):
        amplification = [{"step": "linearise"}]
    return [*margins, *amplification, *compensation, *_transforms(fields, _of_kind(current, "transform"))]


def uploaded_matrix(steps: list[Step]) -> Any:
    return next((step["matrix"] for step in _of_kind(steps, "compensate")), None)


def _transforms(fields: dict[str, Any], current: list[Step]) -> list[Step]:
    """The form speaks of the first step for a group of channels. Steps for single channels stay."""
    place = next((place for place, step in enumerate(current) if _is_general(step)), None)
    general: Step = {"step": "transform", "scale": {"type": ""}} if place is None else current[place]
    changed = []
    if fields["scale"] != "none":
        kept = general["scale"] if general["scale"]["type"] == fields["scale"] else {"type": fields["scale"]}
        changed = [general | {"scale": kept | {name: fields[name] for name in _SCALE_FIELDS[fields["scale"]]}}]
    return [*changed, *current] if place is None else [*current[:place], *changed, *current[place + 1 :]]


def _is_general(step: Step) -> bool:
    return isinstance(step["channels"], str) and step["channels"] != "scatter"


def _of_kind(steps: list[Step], *kinds: str) -> list[Step]:
    return [step for step in steps if step["step"] in kinds]
