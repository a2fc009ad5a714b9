"""Unpacks compressed files and archives, detected by their first bytes and not by name. Nothing is written to disk."""

import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from scheduling.intake import limits
from scheduling.intake.limits import LimitError, spelt
from scheduling.kube.errors import InputError

CHUNK_BYTES = 2**18  # small enough to stay in the processor's cache while it is copied and parsed
_HEAD_BYTES = 512
_ZSTD_STEP_BYTES = 1024  # which can unpack to 32 MiB
_COMPRESSED = re.compile(rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh\d1AY)|(?P<xz>\xfd7zXZ\0)|(?P<zstd>\x28\xb5\x2f\xfd)")
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_FORMAT_ERRORS = frozenset({"BadZipFile", "LZMAError", "TarError", "ZstdError"})
_NEVER_AN_EXPORT = re.compile(r"(^|/)(\.git/|__MACOSX/|\._|logs\.txt$)|\.(log(\.\d+)?(\.gz)?|md|html|sh|py|go)$")
_Members = Iterator[tuple[str, IO[bytes]]]


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    open: Callable[[], IO[bytes]]
    bundled: bool = False  # found in a folder, so it may well be something other than an export
    size: int | None = None

    @classmethod
    def of_bytes(cls, name: str, data: bytes) -> "Source":
        return cls(name, lambda: io.BytesIO(data), size=len(data))


class File(NamedTuple):
    name: str
    chunks: Iterator[bytes]
    bundled: bool


class _Metered(io.RawIOBase):
    """A stream that reports how much was read from it."""

    def __init__(self, stream: IO[bytes], count: Callable[[int], None]) -> None:
        self._stream, self._count = stream, count

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, target: Any) -> int:
        data = self._stream.read(len(target))
        self._count(len(data))
        target[: len(data)] = data
        return len(data)


class _Joined(io.RawIOBase):
    """A readable stream over an iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._current = filter(None, chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        if size := self._current.readinto(target):
            return size
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(target)


class SourceUnpacker:
    """Opens the sources of one load, and holds them to the limits together."""

    def __init__(self, on_read: Callable[[int], None] = lambda _: None) -> None:
        self._on_read = on_read
        self._read = self._unpacked = self._files = 0

    def files(self, source: Source) -> Iterator[File]:
        """Yields the files in a source, unpacked. Consume each before asking for the next."""
        if source.bundled and _NEVER_AN_EXPORT.search(source.name):
            return
        if (source.size or 0) > limits.MAX_INPUT_BYTES:
            raise _too_large(source.name)
        with _faults_named(source.name), source.open() as stream:
            metered = io.BufferedReader(_Metered(stream, lambda size: self._count_read(source.name, size)))
            yield from self._opened(source.name, metered, source.bundled, 0)

    def _opened(self, name: str, stream: IO[bytes], bundled: bool, depth: int) -> Iterator[File]:
        self._files += 1
        if self._files > limits.MAX_FILES:
            raise LimitError(f"{name}: the input has more than {limits.MAX_FILES:,} files; pass only the exports")
        if depth > limits.MAX_WRAPPINGS:
            raise LimitError(f"{name}: packed more than {limits.MAX_WRAPPINGS} times over; unpack it first")
        head = stream.read(_HEAD_BYTES)
        if head.startswith(_ZIP) and depth == 0 and stream.seekable():
            yield from self._members(name, _zip_members(stream), depth)
            return
        chunks = itertools.chain([head], _chunks(name, stream))  # a pipe cannot seek back
        whole = io.BufferedReader(_Joined(chunks))
        if compressed := _COMPRESSED.match(head):
            yield from self._opened(name, self._counted(name, _inflated(compressed, whole)), bundled, depth + 1)
        elif head.startswith(_ZIP):
            yield from self._members(name, _zip_members(_in_memory(name, chunks)), depth)
        elif head[257:262] == b"ustar":
            yield from self._members(name, _tar_members(whole), depth, inflates=False)
        else:
            yield File(name, chunks, bundled)

    def _members(self, archive: str, members: _Members, depth: int, inflates: bool = True) -> Iterator[File]:
        for path, stream in members:
            name = f"{archive}/{path.removeprefix('./')}"
            if _NEVER_AN_EXPORT.search(path):
                stream = io.BytesIO()  # it still counts as a file
            yield from self._opened(name, self._counted(name, stream) if inflates else stream, True, depth + 1)

    def _counted(self, name: str, stream: IO[bytes]) -> IO[bytes]:
        return io.BufferedReader(_Metered(stream, lambda size: self._count_unpacked(name, size)))

    def _count_read(self, name: str, size: int) -> None:
        self._read += size
        if self._read > limits.MAX_INPUT_BYTES:
            raise _too_large(name)
        self._on_read(self._read)

    def _count_unpacked(self, name: str, size: int) -> None:
        self._unpacked += size
        if self._unpacked > limits.MAX_UNPACKED_BYTES:
            raise LimitError(f"{name}: unpacks to more than {spelt(limits.MAX_UNPACKED_BYTES)}; pass only the exports")
        if self._unpacked > max(limits.RATIO_FREE_BYTES, self._read * limits.MAX_COMPRESSION_RATIO):
            raise LimitError(
                f"{name}: unpacks to more than {limits.MAX_COMPRESSION_RATIO} times its size; "
                "if it really is an export, unpack it first"
            )


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name}: the input is larger than {spelt(limits.MAX_INPUT_BYTES)}; compress it with gzip")


@contextmanager
def _faults_named(name: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InputError(f"{name}: the file is cut short; copy or export it again") from None
    except OSError as error:
        if error.strerror:
            raise InputError(f"{name}: cannot be read: {error.strerror}") from None
        raise _damaged(name, error) from None
    except Exception as error:
        # Each format has an error class of its own, and naming them would import every format on every start.
        if isinstance(error, zlib.error) or {kind.__name__ for kind in type(error).__mro__} & _FORMAT_ERRORS:
            raise _damaged(name, error) from None
        raise


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name}: the archive is damaged or cut short ({error}); copy or export it again")


def _chunks(name: str, stream: IO[bytes]) -> Iterator[bytes]:
    with _faults_named(name):
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


def _inflated(magic: re.Match[bytes], stream: IO[bytes]) -> Any:
    if magic.lastgroup == "gzip":
        import gzip

        return gzip.open(stream)
    if magic.lastgroup == "bz2":
        import bz2

        return bz2.open(stream)
    if magic.lastgroup == "xz":
        import lzma

        return lzma.open(stream)
    return io.BufferedReader(_Joined(_zstd_chunks(stream)))


def _zstd_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """Decompresses zstd. Raises EOFError on a truncated file, where zstandard's own stream ends silently."""
    import zstandard

    decompressor, frame, unused = zstandard.ZstdDecompressor(), None, b""
    while packed := unused or stream.read(_ZSTD_STEP_BYTES):
        frame = frame or decompressor.decompressobj()
        yield frame.decompress(packed)
        unused, frame = frame.unused_data, None if frame.eof else frame
    if frame:
        raise EOFError


def _in_memory(name: str, chunks: Iterator[bytes]) -> IO[bytes]:
    """Reads a zip from a pipe or another archive into memory, because its index is at its end."""
    held = io.BytesIO()
    for chunk in chunks:
        held.write(chunk)
        if held.tell() > limits.MAX_HELD_BYTES:
            raise LimitError(
                f"{name}: a zip in a pipe or in another archive may hold {spelt(limits.MAX_HELD_BYTES)}; "
                "pass it as a file of its own"
            )
    return held


def _zip_members(stream: IO[bytes]) -> _Members:
    import zipfile

    try:
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                if not entry.filename.endswith("/"):
                    with archive.open(entry) as member:
                        yield entry.filename.replace("\\", "/"), member
    except (RuntimeError, ValueError, OverflowError) as error:  # a password, a rare compression method, a wild offset
        raise zipfile.BadZipFile(str(error)[-120:]) from None


def _tar_members(stream: IO[bytes]) -> _Members:
    import tarfile

    class Entry(tarfile.TarInfo):
        """Raises on a damaged or truncated header, which tarfile would take for the end of the archive."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            try:
                return super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                    raise
                raise tarfile.ReadError(str(error)) from None

    try:
        with tarfile.open(fileobj=stream, mode="r|", errors="replace", tarinfo=Entry) as archive:
            for entry in archive:
                # Links, devices and sparse files are passed over.
                member = archive.extractfile(entry) if entry.isfile() and not entry.issparse() else None
                yield entry.name, member or io.BytesIO()
                archive.members.clear()  # type: ignore[attr-defined]
    except (RecursionError, ValueError) as error:  # a chain of extended headers, or nonsense in one
        raise tarfile.ReadError(str(error)[:120]) from None
