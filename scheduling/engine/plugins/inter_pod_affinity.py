"""InterPodAffinity: the incoming pod's rules about other pods, and their rules about it."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from scheduling.engine.arithmetic import MAX_SCORE, extremes
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.node_table import Topology
from scheduling.engine.plugin import Check, Cycle, Handle, InTreePlugin, Scores, SharedCheck
from scheduling.engine.plugins.affinity_tallies import MatchingAll, PodsWithTerm, matched_by, terms_matching
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import Tally
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

AFFINITY_REASON = "node(s) didn't match pod affinity rules"
ANTI_AFFINITY_REASON = "node(s) didn't match pod anti-affinity rules"
EXISTING_REASON = "node(s) didn't satisfy existing pods anti-affinity rules"


class UnmetTerm(Fault, frozen=True, kw_only=True):
    """A required term does not hold. The reason says whose term it is, and of which kind."""

    topology_key: str
    selector: str | None
    namespaces: list[str]
    namespace_selector: str | None

    @classmethod
    def of(cls, term: AffinityTerm, reason: str) -> "UnmetTerm":
        return cls(
            reason,
            reason == AFFINITY_REASON,
            topology_key=term.topology_key,
            selector=str(term.selector) if term.selector else None,
            namespaces=sorted(term.namespaces),
            namespace_selector=str(term.namespace_selector) if term.namespace_selector else None,
        )

    def is_about(self, term: AffinityTerm) -> bool:
        return term.weight is None and self == self.of(term, self.reason)


class AffinityRule(NamedTuple):
    """A required term, with the pods that it concerns in each node's domain."""

    term: AffinityTerm
    pods: Tally
    topology: Topology
    in_domain: Ints

    @classmethod
    def of(cls, term: AffinityTerm, pods: Tally, snapshot: Snapshot) -> "AffinityRule":
        topology = snapshot.nodes.topology(term.topology_key)
        return cls(term, pods, topology, topology.shared(snapshot.tally(pods).copy()))

    def counts(self, view: View) -> Ints:
        counts, change = view.take(self.in_domain), view.change(self.pods)
        return counts if change is None else counts + change * view.take(self.topology.present)

    def findings(self, failed: Mask, reason: str) -> list[Finding]:
        return where(failed, UnmetTerm.of(self.term, reason)) if np.count_nonzero(failed) else []


class AffinityCheck(SharedCheck):
    def __init__(
        self,
        near: Sequence[AffinityRule],
        apart: Sequence[AffinityRule],
        repelled: Sequence[AffinityRule],
        matches_itself: bool,
    ) -> None:
        self.near, self.apart, self.repelled, self._matches_itself = near, apart, repelled, matches_itself

    def find(self, view: View) -> Sequence[Finding]:
        first: Mask | bool = self._is_first_of_its_kind(view) if self._matches_itself else False
        return first_of(
            *(
                rule.findings((rule.counts(view) <= 0) & ~(view.take(rule.topology.present) & first), AFFINITY_REASON)
                for rule in self.near
            ),
            *(rule.findings(rule.counts(view) > 0, ANTI_AFFINITY_REASON) for rule in self.apart),
            *(rule.findings(rule.counts(view) > 0, EXISTING_REASON) for rule in self.repelled),
        )

    def _is_first_of_its_kind(self, view: View) -> Mask | bool:
        """Returns where no matching pod exists yet. Pods with affinity to each other must start somewhere."""
        pods = self.near[0].pods
        labelled = np.logical_or.reduce([rule.topology.present for rule in self.near])
        anywhere, change = int(view.snapshot.tally(pods)[labelled].sum()), view.change(pods)
        return anywhere == 0 if change is None else anywhere + change * view.take(labelled) == 0


class InterPodAffinity(InTreePlugin):
    points = ("preFilter", "filter", "preScore", "score")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        self._hard_weight = args.get("hardPodAffinityWeight", 1)
        self._needs_own_preferences = args.get("ignorePreferredTermsOfExistingPods", False)

    def pre_filter(self, cycle: Cycle) -> Check | None:
        if cycle.nominees:
            return self._prepare(cycle)  # the nominees differ from pod to pod, so nothing is shared
        return cycle.snapshot.shared(self, _inputs("filter", cycle.pod.shape), lambda: self._prepare(cycle))

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        sums = cycle.snapshot.shared(self, _inputs("score", cycle.pod.shape), lambda: self._weight_sums(cycle))
        if sums is None:
            return None
        raw = sums.take(rows)
        lowest, highest = extremes(raw)
        # Upstream divides first, and the order changes the truncated result.
        return Scores(raw, (MAX_SCORE * ((raw - lowest) / (highest - lowest or 1))).astype(np.int64))

    def helped_by(self, placed: Pod) -> Callable[[Pod], bool]:
        def is_awaited(waiting: Pod) -> bool:
            near = [term for term in waiting.shape.affinity_terms if term.weight is None and not term.anti]
            return bool(near) and all(t.selector is not None and t.selector.matches(placed.labels) for t in near)

        return is_awaited

    def _prepare(self, cycle: Cycle) -> Check | None:
        snapshot, shape = cycle.snapshot, cycle.pod.shape
        required = [term for term in shape.affinity_terms if term.weight is None]
        others = [term for term in snapshot.placed.terms_selecting(shape.labels) if is_required_anti(term)]
        repelled = self._repelled(cycle, others)
        if not required and not any(rule.in_domain.any() for rule in repelled):
            return None
        if nominated := [term for term in cycle.nominees.terms_selecting(shape.labels) if is_required_anti(term)]:
            repelled = self._repelled(cycle, others + nominated)
        near = [term for term in required if not term.anti]
        peers = MatchingAll(tuple(matched_by(term, snapshot, self.release) for term in near))
        return AffinityCheck(
            [AffinityRule.of(term, peers, snapshot) for term in near],
            [
                AffinityRule.of(term, matched_by(term, snapshot, self.release), snapshot)
                for term in required
                if term.anti
            ],
            repelled,
            matches_itself=bool(near and peers.amount(shape)),
        )

    def _weight_sums(self, cycle: Cycle) -> Ints | None:
        snapshot, shape = cycle.snapshot, cycle.pod.shape
        weighed = [(t, matched_by(t, snapshot, self.release)) for t in shape.affinity_terms if t.weight is not None]
        if self._needs_own_preferences and not weighed:
            return None
        others = (term for term in snapshot.placed.terms_selecting(shape.labels) if not is_required_anti(term))
        weighed += [(term, PodsWithTerm(term)) for term in terms_matching(shape, others, snapshot)]
        by_key: dict[str, Ints] = {}
        for term, pods in weighed:
            weight = self._hard_weight if term.weight is None else -term.weight if term.anti else term.weight
            if weight and np.count_nonzero(counts := snapshot.tally(pods)):
                by_key[term.topology_key] = by_key.get(term.topology_key, 0) + counts * weight
        if not by_key:
            return None
        return reduce(np.add, (snapshot.nodes.topology(key).shared(amounts) for key, amounts in by_key.items()))

    def _repelled(self, cycle: Cycle, terms: list[AffinityTerm]) -> list[AffinityRule]:
        snapshot = cycle.snapshot
        return [
            AffinityRule.of(term, PodsWithTerm(term), snapshot)
            for term in terms_matching(cycle.pod.shape, terms, snapshot)
        ]


def _inputs(point: str, shape: Shape) -> Hashable:
    return point, shape.affinity_terms, shape.namespace, *shape.labels.items()


def is_required_anti(term: AffinityTerm) -> bool:
    return term.anti and term.weight is None
