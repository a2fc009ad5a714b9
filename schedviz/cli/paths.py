"""Files, folders and standard input, as sources to load."""

import os
import sys
from pathlib import Path
from typing import IO, Any

from scheduling.intake import Source, limits, read_document
from scheduling.kube.errors import InputError, Warn


def sources_at(path: str) -> list[Source]:
    if path == "-":
        return [Source("standard input", _standard_input)]
    try:
        if not path or not Path(path).exists():
            raise InputError(f"{path}: no such file or folder")
        return _folder(path) if Path(path).is_dir() else [_file(Path(path), bundled=False)]
    except OSError as error:
        raise InputError(f"{error.filename or path}: cannot be read: {error.strerror}") from None


def document_at(path: str, warn: Warn | None = None) -> Any:
    """Returns the one document of a configuration file."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; name the file in it")
    (source,) = sources_at(path)
    try:
        with source.open() as stream:
            data = stream.read(limits.MAX_OBJECT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    if len(data) > limits.MAX_OBJECT_BYTES:
        raise InputError(f"{path} is too large for a configuration file")
    return read_document(data, source.name, warn)


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.closed:
        raise InputError("standard input is closed; - can be given only once")
    if sys.stdin.isatty():
        raise InputError("- reads standard input, but nothing is piped in; pipe an export in, or name a file")
    return sys.stdin.buffer


def _file(path: Path, bundled: bool) -> Source:
    # A pipe, as from <(kubectl ...), has no size.
    return Source(str(path), lambda: path.open("rb"), bundled, path.stat().st_size if path.is_file() else None)


def _folder(folder: str) -> list[Source]:
    def fail(error: OSError) -> None:
        raise error

    sources = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(names) if not name.startswith("."))
        sources += [_file(path, bundled=True) for path in paths if path.is_file()]
        if len(sources) > limits.MAX_FILES:
            raise InputError(f"{folder} has more than {limits.MAX_FILES:,} files; pass only the exports")
    if not sources:
        raise InputError(f"{folder} is an empty folder")
    return sources
