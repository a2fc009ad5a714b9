"""How the API reads a request."""

from collections.abc import Iterable
from typing import Any

from rest_framework import serializers
from rest_framework.metadata import BaseMetadata
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.request import Request

from scheduling.engine.release import parse_version
from scheduling.kube.errors import InputError


class AlwaysJson(DefaultContentNegotiation):
    """Reads a body as JSON whatever it is labelled, since `curl -d` calls everything a form."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser | None:
        return next(iter(parsers), None)


class KubeVersionField(serializers.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, "allow_blank": True, "max_length": 64, **options})

    def to_internal_value(self, data: Any) -> str:
        if isinstance(data, float):
            raise serializers.ValidationError('Write it as a string, such as "1.30": as a number, that is 1.3.')
        text = super().to_internal_value(data)
        try:
            parse_version(text)
        except InputError as error:
            raise serializers.ValidationError(str(error)) from None
        return text


def query(request: Request, form: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    """Returns the query parameters, checked. An empty one counts as absent."""
    return checked(form, {name: value for name, value in request.query_params.items() if value})


def checked(form: type[serializers.Serializer[Any]], data: Any) -> dict[str, Any]:
    serializer = form(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


class NoMetadata(BaseMetadata):
    """Only the Allow header. The schema describes the routes, and DRF's own description would look objects up."""

    def determine_metadata(self, request: Request, view: Any) -> dict[str, Any]:
        return {}
