"""The namespaces that the current request may see.

It is held in a context variable, as Django holds the time zone, so that a new page is limited without knowing it.
Outside a request, as in a worker, nothing is limited.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar

from django.db import models

from scheduling.text.redaction import redact

T = TypeVar("T")
Q = TypeVar("Q", bound=models.QuerySet[Any])

_namespaces: ContextVar[frozenset[str] | None] = ContextVar("visible namespaces", default=None)


@contextmanager
def limited_to(namespaces: frozenset[str] | None) -> Iterator[None]:
    token = _namespaces.set(namespaces)
    try:
        yield
    finally:
        _namespaces.reset(token)


def is_limited() -> bool:
    return _namespaces.get() is not None


def visible_namespaces() -> frozenset[str] | None:
    """Returns the namespaces that the viewer may see, or None for all."""
    return _namespaces.get()


def is_visible(namespace: str) -> bool:
    namespaces = _namespaces.get()
    return namespaces is None or namespace in namespaces


def visible(rows: Q) -> Q:
    """Narrows rows that have a `namespace` to those that the viewer may see."""
    namespaces = _namespaces.get()
    return rows if namespaces is None else rows.filter(namespace__in=sorted(namespaces))


def redact_for_viewer(value: T) -> T:
    """Returns a text or a result without the objects of namespaces that the viewer may not see."""
    namespaces = _namespaces.get()
    return value if namespaces is None else redact(value, namespaces)


class Guarded(models.Model):
    """A model with fields that tell of any namespace's pods. Limited viewers never write, so no such row is saved."""

    redacted_fields: tuple[str, ...] = ()  # text from a cluster
    withheld_fields: tuple[str, ...] = ()  # free text and totals: a limited viewer finds them empty, and a number None

    class Meta:
        abstract = True

    @classmethod
    def from_db(cls, db: str | None, field_names: Collection[str], values: Collection[Any], **more: Any) -> Self:
        row = super().from_db(db, field_names, values, **more)
        if is_limited():
            loaded = vars(row)
            loaded |= {name: redact_for_viewer(loaded[name]) for name in cls.redacted_fields if name in loaded}
            loaded |= {name: _emptied(loaded[name]) for name in cls.withheld_fields if name in loaded}
        return row


def _emptied(value: object) -> object:
    return None if isinstance(value, int) else type(value)()
