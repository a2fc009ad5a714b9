"""The nodes as columns, in name order. A table never changes, so whatever is derived from it can be cached on it."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np

from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.lazy_names import RowsByName
from scheduling.engine.memo import Memo
from scheduling.kube.node import Node
from scheduling.kube.placement import NodeRules
from scheduling.kube.selectors import NODE_NAME_FIELD, NodeTerm, Requirement, Selector
from scheduling.kube.taints import Taint, Toleration, untolerated

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Categories(Generic[T]):
    """Interned values: node i has `values[codes[i]]`. Some values may belong to no node any more."""

    codes: Rows
    values: tuple[T, ...]
    code_of: Mapping[T, int]

    @staticmethod
    def of(values: Iterable[T], first: Iterable[T] = ()) -> "Categories[T]":
        """Interns the values. Those in `first` get the lowest codes, whether or not they occur."""
        code_of = {value: code for code, value in enumerate(first)}
        codes = np.array([code_of.setdefault(value, len(code_of)) for value in values], np.intp)
        return Categories(codes, tuple(code_of), code_of)

    def map(self, function: Callable[[T], Any], dtype: type = np.int64) -> Array:
        """Applies a function to each node's value, calling it once for each distinct value."""
        return np.fromiter(map(function, self.values), dtype, len(self.values))[self.codes]


def meeting(labels: Categories[str | None], requirement: Requirement) -> Mask:
    """Returns where the values of the requirement's label meet it."""
    if requirement.operator not in ("In", "NotIn"):
        return labels.map(requirement.accepts, np.bool_)
    listed = np.zeros(len(labels.values), np.bool_)
    listed[[labels.code_of[value] for value in requirement.values if value in labels.code_of]] = True
    return (listed if requirement.operator == "In" else ~listed)[labels.codes]


class _Columns:
    """The interned values of a table's nodes. Those of the nodes that did not change come from an earlier table."""

    def __init__(self, nodes: Sequence[Node], earlier: "tuple[_Columns, Rows, list[int]] | None" = None) -> None:
        """`earlier` also has each row's row there, and the rows that are new or changed."""
        self._nodes, self._earlier = nodes, earlier
        self._known: dict[Hashable, Categories[Any]] = {}
        if earlier and earlier[0]._earlier:
            earlier[0]._earlier[0]._earlier = None  # or every table would keep all that came before it

    def get(self, key: Hashable, read: Callable[[Node], T], first: T) -> Categories[T]:
        column = self._known.get(key)
        if column is None:
            column = self._inherited(key, read, first) or Categories.of(map(read, self._nodes), [first])
            self._known[key] = column
        return column

    def _inherited(self, key: Hashable, read: Callable[[Node], T], first: T) -> Categories[T] | None:
        if self._earlier is None:
            return None
        earlier, sources, unread = self._earlier
        old = earlier.get(key, read, first)
        if len(old.values) > 2 * old.codes.size:  # most of them belong to no node any more
            return None
        values, codes = [read(self._nodes[row]) for row in unread], old.codes[sources]
        code_of, added = old.code_of, tuple(dict.fromkeys(value for value in values if value not in old.code_of))
        if added:
            code_of = {**code_of, **{value: code for code, value in enumerate(added, len(code_of))}}
        codes[unread] = [code_of[value] for value in values]
        return Categories(codes, old.values + added, code_of)


class Topology:
    """The domains of one node label. Code 0 stands for nodes without the label."""

    def __init__(self, labels: Categories[str | None]) -> None:
        self.codes, self.values = labels.codes, labels.values
        self.present: Mask = self.codes != 0
        self.everywhere = bool(self.present.all())
        self.one_node_each = bool(np.bincount(self.codes, minlength=2)[1:].max() <= 1)

    def per_domain(self, amounts: Ints, among: Mask | None = None) -> Ints:
        sums, counted = np.zeros(len(self.values), np.int64), amounts != 0
        holders = (counted if among is None else counted & among).nonzero()[0]
        np.add.at(sums, self.codes[holders], amounts[holders])
        sums[0] = 0
        return sums

    def shared(self, amounts: Ints) -> Ints:
        """Returns each node's domain total, or 0 if it lacks the label. The result may be `amounts` itself."""
        if self.one_node_each:
            return amounts if self.everywhere else amounts * self.present
        return self.per_domain(amounts).take(self.codes)


class NodeTable:
    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = tuple(sorted(nodes, key=attrgetter("name")))
        self.names = tuple(node.name for node in self.nodes)
        self.row_of: Mapping[str, int] = dict(zip(self.names, range(len(self.names)), strict=True))
        self.size = len(self.nodes)
        self.memo = Memo().get
        self._columns = _Columns(self.nodes)

    def get(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def changed(self, put: Collection[Node], removed: Collection[str]) -> tuple["NodeTable", Rows]:
        """Returns a new table with these changes, and each new row's row in this table (-1 for a new node)."""
        kept = {node.name: node for node in put}
        for name in removed:
            kept.pop(name, None)
        nodes, sources, table = list(self.nodes), np.arange(self.size), NodeTable()
        for name in filter(self.row_of.__contains__, kept):
            nodes[self.row_of[name]] = kept[name]
        gone = sorted({self.row_of[name] for name in removed if name in self.row_of}, reverse=True)
        added = sorted(name for name in kept if name not in self.row_of)
        if gone or added:
            names = list(self.names)
            for row in gone:
                del nodes[row], names[row]
            rows = [bisect_left(names, name) for name in added]
            for row, name in zip(reversed(rows), reversed(added), strict=True):
                nodes.insert(row, kept[name])
                names.insert(row, name)
            sources = np.insert(np.delete(sources, gone) if gone else sources, rows, -1)
            table.names = tuple(names)
            table.row_of = RowsByName(table.names)
        else:
            table.names, table.row_of = self.names, self.row_of  # lets stored attempts share one list of names
        table.nodes, table.size = tuple(nodes), len(nodes)
        table._columns = _Columns(table.nodes, (self._columns, sources, [table.row_of[name] for name in kept]))
        return table, sources

    def rows_in(self, other: "NodeTable") -> Rows:
        if self.names is other.names:
            return np.arange(self.size)
        return np.array([other.row_of.get(name, -1) for name in self.names], np.intp)

    def column(self, key: Hashable, read: Callable[[Node], T], first: T) -> Categories[T]:
        """Reads one value from every node, interned with `first` as code 0. Unchanged nodes are not read again."""
        return self._columns.get(key, read, first)

    def label(self, key: str) -> Categories[str | None]:
        return self.column(("label", key), lambda node: node.labels.get(key), None)

    def topology(self, key: str) -> Topology:
        return self.memo(("topology", key), lambda: Topology(self.label(key)))

    def taints(self) -> Categories[tuple[Taint, ...]]:
        return self.column("taints", attrgetter("taints"), ())

    def allocatable(self, resource: str) -> Ints:
        key = ("allocatable", resource)
        return self.memo(key, lambda: self.column(key, lambda node: node.allocatable.get(resource, 0), 0).map(int))

    def largest(self, resource: str) -> int:
        return self.memo(("largest", resource), lambda: int(self.allocatable(resource).max(initial=0)))

    def offered_everywhere(self, resource: str) -> bool:
        return self.memo(("offered", resource), lambda: bool((self.allocatable(resource) > 0).all()))

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def meeting(self, requirement: Requirement) -> Mask:
        return self.memo(requirement, lambda: meeting(self.label(requirement.key), requirement))

    def labelled(self, key: str, value: str) -> Rows:
        """Returns the rows of the nodes with this label, at a cost that does not depend on the other nodes."""

        def build() -> tuple[Rows, list[int]]:
            ends = np.cumsum(np.bincount(labels.codes, minlength=len(labels.values)))
            return np.argsort(labels.codes, kind="stable"), [0, *ends.tolist()]

        labels = self.label(key)
        rows, starts = self.memo(("labelled", key), build)
        code = labels.code_of.get(value)
        return rows[:0] if code is None else rows[starts[code] : starts[code + 1]]

    def matching_selector(self, selector: Selector) -> Mask:
        mask = np.ones(self.size, np.bool_)
        for requirement in selector.requirements:
            mask &= self.meeting(requirement)
        return mask

    def matching_term(self, term: NodeTerm) -> Mask:
        if not term.usable:
            return np.zeros(self.size, np.bool_)
        mask = self.matching_selector(Selector(term.expressions))
        for field in term.fields:
            if field.key == NODE_NAME_FIELD:
                mask &= self.named(field.values) == (field.operator == "In")
            else:
                mask &= field.accepts("")
        return mask

    def matching_terms(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        """Returns the nodes that match any of the terms, or all nodes if `terms` is None."""
        mask = np.full(self.size, terms is None)
        for term in terms or ():
            mask |= self.matching_term(term)
        return mask

    def matching(self, rules: NodeRules) -> Mask:
        return self.memo(rules, lambda: self.matching_selector(rules.selector) & self.matching_terms(rules.terms))

    def tolerated_by(self, tolerations: tuple[Toleration, ...]) -> Mask:
        def passes(taints: tuple[Taint, ...]) -> bool:
            return not any(taint.blocks for taint in untolerated(taints, tolerations))

        return self.memo(("tolerated", tolerations), lambda: self.taints().map(passes, np.bool_))
