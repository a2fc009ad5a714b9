"""Filters from the URL, applied to querysets."""

from typing import TypeVar

from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest

M = TypeVar("M", bound=Model)


def narrowed(rows: QuerySet[M], request: HttpRequest, *same: str, **renamed: str) -> QuerySet[M]:
    """Each parameter that has a value must equal its field, which has the same name unless renamed."""
    fields = dict(zip(same, same, strict=True)) | renamed
    asked = {field: request.GET[name] for name, field in fields.items() if request.GET.get(name)}
    return rows.none() if any("\0" in value for value in asked.values()) else rows.filter(**asked)


def named(rows: QuerySet[M], text: str) -> QuerySet[M]:
    """Rows whose `namespace/name` holds the text. Kubernetes' names are in lower case."""
    namespace, slash, name = text.strip().lower().partition("/")
    if slash:
        return rows.filter(namespace__endswith=namespace, name__startswith=name)
    return rows.filter(Q(name__contains=namespace) | Q(namespace__contains=namespace)) if namespace else rows
