"""The two large tables of an attempt. They page over row numbers, and only the rows shown become words."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from django.http import HttpRequest, HttpResponseBase
from msgspec import structs

from scheduling.diagnosis.funnel import like_nodes, ranked_rows
from scheduling.diagnosis.node_entries import FailureEntry, NodeEntry, Score, node_entry
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.release import release_for
from scheduling.models import StoredAttempt
from scheduling.services import attempts
from scheduling.views.downloads import csv_response
from scheduling.views.tables import Column, table_of, with_query

_PAGE = 20
_BARS = 7


class Cell(NamedTuple):
    evaluated: bool
    failures: list[FailureEntry]


class VerdictRow(NamedTuple):
    entry: NodeEntry
    place: str
    others: int  # like nodes that this one stands for
    others_url: str
    cells: list[Cell]


class VerdictTable:
    """Node by filter. A filter that passes every node gets no column."""

    def __init__(
        self,
        request: HttpRequest,
        record: StoredAttempt,
        attempt: Attempt,
        named: Collection[str],
        pools: Sequence[str],
        zones: Sequence[str],
    ) -> None:
        """Each of the `named` nodes keeps a row of its own."""
        self._request, self._record, self._attempt, self._named = request, record, attempt, named
        self._matrix, self._pools, self._zones = attempt.matrix, pools, zones
        filters = self._matrix.filters
        self.plugins = [column.plugin for column in filters if column.findings or column.asked is not None]
        self.idle = [column.plugin for column in filters if column.skipped and column.plugin not in self.plugins]
        self.passing = [column.plugin for column in filters if column.plugin not in self.plugins + self.idle]
        self.ranked: list[int] = ranked_rows(self._matrix).tolist()
        self.foldable = len(self.ranked) > _PAGE
        self.grouped = self.foldable and request.GET.get("rows") != "each"
        self.evaluated = bool(filters) or bool(self._matrix.feasible.any())
        self.choices = [("fits", "Fits"), ("rejected", "Rejected"), *((name, f"Fails {name}") for name in self.plugins)]

        rank = {row: position for position, row in enumerate(self.ranked)}
        columns = [
            Column("Node", "name", lambda rows: rows[0]),
            Column("Verdict", "rank", lambda rows: min(rank[row] for row in rows)),
            *map(Column, self.plugins),
        ]
        self.table = table_of(request, self._selected(), columns, "rank", size=_PAGE, prefix="node-")

    @cached_property
    def rows(self) -> list[VerdictRow]:
        entries = attempts.node_entries(self._record, self._attempt, [rows[0] for rows in self.table.rows])
        return [self._verdict(rows, entry) for rows, entry in zip(self.table.rows, entries, strict=True)]

    def as_csv(self, name: str) -> HttpResponseBase:
        header = ("node", "pool", "zone", "feasible", "total", "plugin", "reason", "detail")
        return csv_response(f"{name}-verdicts", header, self._lines())

    @cached_property
    def _alike(self) -> list[list[int]]:
        return [group.rows for group in like_nodes(self._matrix, self._pools, self._named)]

    def _selected(self) -> list[list[int]]:
        """Returns the rows of the table, each the nodes that it stands for."""
        asked, names = self._request.GET, self._matrix.names
        keep = np.ones(len(names), np.bool_)
        if verdict := asked.get("verdict"):
            failed = {column.plugin: column.failed for column in self._matrix.filters if column.findings}
            masks = {**failed, "fits": self._matrix.feasible, "rejected": ~self._matrix.feasible}
            mask = masks.get(verdict)
            keep &= False if mask is None else mask
        if text := asked.get("q", "").strip().lower():
            places = zip(names, self._pools, self._zones, strict=True)
            keep &= np.array([text in " ".join(place).lower() for place in places], np.bool_)
        kept = keep.tolist()
        if like := asked.get("like"):
            row = names.index(like) if like in names else -1
            return [[other] for rows in self._alike if row in rows for other in rows if kept[other]]
        if not self.grouped:
            return [[row] for row in self.ranked if kept[row]]
        return [some for rows in self._alike if (some := [row for row in rows if kept[row]])]

    def _verdict(self, rows: list[int], entry: NodeEntry) -> VerdictRow:
        zones = sorted({self._zones[row] for row in rows})
        place = (self._pools[rows[0]], zones[0] if len(zones) == 1 else f"{len(zones)} zones")
        cells = [
            Cell(plugin not in entry.not_evaluated, [f for f in entry.failures if f.plugin == plugin])
            for plugin in self.plugins
        ]
        others_url = with_query(self._request, like=entry.name, **{"node-page": None})
        return VerdictRow(entry, " · ".join(filter(None, place)), len(rows) - 1, others_url, cells)

    def _lines(self) -> Iterator[Sequence[object]]:
        """Yields the CSV's lines from the matrix alone. Reading every node's pods would mean building a snapshot."""
        unknown = NodeWithPods(None, (), release_for(self._record.setup.release))
        for row in (row for rows in self.table.ordered for row in rows):
            entry = node_entry(self._matrix, row, self._attempt.pod, unknown)
            node = (entry.name, self._pools[row], self._zones[row], entry.feasible, entry.total)
            told: list[tuple[str, str, object]] = [
                (failure.plugin, failure.reason, failure.detail) for failure in entry.failures
            ]
            told += [(plugin, "not evaluated", "") for plugin in entry.not_evaluated]
            yield from ((*node, *failure) for failure in told or [("", "", "")])


class ScoreRow(NamedTuple):
    name: str
    rank: int  # nodes that tie share one
    total: int
    scores: list[Score]


class ScoreTable:
    """Node by score plugin. The table's rows are positions in `Matrix.scored`."""

    def __init__(self, request: HttpRequest, matrix: Matrix, chosen: str) -> None:
        self._matrix = matrix
        self._chosen = matrix.score_position(matrix.names.index(chosen)) if chosen in matrix.names else None
        self.plugins = matrix.scores
        self._varied = [at for at, c in enumerate(matrix.scores) if len(c.normalized) and np.ptp(c.normalized)]
        self.varied = [matrix.scores[at].plugin for at in self._varied]
        self.constant = [column.plugin for column in matrix.scores if column.plugin not in self.varied]
        not_chosen = np.arange(len(matrix.scored)) != self._chosen  # it comes first among those that it ties with
        self._order: list[int] = np.lexsort((not_chosen, -matrix.totals)).tolist() if matrix.scores else []
        self._ascending = np.sort(matrix.totals)
        text = request.GET.get("scored", "").strip().lower()
        positions = [at for at in self._order if not text or text in self._name(at).lower()]
        columns = [
            Column("Node", "name", int),
            Column("Total", "total", matrix.totals.item, numeric=True),
            *(Column(c.plugin, c.plugin, c.normalized.item, numeric=True) for c in matrix.scores),
        ]
        self.table = table_of(request, positions, columns, "-total", size=10, prefix="score-")

    @property
    def rows(self) -> list[ScoreRow]:
        return [self._scored(at) for at in self.table.rows]

    def bars(self) -> list[tuple[ScoreRow, list[tuple[str, int]]]]:
        """Returns the best few nodes and the chosen one, each with the plugins that tell nodes apart."""
        shown = self._order[:_BARS]
        if shown and self._chosen is not None and self._chosen not in shown:
            shown[-1] = self._chosen
        nodes = [self._scored(at) for at in shown]
        return [(node, [(self.plugins[at].plugin, node.scores[at].weighted) for at in self._varied]) for node in nodes]

    @property
    def longest_bar(self) -> int:
        """The best total, without what every node gets alike."""
        shared = sum(c.normalized.item(0) * c.weight for c in self.plugins if c.plugin in self.constant)
        return int(self._ascending[-1] - shared)

    def as_csv(self, name: str) -> HttpResponseBase:
        lines = (
            (node.name, node.rank, node.total, column.plugin, *structs.astuple(score))
            for node in map(self._scored, self.table.ordered)
            for column, score in zip(self.plugins, node.scores, strict=True)
        )
        return csv_response(f"{name}-scores", ("node", "rank", "total", "plugin", *Score.__struct_fields__), lines)

    def _name(self, at: int) -> str:
        return self._matrix.names[self._matrix.scored.item(at)]

    def _scored(self, at: int) -> ScoreRow:
        total = self._matrix.totals.item(at)
        better = len(self._ascending) - int(np.searchsorted(self._ascending, total, side="right"))
        scores = [Score(c.raw.item(at), n := c.normalized.item(at), c.weight, n * c.weight) for c in self.plugins]
        return ScoreRow(self._name(at), better + 1, total, scores)
