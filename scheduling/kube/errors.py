"""The error that users see for bad input, and helpers for its text."""

import re
from collections.abc import Callable

Warn = Callable[[str], None]

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(Exception):
    """Bad input or usage. The text names the cause and the place, and says what to do."""


def printable(text: str) -> str:
    """Returns the text with control characters escaped, so that text from a cluster cannot control a terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found.group())[1:-1], text)


def unrendered(text: str) -> str:
    return f"{text[:60]} is an unrendered template; render it first, as with `helm template`, and pass the result"


class DamagedRecord(InputError):
    """Something that was stored cannot be read back."""
