"""Holds uploaded files until a worker has read them, and no longer: they may contain secrets.

On SQLite the worker is on this machine, so they wait in private files and never touch the database.
On PostgreSQL it may be anywhere, so they wait in a table.
"""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, Protocol, TypedDict
from uuid import uuid4

import zstandard
from django.conf import settings
from django.db import connection
from django.utils import timezone

from scheduling.kube.errors import InputError
from scheduling.models.run import UNFINISHED, Run, UploadChunk

CHUNK_BYTES = 4 << 20
ORPHAN_AGE = timedelta(minutes=10)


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
    key: str


class UploadTooLarge(InputError):
    pass


def hold(files: Iterable[Readable]) -> list[Held]:
    held: list[Held] = []
    room = settings.MAX_UPLOAD_BYTES

    def chunks(stream: IO[bytes]) -> Iterator[bytes]:
        nonlocal room
        while chunk := stream.read(CHUNK_BYTES):
            room -= len(chunk)
            if room < 0:
                raise UploadTooLarge(f"The upload is over the limit of {settings.MAX_UPLOAD_BYTES:,} bytes. Gzip it.")
            yield chunk

    try:
        for file in files:
            held.append(Held(name=file.name, key=str(uuid4())))
            with closing(file.open()) as stream:
                (_write_file if _in_files() else _write_rows)(held[-1]["key"], chunks(stream))
    except BaseException:
        with suppress(Exception):  # the sweep removes what this cannot
            discard(held)
        raise
    return held


def fetch(held: Iterable[Held]) -> list[Upload]:
    return [Upload(file["name"], partial(_open, file)) for file in held]


def discard(held: Iterable[Held]) -> None:
    keys = [file["key"] for file in held]
    if _in_files():
        for key in keys:
            (_folder() / key).unlink(missing_ok=True)
    elif keys:
        UploadChunk.objects.filter(key__in=keys).delete()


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
        discard(Held(name="", key=key) for key in old - {file["key"] for held in wanted for file in held})


def _in_files() -> bool:
    return connection.vendor == "sqlite"


def _folder() -> Path:
    return Path(settings.DATA_DIR) / "uploads"


def _write_file(key: str, chunks: Iterable[bytes]) -> None:
    _folder().mkdir(mode=0o700, exist_ok=True)
    with (_folder() / key).open("xb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def _write_rows(key: str, chunks: Iterable[bytes]) -> None:
    UploadChunk.objects.create(key=key, data=b"")  # tells an empty file from a lost one
    for chunk in chunks:
        UploadChunk.objects.create(key=key, data=zstandard.compress(chunk, 1))


def _open(file: Held) -> IO[bytes]:
    gone = InputError(f"{file['name']}: the uploaded file is no longer held. Upload it again.")
    if _in_files():
        try:
            return (_folder() / file["key"]).open("rb")
        except FileNotFoundError:
            raise gone from None
    ids = list(UploadChunk.objects.filter(key=file["key"]).order_by("id").values_list("id", flat=True))
    if not ids:
        raise gone
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    for chunk_id in ids[1:]:
        copy.write(zstandard.decompress(UploadChunk.objects.get(id=chunk_id).data))
    copy.seek(0)
    return copy
