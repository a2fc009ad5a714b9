"""Regular expressions that come from a cluster. They are RE2's, as Go's are, and their cost is bounded in steps."""

import re2

MOST_PATTERNS = 1000
MOST_CHARACTERS = 20_000
MOST_INSTRUCTIONS = 100_000
_MEMORY = 2 * 2**20  # RE2 gives up on a pattern that needs more, which is a little past MOST_INSTRUCTIONS


class TooCostly(Exception):
    """A regular expression went past a limit, which the message names."""


class Patterns:
    """Compiles and caches RE2 patterns. The limits apply to all the patterns of one instance together."""

    def __init__(self) -> None:
        self._options = re2.Options()
        self._options.log_errors, self._options.max_mem = False, _MEMORY
        self._programs: dict[str, re2._Regexp] = {}
        self._characters = self._instructions = 0

    def compile(self, pattern: str) -> re2._Regexp:
        """Compiles a pattern. Raises ValueError if it is not valid RE2, and TooCostly past a limit."""
        if pattern not in self._programs:
            self._characters += len(pattern)
            _require(len(self._programs) < MOST_PATTERNS, f"{MOST_PATTERNS:,} patterns")
            _require(self._characters <= MOST_CHARACTERS, f"{MOST_CHARACTERS:,} characters")
            try:
                self._programs[pattern] = re2.compile(pattern, self._options)
                self._instructions += self._programs[pattern].programsize
            except re2.error as error:
                if "pattern too large" not in str(error):
                    raise ValueError(f"{pattern[:80]!r} is not an RE2 pattern") from None
                self._instructions += MOST_INSTRUCTIONS + 1
        _require(self._instructions <= MOST_INSTRUCTIONS, f"{MOST_INSTRUCTIONS:,} RE2 instructions")
        return self._programs[pattern]


def _require(within: bool, limit: str) -> None:
    if not within:
        raise TooCostly(f"its regular expressions go past the limit of {limit}")
