"""Every error is JSON with one sentence in "detail". A refused field or parameter is also listed in "errors"."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import ParseError, ValidationError
from rest_framework.response import Response
from rest_framework.views import exception_handler

from scheduling.kube.errors import DamagedRecord, InputError, printable
from scheduling.services.history import RevisionGone
from scheduling.services.runs.queue import TooManyRuns
from scheduling.services.runs.uploads import UploadTooLarge

_STATUSES = ((TooManyRuns, 429), (UploadTooLarge, 413), (RevisionGone, 404), (DamagedRecord, 410))


def respond(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, InputError):
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 400)
        return Response({"detail": printable(str(error))}, status=status)
    if isinstance(error, ValidationError):
        by_field = {"errors": error.detail} if isinstance(error.detail, dict) else {}
        return Response({"detail": printable(" ".join(_complaints(error.detail))), **by_field}, status=400)
    if isinstance(error, RecursionError | RequestDataTooBig | TooManyFieldsSent | TooManyFilesSent):
        error = ParseError("The request is too large, or too deeply nested.")
    return exception_handler(error, context)


@csrf_exempt
def no_such_route(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"detail": "There is no such route. /api/v1/docs/ lists them."}, status=404)


def _complaints(detail: Any, field: str = "") -> Iterator[str]:
    if isinstance(detail, dict):
        for name, inner in detail.items():
            yield from _complaints(inner, field if name == "non_field_errors" else f"{field}.{name}".lstrip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _complaints(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)
