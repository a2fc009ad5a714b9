"""Finding a planted text in the files of a database, a log or a backup, even where they compress it."""

import re
from contextlib import suppress

import zstandard

SECRET = "Zq7vXk2LmP9wRt4YbN6cJd8F"
_ZSTD_FRAME = re.compile(re.escape(zstandard.FRAME_HEADER))
_RUN = 8  # PostgreSQL's own compression writes new text as it is, with a byte of its own after every eight


def holds(data, canary):
    if any(canary[start : start + _RUN].encode() in data for start in range(_RUN)):
        return True
    return any(holds(_unpacked(data, frame.start()), canary) for frame in _ZSTD_FRAME.finditer(data))


def files_holding(canary, *folders):
    found = []
    for path in (path for folder in folders for path in folder.rglob("*")):
        with suppress(FileNotFoundError, IsADirectoryError):  # the server is running
            if holds(path.read_bytes(), canary):
                found.append(path)
    return found


def _unpacked(data, start):
    with suppress(zstandard.ZstdError):
        return zstandard.ZstdDecompressor().decompressobj().decompress(memoryview(data)[start:])
    return b""
