"""Tallies: per-node sums over the placed pods, such as requested CPU or pods that match a selector.

Nearly all that a filter knows about other pods is a tally. The snapshot keeps each one current as pods come and
go, and preemption can try taking pods off every node at once by subtracting their amounts.
"""

from collections.abc import Collection, Hashable, Iterable

from msgspec import Struct

from scheduling.engine.demand import demand_of
from scheduling.engine.release import Accounting
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape


class ShapeIndex(Struct, frozen=True):
    """A way to index shapes by some of their values. This base class puts every shape under one value."""

    def values(self, shape: Shape) -> Iterable[Hashable]:
        return (None,)


ShapeScope = tuple[ShapeIndex, Collection[Hashable]]
EVERY_SHAPE: ShapeScope = (ShapeIndex(), (None,))


class Tally(Struct, frozen=True, cache_hash=True):
    """A per-node sum over placed pods. Equal tallies share a column, so the fields must determine `amount`."""

    def amount(self, shape: Shape) -> int:
        raise NotImplementedError

    def scopes(self) -> Iterable[ShapeScope]:
        """Returns index look-ups that each find every shape with a non-zero amount. The smallest is used."""
        return (EVERY_SHAPE,)


class ByNamespace(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return (shape.namespace,)


class ByLabel(ShapeIndex, frozen=True):
    key: str

    def values(self, shape: Shape) -> Iterable[Hashable]:
        return (shape.labels[self.key],) if self.key in shape.labels else ()


class PodCount(Tally, frozen=True):
    def amount(self, shape: Shape) -> int:
        return 1


class Requested(Tally, frozen=True):
    resource: str
    accounting: Accounting
    non_zero: bool = False

    def amount(self, shape: Shape) -> int:
        demand = demand_of(shape, self.accounting)
        return (demand.scored_placed if self.non_zero else demand.requests).get(self.resource, 0)


class MatchingPods(Tally, frozen=True):
    """Counts the pods that match a selector. A `namespaces` of None means all namespaces."""

    selector: Selector
    namespaces: frozenset[str] | None
    counts_terminating: bool = True

    def amount(self, shape: Shape) -> int:
        return (
            (self.namespaces is None or shape.namespace in self.namespaces)
            and (self.counts_terminating or not shape.terminating)
            and self.selector.matches(shape.labels)
        )

    def scopes(self) -> Iterable[ShapeScope]:
        yield from ((ByLabel(r.key), r.values) for r in self.selector.requirements if r.operator == "In")
        yield EVERY_SHAPE if self.namespaces is None else (ByNamespace(), self.namespaces)


class NoPods(Tally, frozen=True):
    """Counts no pods, which is what a null selector matches."""

    def amount(self, shape: Shape) -> int:
        return 0

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ShapeIndex(), ()),)
