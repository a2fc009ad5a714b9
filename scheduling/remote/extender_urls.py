"""Whether a URL lies under an allowed one. It is read by the same parser that then sends the request."""

import re

from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

_PORTS = {"http": 80, "https": 443}
# Servers differ on what escapes, semicolons and dot segments mean, so a path that holds any is never allowed.
_PLAIN_SEGMENT = re.compile(r"(?!\.+\Z)[\w.~:@=+-]+", re.A)


def is_under(url: str, prefix: str) -> bool:
    parts, allowed = _parts(url), _parts(prefix)
    return parts is not None and allowed is not None and parts[: len(allowed)] == allowed


def _parts(url: str) -> tuple[object, ...] | None:
    """Returns the scheme, host, port and path segments, or None for a URL that is never allowed."""
    try:
        parts = parse_url(url)
    except LocationParseError:
        return None
    if parts.scheme not in _PORTS or not parts.host or parts.query or parts.fragment:
        return None
    segments = [segment for segment in (parts.path or "").split("/") if segment]
    if not all(map(_PLAIN_SEGMENT.fullmatch, segments)):
        return None
    return (parts.scheme, parts.host, _PORTS[parts.scheme] if parts.port is None else parts.port, *segments)
