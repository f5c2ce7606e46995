"""The usual steps of a recipe, as the fields of a form."""

from typing import Any

from rest_framework import serializers

_SCALE_FIELDS = {
    "logicle": ["top", "width", "decades", "negative"],
    "arcsinh": ["cofactor"],
    "log": ["top", "decades"],
    "linear": ["top"],
}


class StepsSerializer(serializers.Serializer):
    margins = serializers.ChoiceField(
        [("keep", "Keep them"), ("scatter", "Drop those of the scatters"), ("all", "Drop those of any channel")],
        label="Events at the top of the range",
    )
    compensation = serializers.ChoiceField(
        [("none", "None"), ("file", "Each file's own matrix"), ("uploaded", "The uploaded matrix")]
    )
    scale = serializers.ChoiceField(
        [*((name, name.capitalize()) for name in _SCALE_FIELDS), ("none", "None")], label="Scale of fluorescence"
    )
    cofactor = serializers.FloatField(default=150, min_value=1e-6, max_value=1e15, help_text="For arcsinh.")
    top = serializers.FloatField(default=262144, min_value=1e-6, max_value=1e15, label="Top of the scale (T)")
    decades = serializers.FloatField(default=4.5, min_value=0.01, max_value=12, label="Decades (M)")
    width = serializers.FloatField(default=0.5, min_value=0, label="Width (W)", help_text="For logicle.")
    negative = serializers.FloatField(default=0, label="Negative decades (A)", help_text="For logicle.")


def to_fields(steps: list[dict[str, Any]]) -> dict[str, Any]:
    by_kind = {step["step"]: step for step in steps}
    scale = by_kind.get("transform", {}).get("scale", {"type": "none"})
    numbers = {name: f"{scale[name]:.10g}" for name in _SCALE_FIELDS.get(scale["type"], ())}
    return {
        "margins": by_kind.get("margins", {"channels": "keep"})["channels"],
        "compensation": "uploaded" if uploaded_matrix(steps) else "file" if "compensate" in by_kind else "none",
        "scale": scale["type"],
        **numbers,
    }


def to_steps(fields: dict[str, Any], matrix: Any) -> list[dict[str, Any]]:
    steps = [] if fields["margins"] == "keep" else [{"step": "margins", "channels": fields["margins"]}]
    steps.append({"step": "linearise"})
    if fields["compensation"] != "none":
        steps.append({"step": "compensate", "matrix": matrix if fields["compensation"] == "uploaded" else None})
    if names := _SCALE_FIELDS.get(fields["scale"]):
        steps.append(
            {"step": "transform", "scale": {"type": fields["scale"], **{name: fields[name] for name in names}}}
        )
    return steps


def uploaded_matrix(steps: list[dict[str, Any]]) -> Any:
    return next((step["matrix"] for step in steps if step["step"] == "compensate"), None)
