"""Lists are paged by cursor, as {"results", "next"}, so that no page counts or skips over a large table."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError
from msgspec import defstruct
from rest_framework import serializers
from rest_framework.exceptions import ParseError
from rest_framework.pagination import Cursor, CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from scheduling.text.references import as_json

BAD_CURSOR = "cursor: Take it from the `next` link of the page before."


class Paging(CursorPagination):
    ordering = "-id"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000
    invalid_cursor_message = BAD_CURSOR

    def paginate_queryset(self, *arguments: Any, **options: Any) -> list[Any] | None:
        try:
            return super().paginate_queryset(*arguments, **options)
        except (ValueError, OverflowError, ValidationError):
            if self.cursor is None:
                raise
            raise ParseError(BAD_CURSOR) from None

    def decode_cursor(self, request: Request) -> Cursor | None:
        cursor = super().decode_cursor(request)
        if cursor and "\0" in str(cursor.position):
            raise ParseError(BAD_CURSOR)
        return cursor

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": {"type": ["string", "null"], "format": "uri"}},
        }


class PageQuery(serializers.Serializer[Any]):
    """The parameters of a list that makes its own cursors, for `page`."""

    cursor = serializers.CharField(required=False, help_text="From the `next` link of the page before.")
    limit = serializers.IntegerField(min_value=1, default=Paging.page_size, help_text="A page holds at most 1,000.")

    def validate_limit(self, limit: int) -> int:
        return min(limit, Paging.max_page_size)


def number_in(asked: Mapping[str, Any]) -> int | None:
    """Returns the cursor of a `PageQuery`, for a list whose cursors are numbers."""
    if (cursor := asked.get("cursor")) and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise ParseError(BAD_CURSOR)
    return int(cursor) if cursor else None


def page(request: Request, results: Sequence[Any], next_cursor: object | None) -> Response:
    link = (
        None if next_cursor is None else replace_query_param(request.build_absolute_uri(), "cursor", str(next_cursor))
    )
    return Response({"results": as_json(results), "next": link})


def page_of(item: Any) -> Any:
    """Returns the type of a page of structs, for the schema."""
    return defstruct(f"{item.__name__}Page", [("results", list[item]), ("next", str | None)])
