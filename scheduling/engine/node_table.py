"""The nodes as columns, in name order. A table never changes, so whatever is derived from it can be cached on it."""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np

from scheduling.engine.arrays import Array, Ints, Mask, Rows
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

    def map(self, function: Callable[[T], Any], dtype: type = np.int64) -> Array:
        """Applies a function to each node's value, calling it once for each distinct value."""
        return np.fromiter(map(function, self.values), dtype, len(self.values))[self.codes]

    @cached_property
    def code_of(self) -> dict[T, int]:
        return {value: code for code, value in enumerate(self.values)}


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
        self.row_of = dict(zip(self.names, range(len(self.names)), strict=True))
        self.size = len(self.nodes)
        self.memo = Memo().get
        self._columns: dict[Hashable, Categories[Any]] = {}
        self._inherited: tuple[dict[Hashable, Categories[Any]], Rows, list[int]] | None = None

    def get(self, name: str) -> Node | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def changed(self, put: Collection[Node], removed: Collection[str]) -> tuple["NodeTable", Rows]:
        """Returns a new table with these changes, and each new row's row in this table (-1 for a new node)."""
        nodes = dict(zip(self.names, self.nodes, strict=True)) | {node.name: node for node in put}
        for name in removed:
            nodes.pop(name, None)
        table = NodeTable(nodes.values())
        if table.names == self.names:
            table.names, table.row_of = self.names, self.row_of  # lets stored attempts share one list of names
        sources = table.rows_in(self)
        table._inherited = (self._columns, sources, [table.row_of[node.name] for node in put if node.name in nodes])
        return table, sources

    def rows_in(self, other: "NodeTable") -> Rows:
        if self.names is other.names:
            return np.arange(self.size)
        return np.array([other.row_of.get(name, -1) for name in self.names], np.intp)

    def column(self, key: Hashable, read: Callable[[Node], T], first: T) -> Categories[T]:
        """Reads one value from every node, interned with `first` as code 0. Unchanged nodes are not read again."""
        column = self._columns.get(key)
        if column is None:
            code_of: dict[T, int] = {first: 0}
            codes, unread = np.zeros(self.size, np.intp), list(range(self.size))
            if self._inherited and (old := self._inherited[0].get(key)) and 0 < len(old.values) <= 2 * old.codes.size:
                code_of, codes, unread = dict(old.code_of), old.codes[self._inherited[1]], self._inherited[2]
            codes[unread] = [code_of.setdefault(read(self.nodes[row]), len(code_of)) for row in unread]
            column = self._columns[key] = Categories(codes, tuple(code_of))
        return column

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
        def build() -> Mask:
            labels = self.label(requirement.key)
            if requirement.operator not in ("In", "NotIn"):
                return labels.map(requirement.accepts, np.bool_)
            listed = np.zeros(len(labels.values), np.bool_)
            listed[[labels.code_of[value] for value in requirement.values if value in labels.code_of]] = True
            return (listed if requirement.operator == "In" else ~listed)[labels.codes]

        return self.memo(requirement, build)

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
