"""The answer to OPTIONS."""

from typing import Any

from rest_framework.metadata import BaseMetadata
from rest_framework.request import Request


class NoMetadata(BaseMetadata):
    """Only the Allow header. The schema describes the routes, and DRF's own description would look objects up."""

    def determine_metadata(self, request: Request, view: Any) -> dict[str, Any]:
        return {}
