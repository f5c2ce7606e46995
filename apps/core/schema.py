from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import Direction
from rest_framework import serializers


class ProblemSerializer(serializers.Serializer):
    field = serializers.CharField(allow_null=True, help_text="Nested fields are joined with dots: `params.label`.")
    code = serializers.CharField()
    message = serializers.CharField()


class ErrorSerializer(serializers.Serializer):
    errors = ProblemSerializer(many=True)  # type: ignore[assignment]


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Direction = "response") -> dict[str, object]:
        error = self.resolve_serializer(ErrorSerializer, direction).ref
        refusal = {
            "description": "Refused; each problem is listed.",
            "content": {"application/json": {"schema": error}},
        }
        return super()._get_response_bodies(direction) | {"4XX": refusal}
