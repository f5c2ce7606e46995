from types import NoneType
from typing import get_args, get_type_hints

import pytest

from apps.analyses.analysis import analyses


@pytest.mark.parametrize("kind", analyses())
def test_a_parameter_is_typed_as_its_field_gives_it(kind):
    params = analyses()[kind].params
    fields, types = params.fields(), get_type_hints(params)
    for name in fields.keys() & types.keys():
        assert (NoneType in get_args(types[name])) == fields[name].allow_null, name

    required = {name: types[name]() for name, field in fields.items() if field.required}
    defaults = {name: field.default for name, field in fields.items() if not field.required}
    assert params.from_json(required).to_json() == required | defaults
    assert params.from_json(required | defaults) == params.from_json(required)
