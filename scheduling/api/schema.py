"""What the OpenAPI document says of every route, and how it describes results that are structs."""

from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiSerializerExtension, OpenApiSerializerFieldExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentIdentity, ResolvedComponent
from rest_framework import serializers

from scheduling.services.runs.kinds import run_kinds

_ERROR = {
    "type": "object",
    "required": ["detail"],
    "properties": {
        "detail": {"type": "string"},
        "errors": {"type": "object", "description": "The complaints about each field or parameter."},
    },
}


class Schema(AutoSchema):
    def get_operation(self, *arguments: Any, **options: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*arguments, **options)
        if operation:
            refusal = {
                "description": "Refused; `detail` says why.",
                "content": {"application/json": {"schema": _ERROR}},
            }
            operation["responses"].setdefault("4XX", refusal)
        return operation


class StructExtension(OpenApiSerializerExtension):
    target_class = "msgspec.Struct"
    match_subclasses = True

    def get_name(self, auto_schema: AutoSchema, direction: str) -> str:
        return str(self.target.__name__)

    def map_serializer(self, auto_schema: AutoSchema, direction: str) -> dict[str, Any]:
        _, schemas = msgspec.json.schema_components(
            [self.target], ref_template="#/components/schemas/{name}", schema_hook=lambda text: {"type": "string"}
        )
        own: dict[str, Any] = schemas.pop(self.target.__name__)
        for name, schema in schemas.items():
            identity = ComponentIdentity(name)
            auto_schema.registry.register_on_missing(
                ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, identity)
            )
        return own

    def get_identity(self, auto_schema: AutoSchema, direction: str) -> Any:
        return ComponentIdentity(self.target.__name__)


class RunResultField(serializers.JSONField):
    """The result of any kind of run. A run that was refused may have another object there."""


class RunResultExtension(OpenApiSerializerFieldExtension):
    target_class = RunResultField

    def map_serializer_field(self, auto_schema: AutoSchema, direction: Any) -> dict[str, Any]:
        results: list[Any] = [kind.result for kind in run_kinds().values() if kind.routes]
        schemas = [auto_schema.resolve_serializer(result, direction).ref for result in results]
        return {"anyOf": [*schemas, {"type": ["object", "null"]}]}
