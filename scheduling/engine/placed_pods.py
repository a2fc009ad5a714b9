"""The placed pods by shape, and the tallies over them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from itertools import chain, islice

import numpy as np

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.row_layouts import Layout, RowLayouts
from scheduling.engine.tally import EVERY_SHAPE, ShapeIndex, ShapeScope, Tally
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

_MOST_TALLIES = 2048
Label = tuple[str, str]


class PlacedPodIndex:
    """Indexes the placed pods by shape and keeps their tallies current. It holds only pods whose node exists."""

    def __init__(self, row_of: Mapping[str, int], pods: Iterable[Pod]) -> None:
        self._row_of = row_of
        self._hosts: dict[Shape, list[str]] = {}
        self._shapes: dict[ShapeIndex, dict[Hashable, set[Shape]]] = {}
        self._terms: dict[Label | None, dict[AffinityTerm, int]] = {}
        self._tallies: dict[Tally, Ints] = {}
        self._layouts = RowLayouts(len(row_of))
        self._unmoved: dict[Tally, tuple[Layout, Ints]] = {}  # those not used since the node table changed
        self._scopes: dict[Tally, ShapeScope] = {}
        self._watchers: dict[ShapeIndex, dict[Hashable, set[Tally]]] = {}
        self._everyone: tuple[Rows, list[int]] | None = None  # a first attempt sums over every pod several times
        for pod in pods:
            self._hosts.setdefault(pod.shape, []).append(pod.node_name)
        for shape in self._hosts:
            self._count_terms(shape, 1)

    @property
    def shapes(self) -> Collection[Shape]:
        return self._hosts.keys()

    def hosts(self, shape: Shape) -> list[str]:
        """Returns the node name of each placed pod of that shape."""
        return self._hosts.get(shape, [])

    def add(self, pod: Pod) -> None:
        shape = pod.shape
        if shape not in self._hosts:
            self._hosts[shape] = []
            self._count_terms(shape, 1)
            for facet, index in self._shapes.items():
                for value in facet.values(shape):
                    index.setdefault(value, set()).add(shape)
        self._hosts[shape].append(pod.node_name)
        self._adjust(pod, 1)

    def remove(self, pod: Pod) -> None:
        shape = pod.shape
        self._adjust(pod, -1)
        hosts = self._hosts[shape]
        del hosts[-1 if hosts[-1] == pod.node_name else hosts.index(pod.node_name)]  # a trial undoes the last first
        if not hosts:
            del self._hosts[shape]
            self._count_terms(shape, -1)
            for facet, index in self._shapes.items():
                for value in facet.values(shape):
                    _discard(index, value, shape)

    def move_to(self, row_of: Mapping[str, int], sources: Rows) -> None:
        """Follows a new node table. Row i was row `sources[i]`, or is a new node if that is -1.

        A tally moves when it is next used, since most are not before a trial takes the change back.
        """
        if self._layouts.is_sparse:
            self._tallies |= {tally: self._layouts.moved(*unmoved) for tally, unmoved in self._unmoved.items()}
            self._layouts, self._unmoved = RowLayouts(len(self._row_of)), {}
        self._unmoved |= {tally: (self._layouts.current, column) for tally, column in self._tallies.items()}
        self._row_of, self._everyone, self._tallies = row_of, None, {}
        self._layouts.advance(sources)

    def tally(self, tally: Tally) -> Ints:
        """Returns the tally's per-node sums. The array changes with the snapshot, so copy it to keep it."""
        column = self._tallies.get(tally)
        if column is None and tally in self._unmoved:
            column = self._tallies[tally] = self._layouts.moved(*self._unmoved.pop(tally))
        elif column is None:
            if len(self._scopes) >= _MOST_TALLIES:
                self._forget_oldest_tallies()
            facet, values = scope = min(tally.scopes(), key=self._breadth)
            column = self._sum(tally, scope)
            self._tallies[tally], self._scopes[tally] = column, scope
            for value in values:
                self._watchers.setdefault(facet, {}).setdefault(value, set()).add(tally)
        return column

    def shapes_under(self, facet: ShapeIndex, values: Iterable[Hashable]) -> set[Shape]:
        index = self._index(facet)
        return set().union(*(index.get(value, ()) for value in values))

    def values_of(self, facet: ShapeIndex) -> Collection[Hashable]:
        return self._index(facet).keys()

    def counted_by(self, tally: Tally) -> list[Shape]:
        return [shape for shape in self.shapes_under(*min(tally.scopes(), key=self._breadth)) if tally.amount(shape)]

    def terms(self) -> Iterator[AffinityTerm]:
        """Yields the affinity terms of the placed pods. One may come several times."""
        return chain.from_iterable(self._terms.values())

    def terms_selecting(self, labels: Mapping[str, str]) -> Iterator[AffinityTerm]:
        """Yields the distinct affinity terms of placed pods whose label selector matches these labels."""
        for label in (None, *labels.items()):
            for term in self._terms.get(label, ()):
                if term.selector is not None and term.selector.matches(labels):
                    yield term

    def _sum(self, tally: Tally, scope: ShapeScope) -> Ints:
        if scope == EVERY_SHAPE:
            amounts = list(map(tally.amount, self._hosts))
            rows, counts = self._everyone = self._everyone or self._placements(self._hosts)
        else:
            counted = {shape: amount for shape in self.shapes_under(*scope) if (amount := tally.amount(shape))}
            amounts, (rows, counts) = list(counted.values()), self._placements(counted)
        column = np.zeros(len(self._row_of), np.int64)
        if amounts:
            np.add.at(column, rows, np.repeat(np.array(amounts, np.int64), counts))
        return column

    def _placements(self, shapes: Iterable[Shape]) -> tuple[Rows, list[int]]:
        """Returns each pod's node row, grouped by shape, and the number of pods of each shape."""
        hosts = [self._hosts[shape] for shape in shapes]
        return np.fromiter(map(self._row_of.__getitem__, chain.from_iterable(hosts)), np.intp), list(map(len, hosts))

    def _adjust(self, pod: Pod, sign: int) -> None:
        shape, row = pod.shape, self._row_of[pod.node_name]
        self._everyone = None
        affected: set[Tally] = set()
        for facet, watchers in self._watchers.items():
            for value in facet.values(shape):
                affected.update(watchers.get(value, ()))
        for tally in affected:
            if amount := tally.amount(shape):
                self.tally(tally)[row] += sign * amount

    def _index(self, facet: ShapeIndex) -> dict[Hashable, set[Shape]]:
        index = self._shapes.get(facet)
        if index is None:
            index = {}
            for shape in self._hosts:
                for value in facet.values(shape):
                    index.setdefault(value, set()).add(shape)
            self._shapes[facet] = index
        return index

    def _breadth(self, scope: ShapeScope) -> int:
        index = self._index(scope[0])
        return sum(len(index.get(value, ())) for value in scope[1])

    def _forget_oldest_tallies(self) -> None:
        for tally in list(islice(self._scopes, _MOST_TALLIES // 4)):
            del (self._tallies if tally in self._tallies else self._unmoved)[tally]
            facet, values = self._scopes.pop(tally)
            for value in values:
                _discard(self._watchers[facet], value, tally)

    def _count_terms(self, shape: Shape, step: int) -> None:
        for term in shape.affinity_terms:
            for label in _labels_needed(term):
                counts = self._terms.setdefault(label, {})
                counts[term] = counts.get(term, 0) + step
                if not counts[term]:
                    del counts[term]
                if not counts:
                    del self._terms[label]


def _labels_needed(term: AffinityTerm) -> Collection[Label | None]:
    """Returns labels of which a pod needs at least one to match the term, or (None,) if it needs none."""
    requirements = term.selector.requirements if term.selector else ()
    listed = next((requirement for requirement in requirements if requirement.operator == "In"), None)
    return {(listed.key, value) for value in listed.values} if listed else (None,)


def _discard(index: dict[Hashable, set[Shape]] | dict[Hashable, set[Tally]], value: Hashable, member: object) -> None:
    if value in index:
        index[value].difference_update((member,))
        if not index[value]:
            del index[value]
