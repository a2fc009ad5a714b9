"""Lines for a terminal. Colour only repeats what the words say, and text from a cluster cannot steer it."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import chain
from types import MappingProxyType
from typing import TextIO

from scheduling.diagnosis.markdown import code_block, inline
from scheduling.kube.errors import printable
from scheduling.text.references import Text
from scheduling.text.words import counted

_STYLES = MappingProxyType({"bold": "1", "dim": "2", "bad": "1;31", "good": "1;32", "warn": "33", "code": "36"})
_WIDEST, _NARROWEST = 120, 40
_AGE_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


class Terminal:
    """Wraps only on a real terminal, so that piped output has one statement a line and can be searched."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        interactive = stream.isatty()
        self._coloured = interactive and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._width = min(_WIDEST, shutil.get_terminal_size().columns) if interactive else None

    def line(self, text: str | Text = "", style: str = "", indent: int = 0, lead: str = "") -> None:
        """Prints a line, and what wraps hangs after `lead`. Code is never wrapped, since people copy it."""
        text, lead = (printable(part).replace("\n", "\\n") for part in (str(text), " " * indent + lead))
        lines = [text]
        if self._width and style != "code":
            width = max(_NARROWEST, self._width - len(lead))
            lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or lines
        for number, line in enumerate(lines):
            styled = f"\x1b[{_STYLES[style]}m{line}\x1b[0m" if style and self._coloured else line
            self._write(f"{' ' * len(lead) if number else lead}{styled}".rstrip() + "\n")

    def code(self, lines: Sequence[str], language: str, indent: int = 0) -> None:
        for line in lines:
            self.line(line, "code", indent)

    def bullets(self, items: Iterable[Text], indent: int = 0) -> None:
        for item in items:
            self.line(item, indent=indent, lead="- ")

    def flush(self) -> None:
        self._stream.flush()

    def table(self, rows: Iterable[Sequence[str]], indent: int = 0, header: Sequence[str] = ()) -> None:
        """Prints a table. Every column but the last is padded, numbers to the right, and the last one wraps."""
        cells = [[printable(cell) for cell in row] for row in chain([header] if header else (), rows)]
        columns = list(zip(*cells, strict=True))
        widths = [max(map(len, column)) for column in columns]
        numeric = [
            all(cell.lstrip("+-").replace(",", "").isdigit() for cell in column[1:] or column) for column in columns
        ]
        for row in cells:
            padded = [c.rjust(w) if n else c.ljust(w) for c, w, n in zip(row, widths, numeric, strict=True)]
            self.line(padded[-1].rstrip(), indent=indent, lead="".join(f"{cell}  " for cell in padded[:-1]))

    def _write(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))


class MarkdownTerminal(Terminal):
    """The same lines for a pull request or a ticket. Text from a cluster cannot become markup."""

    def line(self, text: str | Text = "", style: str = "", indent: int = 0, lead: str = "") -> None:
        if words := inline(Text(lead, text)):
            self._block(f"#### {words}" if style == "bold" else f"**{words}**" if style in ("bad", "good") else words)

    def code(self, lines: Sequence[str], language: str, indent: int = 0) -> None:
        self._block(code_block("\n".join(lines), language))

    def bullets(self, items: Iterable[Text], indent: int = 0) -> None:
        self._block("\n".join(f"- {inline(item)}" for item in items))

    def table(self, rows: Iterable[Sequence[str]], indent: int = 0, header: Sequence[str] = ()) -> None:
        if body := [list(map(inline, row)) for row in rows]:
            top = list(map(inline, header or [""] * len(body[0])))
            self._block("\n".join(f"| {' | '.join(row)} |" for row in (top, ["---"] * len(top), *body)))

    def _block(self, text: str) -> None:
        self._write(f"{text}\n\n" if text else "")


def terminal_for(output: str) -> Terminal:
    return (MarkdownTerminal if output == "markdown" else Terminal)(sys.stdout)


def with_age(timestamp: str) -> str:
    seconds = int((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds())
    ages = (f", {counted(seconds // size, unit)} ago" for unit, size in _AGE_UNITS if seconds >= size)
    return timestamp + next(ages, "")
