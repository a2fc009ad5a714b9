"""The tallies behind pod affinity: who matches the incoming pod's terms, and whose terms match it."""

from collections.abc import Hashable, Iterable

from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import MatchingPods, NoPods, ShapeIndex, ShapeScope, Tally
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.shape import Shape


class ByTerm(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return shape.affinity_terms


class PodsWithTerm(Tally, frozen=True):
    """Counts how many times the placed pods carry this affinity term."""

    term: AffinityTerm

    def amount(self, shape: Shape) -> int:
        return shape.affinity_terms.count(self.term)

    def scopes(self) -> Iterable[ShapeScope]:
        return ((ByTerm(), (self.term,)),)


class MatchingAll(Tally, frozen=True):
    parts: tuple[Tally, ...]

    def amount(self, shape: Shape) -> int:
        return all(part.amount(shape) for part in self.parts)

    def scopes(self) -> Iterable[ShapeScope]:
        return (scope for part in self.parts for scope in part.scopes())


def matched_by(term: AffinityTerm, snapshot: Snapshot, release: Release) -> Tally:
    """Returns a tally of the pods that match one of the incoming pod's affinity terms."""
    if term.selector is None:
        return NoPods()
    by_labels = term.namespace_selector
    if by_labels is None:
        return MatchingPods(term.selector, term.namespaces)
    if not by_labels.requirements or (release.negative_namespace_selector_covers_all and by_labels.matches({})):
        return MatchingPods(term.selector, None)

    def selected() -> frozenset[str]:
        # An export may lack Namespace objects, yet every namespace has its name as a label.
        names = {namespace.name for namespace in snapshot.all("Namespace")}
        names = names or {shape.namespace for shape in snapshot.placed.shapes}
        return frozenset(name for name in names if by_labels.matches(snapshot.namespace_labels(name)))

    kinds = ("Namespace",) if snapshot.all("Namespace") else ("Namespace", "Pod")
    return MatchingPods(term.selector, term.namespaces | snapshot.memo(("namespaces", by_labels), kinds, selected))


def terms_matching(shape: Shape, terms: Iterable[AffinityTerm], snapshot: Snapshot) -> list[AffinityTerm]:
    """Returns the other pods' terms that match the incoming pod, sorted so that history has no effect."""
    labels = snapshot.namespace_labels(shape.namespace)
    found = [
        term
        for term in dict.fromkeys(terms)
        if term.covers(shape.namespace, labels) and term.selector is not None and term.selector.matches(shape.labels)
    ]
    return sorted(found, key=lambda term: (term.topology_key, str(term.selector))) if len(found) > 1 else found
