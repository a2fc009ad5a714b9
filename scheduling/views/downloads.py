"""CSV and Markdown, in which text from a cluster stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.template.loader import render_to_string
from django.utils.http import content_disposition_header

from scheduling.models.visibility import redact_for_viewer
from scheduling.text.references import Text

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    response = StreamingHttpResponse(_chunks(chain([header], rows)), content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.csv") or ""
    return response


def wants_markdown(request: HttpRequest) -> bool:
    return request.GET.get("format") == "md"


def markdown_response(request: HttpRequest, template: str, values: dict[str, object]) -> HttpResponse:
    """Renders Markdown. The template turns autoescaping off, and passes cluster text through the `md` filter."""
    text = render_to_string(template, values, request)
    return text_response(re.sub(r"\n{3,}", "\n\n", text).strip() + "\n")


def text_response(text: str) -> HttpResponse:
    return HttpResponse(text, content_type="text/plain; charset=utf-8")


def _chunks(rows: Iterator[Sequence[object]]) -> Iterator[str]:
    while batch := list(islice(rows, 500)):
        buffer = io.StringIO()
        csv.writer(buffer).writerows([_inert(cell) for cell in redact_for_viewer(row)] for row in batch)
        yield buffer.getvalue()


def _inert(cell: object) -> object:
    """Writes a collection as JSON, and puts a quote before text that a spreadsheet would run as a formula."""
    if isinstance(cell, dict | list | tuple):
        return msgspec.json.encode(cell, enc_hook=str).decode()
    return f"'{cell!s}" if isinstance(cell, str | Text) and _FORMULA.match(str(cell)) else cell
