"""Each kind's result type, in the OpenAPI schema."""

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import Direction
from rest_framework import serializers

from apps.jobs.kinds import KINDS

PREFIX = "result."  # keeps the types' names apart from the serializers'


class ResultSerializer(serializers.Serializer):
    """Stands for any kind's result."""


class ResultSchema(OpenApiSerializerExtension):
    target_class = ResultSerializer

    def map_serializer(self, auto_schema: AutoSchema, direction: Direction) -> dict[str, object]:
        types = {name: kind.result_type for name, kind in KINDS.items()}
        references, components = msgspec.json.schema_components(
            types.values(), ref_template=f"#/components/schemas/{PREFIX}{{name}}"
        )
        for name, schema in components.items():
            component = ResolvedComponent(PREFIX + name, ResolvedComponent.SCHEMA, schema, object=PREFIX + name)
            auto_schema.registry.register_on_missing(component)
        return {"anyOf": [{"title": name, **reference} for name, reference in zip(types, references, strict=True)]}
