"""Tables that sort and page on the server, with their state in the URL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import F, QuerySet
from django.http import HttpRequest

from scheduling.services.attempts import AttemptListing

T = TypeVar("T")

PAGE_SIZE = 50
_LAST_PAGE = 10**6


class Column(NamedTuple):
    label: str
    key: str = ""  # its name in `?sort=`; without one it does not sort
    order: Sequence[str] | Callable[[Any], Any] = ()  # a queryset's fields, or a list's sort key
    numeric: bool = False  # aligned right, and sorted largest first
    shows_age: bool = False  # it sorts by a time and shows how long ago that was, which runs the other way
    optional: bool = False  # rows of a queryset may lack it, and then come last


class Heading(NamedTuple):
    label: str
    numeric: bool
    url: str
    order: str


@dataclass(frozen=True)
class Table(Generic[T]):
    request: HttpRequest
    columns: Sequence[Column]
    ordered: Any  # every row, sorted; anything that can be sliced
    rows: list[T]
    sort: str
    page: int
    size: int
    more: bool
    total: int | None
    prefix: str

    @property
    def id(self) -> str:
        return f"{self.prefix}rows"

    @property
    def page_parameter(self) -> str:
        return f"{self.prefix}page"

    @property
    def first(self) -> int:
        return (self.page - 1) * self.size + 1

    @property
    def last(self) -> int:
        return self.first + len(self.rows) - 1

    @property
    def headings(self) -> list[Heading]:
        return [self._heading(column) for column in self.columns]

    @property
    def first_url(self) -> str:
        return self._url(page=None)

    @property
    def previous_url(self) -> str:
        return self._url(page=self.page - 1) if self.page > 1 else ""

    @property
    def next_url(self) -> str:
        return self._url(page=self.page + 1) if self.more else ""

    @property
    def csv_url(self) -> str:
        return with_query(self.request, **{self.page_parameter: None, "format": f"{self.prefix}csv"})

    @property
    def wants_csv(self) -> bool:
        return self.request.GET.get("format") == f"{self.prefix}csv"

    def _heading(self, column: Column) -> Heading:
        if not column.key:
            return Heading(column.label, column.numeric, "", "")
        rising, falling = (f"-{column.key}", column.key) if column.shows_age else (column.key, f"-{column.key}")
        order = {rising: "ascending", falling: "descending"}.get(self.sort, "")
        descend = order == "ascending" if order else column.numeric
        url = self._url(sort=falling if descend else rising, page=None)
        return Heading(column.label, column.numeric, url, order)

    def _url(self, **changes: object) -> str:
        url = with_query(self.request, **{self.prefix + name: value for name, value in changes.items()})
        return f"{url}#{self.id}" if self.prefix else url


def table_of(
    request: HttpRequest,
    rows: Any,
    columns: Sequence[Column],
    sort: str = "",
    *,
    size: int = PAGE_SIZE,
    prefix: str = "",
    whole: QuerySet[Any] | None = None,
) -> Table[Any]:
    """Returns one page of a queryset or a sequence. A queryset costs one query and is never counted.

    `sort` is the default. Tables that share a page each need a `prefix` for their parameters. With
    `whole`, only the page's ids come from `rows`, which an index can do alone, and the rows come from `whole`.
    """
    sortable = {column.key: column for column in columns if column.key}
    asked = request.GET.get(f"{prefix}sort", "")
    sort = asked if asked.removeprefix("-") in sortable else sort

    def in_order(some: Any) -> Any:
        return _sorted(some, sortable[sort.removeprefix("-")], descending=sort.startswith("-")) if sort else some

    rows, page = in_order(rows), _page_number(request.GET.get(f"{prefix}page", ""))
    total = None if isinstance(rows, QuerySet | AttemptListing) else len(rows)
    part = rows[(page - 1) * size : page * size + 1]
    shown = list(part if whole is None else in_order(whole.filter(pk__in=part.values("pk"))))
    return Table(request, columns, rows, shown[:size], sort, page, size, len(shown) > size, total, prefix)


def with_query(request: HttpRequest, **changes: object) -> str:
    """Returns this page's address with some parameters changed. None removes one."""
    query = request.GET.copy()
    empty = {name: None for name, value in query.items() if not value}
    for name, value in (empty | changes).items():
        if value is None:
            query.pop(name, None)
        else:
            query[name] = str(value)
    path = request.get_full_path().partition("?")[0]
    return f"{path}?{query.urlencode(safe='/:')}" if query else path


def _sorted(rows: Any, column: Column, descending: bool) -> Any:
    if callable(column.order):
        return sorted(rows, key=column.order, reverse=descending)
    fields, direction = (*column.order, "id"), F.desc if descending else F.asc
    if column.optional:
        return rows.order_by(*(direction(F(field), nulls_last=True) for field in fields))
    return rows.order_by(*(f"-{field}" if descending else field for field in fields))


def _page_number(text: str) -> int:
    try:
        return min(max(1, int(text)), _LAST_PAGE)
    except ValueError:
        return 1
