"""Tells a failure of the storage from a bug."""

import errno
from enum import Enum

from django.db import DatabaseError, InterfaceError, OperationalError

_POSTGRES_DISK_FULL = "53100"
_SQLITE_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PROTOCOL")


class StorageFault(Enum):
    DISK_FULL = "The disk is full or cannot be written. Free some space, then try again."
    UNAVAILABLE = "The database is not available. Try again shortly."


def storage_fault(error: BaseException) -> StorageFault | None:
    if isinstance(error, OSError):
        return StorageFault.DISK_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else None
    if not isinstance(error, DatabaseError | InterfaceError):
        return None
    sqlite_code: str = getattr(error.__cause__, "sqlite_errorname", "")
    if sqlite_code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StorageFault.DISK_FULL
    if sqlite_code:  # SQLite calls a mistake in a query an OperationalError too
        return StorageFault.UNAVAILABLE if sqlite_code.startswith(_SQLITE_PASSING) else None
    if getattr(error.__cause__, "sqlstate", None) == _POSTGRES_DISK_FULL:
        return StorageFault.DISK_FULL
    return StorageFault.UNAVAILABLE if isinstance(error, OperationalError | InterfaceError) else None
