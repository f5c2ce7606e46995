"""The admin's form for a serializer of parameters. The form only gathers text; the serializer judges it."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from rest_framework import serializers
from rest_framework.exceptions import APIException
from unfold import widgets

from apps.core.errors import problems
from cytocore.errors import InputError

Choices = Sequence[tuple[str | int, str]]


class ParamsForm(forms.Form):
    """`choices` turns fields into lists to pick from. A field with `style={"advanced": True}` starts folded away."""

    def __init__(
        self, params: serializers.Serializer, *args: Any, choices: Mapping[str, Choices] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.declared = {name: field for name, field in params.fields.items() if not field.read_only}
        for name, declared in self.declared.items():
            field: Any = _form_field(declared, (choices or {}).get(name) or _own_choices(declared))
            field.label, field.help_text = declared.label, (declared.help_text or "").replace("`", "")
            field.required = declared.required and not isinstance(field, forms.BooleanField)
            field.initial = None if declared.default is serializers.empty else declared.get_default()
            if isinstance(field, forms.MultipleChoiceField) and field.initial:
                # With every box unticked, the default must not come back unannounced.
                field.required, field.error_messages["required"] = True, "Tick at least one."
            field.advanced = declared.style.get("advanced", False)
            self.fields[name] = field

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.field.advanced]  # type: ignore[attr-defined]

    @property
    def has_advanced_values(self) -> bool:
        """Whether a link has filled in what would otherwise be folded away unseen."""
        return any(self.initial.get(field.name) for field in self.advanced_fields)

    @property
    def params(self) -> dict[str, Any]:
        """What was filled in; the rest takes its default."""
        return {name: value for name, value in self.cleaned_data.items() if value not in (None, "", [], {})}

    def refuse(self, error: InputError | APIException) -> None:
        detail = {error.field or "": str(error)} if isinstance(error, InputError) else error.detail
        for problem in problems(detail):
            name = (problem.field or "").removeprefix("params.").partition(".")[0]
            self.add_error(name if name in self.fields else None, problem.message)


class CommaSeparatedField(forms.Field):
    widget = widgets.UnfoldAdminTextInputWidget(attrs={"placeholder": "Separated by commas"})

    def prepare_value(self, value: object) -> object:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value

    def to_python(self, value: str | None) -> list[str]:
        return [item.strip() for item in (value or "").split(",") if item.strip()]


class PairsField(forms.Field):
    widget = widgets.UnfoldAdminTextareaWidget(attrs={"rows": 3, "placeholder": "name = value, one a line"})

    def prepare_value(self, value: object) -> object:
        return "\n".join(f"{name} = {item}" for name, item in value.items()) if isinstance(value, dict) else value

    def to_python(self, value: str | None) -> dict[str, str]:
        lines = [line.rpartition("=") for line in (value or "").splitlines() if line.strip()]
        if not all(name.strip() for name, _, _ in lines):
            raise forms.ValidationError("Write each line as: name = value")
        return {name.strip(): item.strip() for name, _, item in lines}


def _own_choices(declared: serializers.Field) -> Choices | None:
    single = getattr(declared, "child", None) or getattr(declared, "child_relation", declared)
    if isinstance(single, serializers.ChoiceField | serializers.RelatedField):
        return list(single.choices.items())
    return None


def _form_field(declared: serializers.Field, choices: Choices | None) -> forms.Field:
    if isinstance(declared, serializers.DictField):
        return PairsField()
    if isinstance(declared, serializers.ListField | serializers.MultipleChoiceField | serializers.ManyRelatedField):
        if choices is None:
            return CommaSeparatedField()
        return forms.MultipleChoiceField(choices=choices, widget=widgets.UnfoldAdminCheckboxSelectMultipleWidget)
    if choices is not None:
        has_default = declared.required or declared.default not in (serializers.empty, None)
        placeholder = declared.style.get("placeholder", None if has_default else "Automatic")
        blank = [("", placeholder)] if placeholder else []
        return forms.ChoiceField(choices=[*blank, *choices], widget=widgets.UnfoldAdminSelectWidget)
    if isinstance(declared, serializers.BooleanField):
        return forms.BooleanField(widget=widgets.UnfoldBooleanSwitchWidget)
    if isinstance(declared, serializers.FileField):
        return forms.FileField(widget=widgets.UnfoldAdminFileFieldWidget)
    placeholder = declared.style.get("placeholder", "")
    return forms.CharField(widget=widgets.UnfoldAdminTextInputWidget(attrs={"placeholder": placeholder}))
