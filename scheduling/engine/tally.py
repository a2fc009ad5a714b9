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


class Facet(Struct, frozen=True):
    """A way to index shapes. This one files them all under one value."""

    def values(self, shape: Shape) -> Iterable[Hashable]:
        return (None,)


Scope = tuple[Facet, Collection[Hashable]]
EVERY_SHAPE: Scope = (Facet(), (None,))


class Tally(Struct, frozen=True, cache_hash=True):
    """Equal tallies share one column, so the fields must hold all that `amount` depends on."""

    def amount(self, shape: Shape) -> int:
        raise NotImplementedError

    def scopes(self) -> Iterable[Scope]:
        """Ways to find the shapes with an amount: each scope covers them all, and the smallest is used."""
        return (EVERY_SHAPE,)


class ByNamespace(Facet, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return (shape.namespace,)


class ByLabel(Facet, frozen=True):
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


class Matching(Tally, frozen=True):
    """Pods that match a selector. `namespaces` None means all of them."""

    selector: Selector
    namespaces: frozenset[str] | None
    counts_terminating: bool = True

    def amount(self, shape: Shape) -> int:
        return (
            (self.namespaces is None or shape.namespace in self.namespaces)
            and (self.counts_terminating or not shape.terminating)
            and self.selector.matches(shape.labels)
        )

    def scopes(self) -> Iterable[Scope]:
        yield from ((ByLabel(r.key), r.values) for r in self.selector.requirements if r.operator == "In")
        yield EVERY_SHAPE if self.namespaces is None else (ByNamespace(), self.namespaces)


class Nothing(Tally, frozen=True):
    """What a null selector matches."""

    def amount(self, shape: Shape) -> int:
        return 0

    def scopes(self) -> Iterable[Scope]:
        return ((Facet(), ()),)
