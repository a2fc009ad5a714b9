"""The one error that users see for their own mistakes."""

import re
from collections.abc import Callable

Warn = Callable[[str], None]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """Bad input or usage. The text names the cause and the place, and says what to do."""


def printable(text: str) -> str:
    """Text from a cluster with control characters spelt out, so that it cannot steer a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found.group())[1:-1], text)


def unrendered(text: str) -> str:
    return f"{text[:60]} is an unrendered template; render it first, as with `helm template`, and pass the result"
