"""What the OpenAPI document says of every route."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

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
