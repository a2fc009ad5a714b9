"""Holds uploaded files until a worker has read them, and only in encrypted form: they may contain secrets.

On SQLite the worker is on this machine, so they wait in private files. On PostgreSQL it may be anywhere, so they wait
in a table, whose rows outlive their deletion in its file and in the write-ahead log.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypedDict
from uuid import uuid4

import zstandard
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings
from django.db import connection
from django.utils import timezone

from scheduling.kube.errors import InputError
from scheduling.models.run import UNFINISHED, Run, UploadChunk

CHUNK_BYTES = 4 << 20
ORPHAN_AGE = timedelta(minutes=10)
_NONCE_BYTES, _TAG_BYTES = 12, 16


class Upload(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


class Readable(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def open(self) -> Callable[[], IO[bytes]]: ...


class Held(TypedDict):
    name: str
    key: str  # names the file or the rows; it is no secret
    size: int


class UploadTooLarge(InputError):
    pass


def hold(files: Iterable[Readable]) -> list[Held]:
    held: list[Held] = []

    def encrypted_chunks(file: Held, stream: IO[bytes]) -> Iterator[bytes]:
        """Yields chunks of CHUNK_BYTES, so that a reader can seek. The last is shorter, and may be empty."""
        cipher = _cipher(file)
        for number in count():
            chunk = stream.read(CHUNK_BYTES)
            while len(chunk) < CHUNK_BYTES and (more := stream.read(CHUNK_BYTES - len(chunk))):
                chunk += more
            file["size"] += len(chunk)
            if sum(each["size"] for each in held) > settings.MAX_UPLOAD_BYTES:
                raise UploadTooLarge(f"The upload is over the limit of {settings.MAX_UPLOAD_BYTES:,} bytes. Gzip it.")
            packed = chunk if _in_files() else zstandard.compress(chunk, 1)
            yield cipher.encrypt(number.to_bytes(_NONCE_BYTES), packed, None)
            if len(chunk) < CHUNK_BYTES:
                return

    try:
        for file in files:
            held.append(Held(name=file.name, key=str(uuid4()), size=0))
            with closing(file.open()) as stream:
                _write_chunks(held[-1]["key"], encrypted_chunks(held[-1], stream))
    except BaseException:
        with suppress(Exception):  # the sweep removes what this cannot
            discard(held)
        raise
    return held


def fetch(held: Iterable[Held]) -> list[Upload]:
    return [Upload(file["name"], partial(_open, file)) for file in held]


def discard(held: Iterable[Held]) -> None:
    _delete([file["key"] for file in held])


def discard_orphans() -> None:
    """Removes what a crash, or the deletion of a cluster, left without a run to read it."""
    before = timezone.now() - ORPHAN_AGE
    if _in_files():
        old = set()
        for path in _folder().glob("*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < before.timestamp():
                    old.add(path.name)
    else:
        old = {str(key) for key in UploadChunk.objects.filter(created_at__lt=before).values_list("key", flat=True)}
    if old:
        wanted = Run.objects.filter(status__in=UNFINISHED).values_list("uploads", flat=True)
        _delete(list(old - {file["key"] for held in wanted for file in held}))


class _Decrypting(io.RawIOBase):
    """Reads a held file a chunk at a time, so that no readable copy is written anywhere."""

    def __init__(self, file: Held) -> None:
        self._file, self._cipher, self._position = file, _cipher(file), 0
        self._load(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        # As with BytesIO, a seek to before the start stops there.
        self._position = max(0, (0, self._position, self._file["size"])[whence] + offset)
        return self._position

    def readinto(self, target: Any) -> int:
        if self._position >= self._file["size"]:
            return 0
        number, start = divmod(self._position, CHUNK_BYTES)
        if number != self._number:
            self._load(number)
        data = memoryview(self._chunk)[start : start + len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _load(self, number: int) -> None:
        name, stored = self._file["name"], _read_chunk(self._file["key"], number)
        if not stored:
            raise InputError(f"{name}: the uploaded file is no longer held. Upload it again.")
        try:
            packed = self._cipher.decrypt(number.to_bytes(_NONCE_BYTES), stored, None)
        except InvalidTag:
            # A key that opened the first chunk is the right one.
            other_key = "Give every web and worker process the same SCHEDVIZ_SECRET_KEY, then upload it again."
            advice = "It was damaged while it waited. Upload it again." if number else other_key
            raise InputError(f"{name}: this worker cannot decrypt the upload. {advice}") from None
        self._number, self._chunk = number, packed if _in_files() else zstandard.decompress(packed)


def _open(file: Held) -> IO[bytes]:
    return io.BufferedReader(_Decrypting(file))


def _cipher(file: Held) -> AESGCM:
    """Returns the file's cipher. Each file has a key of its own, so a chunk's number can be its nonce."""
    derivation = HKDF(SHA256(), length=32, salt=file["key"].encode(), info=b"schedviz upload")
    return AESGCM(derivation.derive(settings.SECRET_KEY.encode()))


def _in_files() -> bool:
    return connection.vendor == "sqlite"


def _folder() -> Path:
    return Path(settings.DATA_DIR) / "uploads"


def _write_chunks(key: str, chunks: Iterable[bytes]) -> None:
    if not _in_files():
        for chunk in chunks:
            UploadChunk.objects.create(key=key, data=chunk)
        return
    _folder().mkdir(mode=0o700, exist_ok=True)
    with (_folder() / key).open("xb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def _read_chunk(key: str, number: int) -> bytes:
    """Returns an encrypted chunk, or nothing if it is gone."""
    if not _in_files():
        its_id = UploadChunk.objects.filter(key=key).order_by("id").values("id")[number : number + 1]
        return b"".join(UploadChunk.objects.filter(id=its_id).values_list("data", flat=True))
    with suppress(FileNotFoundError), (_folder() / key).open("rb") as file:
        file.seek(number * (CHUNK_BYTES + _TAG_BYTES))
        return file.read(CHUNK_BYTES + _TAG_BYTES)
    return b""


def _delete(keys: list[str]) -> None:
    if _in_files():
        for key in keys:
            (_folder() / key).unlink(missing_ok=True)
    elif keys:
        UploadChunk.objects.filter(key__in=keys).delete()
