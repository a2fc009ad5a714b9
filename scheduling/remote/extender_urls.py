"""Whether a URL lies under an allowed one. It is read by the same parser that then sends the request."""

import re

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

_PORTS = {"http": 80, "https": 443}
# Servers differ on what escapes, semicolons and dot segments mean, so a path that holds any is never allowed.
_PLAIN_SEGMENT = re.compile(r"(?!\.+\Z)[\w.~:@=+-]+", re.A)


def is_under(url: str, prefix: str) -> bool:
    steps, allowed = _steps(url), _steps(prefix)
    return steps is not None and allowed is not None and steps[: len(allowed)] == allowed


def _steps(url: str) -> tuple[object, ...] | None:
    """Scheme, host, port and the segments of the path."""
    try:
        parts = parse_url(url)
    except LocationParseError:
        return None
    if parts.scheme not in _PORTS or not parts.host or parts.auth is not None or parts.query or parts.fragment:
        return None
    segments = [segment for segment in (parts.path or "").split("/") if segment]
    if not all(map(_PLAIN_SEGMENT.fullmatch, segments)):
        return None
    return (parts.scheme, parts.host, _PORTS[parts.scheme] if parts.port is None else parts.port, *segments)
