"""A position in a file that is read a chunk at a time, as UTF-8."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator

_BLANK = re.compile(rb"(?:[ \t\r\n]+|\xef\xbb\xbf)*+")  # files joined by cat keep their byte-order marks


class Cursor:
    def __init__(self, name: str, chunks: Iterator[bytes]) -> None:
        self.name = name
        self.data = b""
        self.at = 0
        self.exhausted = False
        self._chunks = _as_utf8(chunks)
        self._lines_dropped = 0

    def fill(self, size: int) -> None:
        """Has `size` bytes ahead, or all that is left. This may move `at`, so hold only offsets from it."""
        ahead = len(self.data) - self.at
        if ahead >= size or self.exhausted:
            return
        self._lines_dropped += self.data.count(b"\n", 0, self.at)
        parts = [self.data[self.at :]]
        for chunk in self._chunks:
            parts.append(chunk)
            ahead += len(chunk)
            if ahead >= size:
                break
        else:
            self.exhausted = True
        self.data, self.at = b"".join(parts), 0

    def peek(self, size: int) -> bytes:
        self.fill(size)
        return self.data[self.at : self.at + size]

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def next_byte(self) -> bytes:
        """Passes white space and shows what follows it; empty at the end."""
        while True:
            if blank := _BLANK.match(self.data, self.at):
                self.at = blank.end()
            if self.exhausted or len(self.data) - self.at > 3:
                return self.data[self.at : self.at + 1]
            self.fill(4)

    def skip_to(self, marker: bytes) -> bool:
        """Moves to the marker, or to the end when there is none."""
        while (found := self.data.find(marker, self.at)) < 0:
            if self.exhausted:
                self.at = len(self.data)
                return False
            self.at = max(self.at, len(self.data) - len(marker))
            self.fill(len(marker) + 1)
        self.at = found
        return True

    def line(self, offset: int = 0) -> int:
        return self._lines_dropped + self.data.count(b"\n", 0, self.at + offset) + 1

    def place(self, offset: int = 0) -> str:
        return f"{self.name}, line {self.line(offset)}"


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    whole = itertools.chain([first], chunks)
    if encoding == "utf-8":
        return whole
    return (text.encode() for text in codecs.iterdecode(whole, encoding, "replace"))
