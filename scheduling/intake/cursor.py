"""A position in a file that is read a chunk at a time, as UTF-8 with LF line ends."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator

import numpy as np

_BLANK = re.compile(rb"(?:[ \t\n]+|\xef\xbb\xbf)*+")  # files joined by cat keep their byte-order marks


class Cursor:
    def __init__(self, name: str, chunks: Iterator[bytes]) -> None:
        self.name = name
        self.data = b""
        self.at = 0
        self.exhausted = False
        self._chunks = _with_line_feeds(_as_utf8(chunks))
        self._lines_dropped = 0

    def fill(self, size: int) -> None:
        """Buffers `size` bytes ahead, or all that is left. This may move `at`, so keep only offsets from it."""
        ahead = len(self.data) - self.at
        if ahead >= size or self.exhausted:
            return
        self._lines_dropped += _lines_in(self.data, self.at)
        parts: list[bytes | memoryview] = [memoryview(self.data)[self.at :]]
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
        """Skips white space and returns the next byte without consuming it, or b"" at the end."""
        while True:
            if blank := _BLANK.match(self.data, self.at):
                self.at = blank.end()
            if self.exhausted or len(self.data) - self.at > 3:
                return self.data[self.at : self.at + 1]
            self.fill(4)

    def skip_to(self, marker: bytes) -> bool:
        """Moves to the marker, or to the end if there is none. Returns whether it was found."""
        while (found := self.data.find(marker, self.at)) < 0:
            if self.exhausted:
                self.at = len(self.data)
                return False
            self.at = max(self.at, len(self.data) - len(marker))
            self.fill(len(marker) + 1)
        self.at = found
        return True

    def line(self, offset: int = 0) -> int:
        return self._lines_dropped + _lines_in(self.data, min(self.at + offset, len(self.data))) + 1

    def place(self, offset: int = 0) -> str:
        return f"{self.name}, line {self.line(offset)}"


def _lines_in(data: bytes, end: int) -> int:
    """Counts the newlines before `end`. NumPy is ten times as fast as bytes.count, which matters in a large export."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord("\n")))


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(chunks, b"")
    encoding = json.detect_encoding(first)
    whole = itertools.chain([first], chunks)
    if encoding == "utf-8":
        return whole
    return (text.encode() for text in codecs.iterdecode(whole, encoding, "replace"))


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Converts line ends to LF: CRLF, a lone CR, and the CRCRLF of a file that passed through two terminals."""
    held = b""
    for chunk in chunks:
        if held or b"\r" in chunk:
            joined = held + chunk
            end = max(len(joined.rstrip(b"\r")), len(joined) - 2)  # the next chunk may finish this line end
            chunk, held = joined[:end], joined[end:]
            chunk = chunk.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk
    yield b"\n" * len(held)
