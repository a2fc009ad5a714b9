"""Records when a user or a token was last seen, without holding up a request that only reads."""

from contextlib import suppress
from datetime import timedelta

from django.db import DatabaseError, connection, models
from django.utils import timezone

_PRECISION = timedelta(minutes=1)


def stamp(row: models.Model, field: str) -> None:
    """Sets the field to now. It is stored at most once a minute, and not while the database is busy or full."""
    before, now = getattr(row, field), timezone.now()
    setattr(row, field, now)
    if before and now - before < _PRECISION:
        return
    with suppress(DatabaseError), connection.cursor() as cursor:
        # A large import holds SQLite's one write lock for many seconds.
        patience = cursor.execute("PRAGMA busy_timeout").fetchone()[0] if connection.vendor == "sqlite" else None
        try:
            if patience:
                cursor.execute("PRAGMA busy_timeout = 50")
            type(row)._default_manager.filter(pk=row.pk).update(**{field: now})
        finally:
            if patience:
                cursor.execute(f"PRAGMA busy_timeout = {patience}")
