"""Turns a user's mistake into a response: {"detail": "..."}."""

from typing import Any

from rest_framework.response import Response
from rest_framework.views import exception_handler

from scheduling.kube.errors import InputError
from scheduling.services.runs import TooManyRuns
from scheduling.services.runs.uploads import UploadTooLarge


def respond(error: Exception, context: dict[str, Any]) -> Response | None:
    if not isinstance(error, InputError):
        return exception_handler(error, context)
    status = 429 if isinstance(error, TooManyRuns) else 413 if isinstance(error, UploadTooLarge) else 400
    return Response({"detail": str(error)}, status=status)
