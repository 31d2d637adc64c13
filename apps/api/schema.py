"""What drf-spectacular cannot work out by itself."""

from typing import Any

from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    detail = serializers.CharField()
    attr = serializers.CharField(allow_null=True)


class ErrorsSerializer(serializers.Serializer[Any]):
    type = serializers.ChoiceField(["validation_error", "client_error", "server_error"])
    errors = ErrorSerializer(many=True)  # type: ignore[assignment]


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> Any:
        """Every route can refuse, and all refusals have one shape."""
        refusal = self._get_response_for_code(ErrorsSerializer, "400", ["application/json"])  # type: ignore[no-untyped-call]
        return super()._get_response_bodies(direction) | {
            "4XX": refusal | {"description": "Refused; every fault is listed."},
            "503": refusal | {"description": "The database is not available."},
        }


class ParsedFieldSchema(OpenApiSerializerFieldExtension):
    target_class = "apps.common.inputs.ParsedField"

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> Any:
        return dict(self.target.schema)


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "apps.api.authentication.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class BrowserScheme(SessionScheme):
    target_class = "apps.api.authentication.BrowserAuthentication"
