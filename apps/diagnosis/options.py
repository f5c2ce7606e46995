"""The methods' own settings, as parameters of a job. They follow from the registry."""

from collections.abc import Sequence
from typing import TypeAlias

from rest_framework import serializers

from apps.jobs.params import optional
from cytocore.errors import InputError
from cytocore.predictors.registry import METHODS
from cytocore.predictors.settings import Parameter, Value

Options: TypeAlias = dict[str, Value | None]  # None leaves each method its default


def _declarations() -> dict[str, dict[str, Parameter]]:
    found: dict[str, dict[str, Parameter]] = {}
    for method in METHODS.values():
        for parameter in method.parameters:
            found.setdefault(parameter.name, {})[method.name] = parameter
    return found


OPTIONS = _declarations()  # by the option's name, then by the method's


def method_options(options: Options, method: str) -> dict[str, Value]:
    """Those that are set, and are this method's own."""
    return {name: value for name, value in options.items() if value is not None and method in OPTIONS[name]}


def check_options(options: Options, methods: Sequence[str]) -> None:
    for method in methods:
        METHODS[method].resolve(method_options(options, method))
    for name, value in options.items():
        declared = OPTIONS[name]
        is_set = value not in (None, *(parameter.default for parameter in declared.values()))
        if is_set and not declared.keys() & methods:
            raise InputError(f"{name} is a setting of {', '.join(declared)} only.", field=name)


def option_field(name: str) -> serializers.Field:
    declared = OPTIONS[name]
    first = next(iter(declared.values()))
    same_default = all(parameter.default == first.default for parameter in declared.values())
    left_out = optional(str(first.default) if same_default else "Each method's own", advanced=True)
    help_text = f"{first.help} For {', '.join(declared)}."
    if first.choices:
        choices = dict.fromkeys(choice for parameter in declared.values() for choice in parameter.choices)
        titled = [(choice, choice.replace("_", " ")) for choice in choices]
        return serializers.ChoiceField(titled, help_text=help_text, **left_out)
    if isinstance(first.default, bool):
        return serializers.BooleanField(help_text=help_text, **left_out)
    if isinstance(first.default, int):
        least, most = (None if limit is None else int(limit) for limit in (first.minimum, first.maximum))
        return serializers.IntegerField(min_value=least, max_value=most, help_text=help_text, **left_out)
    return serializers.FloatField(min_value=first.minimum, max_value=first.maximum, help_text=help_text, **left_out)
