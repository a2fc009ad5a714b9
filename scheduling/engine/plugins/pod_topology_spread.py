"""PodTopologySpread: keeping the counts of matching pods even across domains."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from scheduling.engine.arithmetic import MAX_SCORE, extremes, percent, round_half_away
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.node_table import NodeTable, Topology
from scheduling.engine.plugin import Check, Cycle, Handle, InTreePlugin, Scores, SharedCheck
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import MatchingPods, NoPods, Tally
from scheduling.engine.verdict import Fault, Finding, first_of, where
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import HOSTNAME, ZONE
from scheduling.kube.placement import SpreadConstraint
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape

_CONTROLLERS = ("ReplicationController", "ReplicaSet", "StatefulSet")


def with_label_keys(constraint: SpreadConstraint, shape: Shape) -> SpreadConstraint:
    if not constraint.match_label_keys or constraint.selector is None:
        return constraint
    own = {key: shape.labels[key] for key in constraint.match_label_keys if key in shape.labels}
    return structs.replace(constraint, selector=constraint.selector & Selector.of_labels(own))


def default_selector(shape: Shape, snapshot: Snapshot) -> Selector:
    def build() -> Selector:
        labels: dict[str, str] = {}
        for service in snapshot.all("Service", shape.namespace):
            wanted = service.spec.get("selector", {})
            if wanted.items() <= shape.labels.items():
                labels |= wanted
        owner = shape.owner
        controller = snapshot.get(owner.kind, owner.name, shape.namespace) if owner else None
        if controller is None or controller.kind not in _CONTROLLERS:
            return Selector.of_labels(labels)
        if controller.kind == "ReplicationController":
            return Selector.of_labels(labels | controller.spec.get("selector", {}))
        return Selector.of_labels(labels) & (Selector.parse(controller.spec.get("selector")) or Selector())

    key = ("default selector", shape.namespace, shape.owner, *shape.labels.items())
    return snapshot.memo(key, ("Service", *_CONTROLLERS), build)


REASON = "node(s) didn't match pod topology spread constraints"
_UNLABELLED = f"{REASON} (missing required label)"
_SYSTEM_DEFAULTS = tuple(
    SpreadConstraint.parse({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"})
    for key, skew in ((HOSTNAME, 3), (ZONE, 5))
)
_NO_DOMAIN = 2**31 - 1


class MissingTopologyLabel(Fault, frozen=True, kw_only=True):
    topology_key: str


class TooMuchSkew(Fault, frozen=True, kw_only=True):
    """The operands are the domain's `count`, and the `minimum` over all domains."""

    topology_key: str
    max_skew: int
    selector: str
    counts_itself: bool
    domains: int
    min_domains: int
    emptiest_domain: str | None


class EligibleNodes(NamedTuple):
    """The nodes whose pods count towards a constraint, and the codes of their domains."""

    nodes: Mask
    domains: Rows


class Skew:
    """The per-domain pod counts of one DoNotSchedule constraint."""

    def __init__(self, constraint: SpreadConstraint, keys: tuple[str, ...], shape: Shape, snapshot: Snapshot) -> None:
        self.constraint = constraint
        self.topology = snapshot.nodes.topology(constraint.topology_key)
        self.contributors = _contributors(snapshot.nodes, constraint, keys, shape)
        self.counts = self.topology.per_domain(snapshot.tally(counted_pods(constraint, shape)), self.contributors.nodes)
        selector = constraint.selector
        self._own = int(selector is not None and selector.matches(shape.labels))
        # Supposed changes count terminating pods and empty selectors too, as upstream's do.
        self._changing = NoPods() if selector is None else MatchingPods(selector, frozenset([shape.namespace]))
        self._too_few_domains = len(self.contributors.domains) < constraint.min_domains
        self.minimum = 0 if self._too_few_domains else int(self.counts[self.contributors.domains].min())

    def findings(self, view: View) -> list[Finding]:
        constraint, codes = self.constraint, view.take(self.topology.codes)
        counts = self.counts.take(codes)
        minimum: Ints | int = self.minimum
        if (change := view.change(self._changing)) is not None:
            contributes = view.take(self.contributors.nodes)
            counts = counts + change * contributes
            if not self._too_few_domains:
                minimum = np.where(contributes, np.minimum(counts, self._minimum_of_others(codes)), minimum)
        too_many = counts > minimum + (constraint.max_skew - self._own)
        unlabelled: list[Finding] = []
        if not self.topology.everywhere:
            unlabelled = where(codes == 0, MissingTopologyLabel(_UNLABELLED, topology_key=constraint.topology_key))
            too_many &= codes != 0
        if not np.count_nonzero(too_many):
            return unlabelled
        minimums = np.full(len(counts), minimum)
        return unlabelled + where(too_many, self._fault(), count=counts, minimum=minimums)

    def _minimum_of_others(self, codes: Rows) -> Ints:
        domains = self.contributors.domains
        lowest = domains[self.counts[domains] == self.minimum]
        if len(lowest) > 1:
            return np.full(len(codes), self.minimum)
        runner_up = self.counts[domains[domains != lowest[0]]].min(initial=_NO_DOMAIN)
        return np.where(codes == lowest[0], runner_up, self.minimum)

    def _fault(self) -> Fault:
        constraint, domains = self.constraint, self.contributors.domains
        emptiest = domains[self.counts[domains] == self.minimum][:1]
        return TooMuchSkew(
            REASON,
            False,
            topology_key=constraint.topology_key,
            max_skew=constraint.max_skew,
            selector=str(constraint.selector),
            counts_itself=bool(self._own),
            domains=len(domains),
            min_domains=constraint.min_domains,
            emptiest_domain=self.topology.values[emptiest[0]] if len(emptiest) else None,
        )


class SpreadCheck(SharedCheck):
    def __init__(self, skews: Sequence[Skew]) -> None:
        self.skews = skews

    def find(self, view: View) -> Sequence[Finding]:
        return first_of(*(skew.findings(view) for skew in self.skews))


class PodTopologySpread(InTreePlugin):
    points = ("preFilter", "filter", "preScore", "score")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        self._system_defaults = args.get("defaultingType", "System") == "System"
        listed = tuple(map(SpreadConstraint.parse, args.get("defaultConstraints", ())))
        self._defaults = _SYSTEM_DEFAULTS if self._system_defaults else listed

    def pre_filter(self, cycle: Cycle) -> Check | None:
        if not (constraints := self._constraints(cycle, hard=True)):
            return None
        snapshot, shape = cycle.snapshot, cycle.pod.shape
        keys = tuple(constraint.topology_key for constraint in constraints)
        tolerations = shape.tolerations if any(constraint.honors_taints for constraint in constraints) else None
        inputs = (*constraints, shape.namespace, shape.node_rules, tolerations, *shape.labels.items())
        return snapshot.shared(self, inputs, lambda: SpreadCheck([Skew(c, keys, shape, snapshot) for c in constraints]))

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        constraints = self._constraints(cycle, hard=False)
        if not constraints:
            return None
        table, needs_every_key = cycle.snapshot.nodes, cycle.pod.shape.spread_constraints or not self._system_defaults
        keys = tuple(constraint.topology_key for constraint in constraints) if needs_every_key else ()
        if all(table.topology(key).everywhere for key in keys):
            return _normalized(_crowding(cycle, constraints, keys, rows))
        labelled = _with_keys(table, keys).take(rows)
        scores = Scores(np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64))
        if labelled.any():
            scores.raw[labelled], scores.normalized[labelled] = _normalized(
                _crowding(cycle, constraints, keys, rows[labelled])
            )
        return scores

    def helped_by(self, placed: Pod) -> Callable[[Pod], bool]:
        def counts_it(waiting: Pod) -> bool:
            own = waiting.shape.spread_constraints
            return waiting.namespace == placed.namespace and (
                not own or any(c.hard and c.selector is not None and c.selector.matches(placed.labels) for c in own)
            )

        return counts_it

    def _constraints(self, cycle: Cycle, hard: bool) -> list[SpreadConstraint]:
        shape = cycle.pod.shape
        if shape.spread_constraints:
            return [with_label_keys(c, shape) for c in shape.spread_constraints if c.hard == hard]
        defaults = [constraint for constraint in self._defaults if constraint.hard == hard]
        if not defaults or not (selector := default_selector(shape, cycle.snapshot)).requirements:
            return []
        return [structs.replace(constraint, selector=selector) for constraint in defaults]


def counted_pods(constraint: SpreadConstraint, shape: Shape) -> Tally:
    selector = constraint.selector
    if selector is None or not selector.requirements:
        return NoPods()
    return MatchingPods(selector, frozenset([shape.namespace]), counts_terminating=False)


def _with_keys(table: NodeTable, keys: tuple[str, ...]) -> Mask:
    labelled = np.ones(table.size, np.bool_)
    for key in keys:
        labelled &= table.topology(key).present
    return labelled


def _contributors(table: NodeTable, constraint: SpreadConstraint, keys: tuple[str, ...], shape: Shape) -> EligibleNodes:
    rules = shape.node_rules if constraint.honors_node_affinity else None
    tolerations = shape.tolerations if constraint.honors_taints else None

    def build() -> EligibleNodes:
        nodes = _with_keys(table, keys)
        if rules:
            nodes &= table.matching(rules)
        if tolerations is not None:
            nodes &= table.tolerated_by(tolerations)
        topology = table.topology(constraint.topology_key)
        codes = topology.codes[nodes]
        if topology.one_node_each and constraint.topology_key in keys:
            return EligibleNodes(nodes, codes)
        # In the order of their first nodes, since the codes depend on the table's history.
        firsts = np.full(len(topology.values), len(codes))
        np.minimum.at(firsts, codes, np.arange(len(codes)))
        return EligibleNodes(nodes, codes.take(np.sort(firsts[firsts < len(codes)])))

    return table.memo(("contributors", constraint.topology_key, keys, rules, tolerations), build)


def _crowding(cycle: Cycle, constraints: Sequence[SpreadConstraint], keys: tuple[str, ...], rows: Rows) -> Ints:
    snapshot, shape = cycle.snapshot, cycle.pod.shape
    total = np.zeros(len(rows))
    for constraint in constraints:
        topology: Topology = snapshot.nodes.topology(constraint.topology_key)
        on_node, slack = snapshot.tally(counted_pods(constraint, shape)), constraint.max_skew - 1
        if constraint.topology_key == HOSTNAME:
            summand = on_node.take(rows).astype(np.float64)
            summand *= 0.0 if cycle.scores_empty_nodes else math.log(len(rows) + 2)
            summand += slack
        else:
            counts = topology.per_domain(on_node, _contributors(snapshot.nodes, constraint, keys, shape).nodes)
            codes = topology.codes.take(rows)
            summand = (counts * math.log(np.count_nonzero(np.bincount(codes)) + 2) + slack).take(codes)
        total += summand if topology.everywhere else summand * topology.present.take(rows)
    return round_half_away(total)


def _normalized(raw: Ints) -> Scores:
    lowest, highest = extremes(raw)
    return Scores(raw, percent(highest + lowest - raw, highest, highest) if highest else np.full_like(raw, MAX_SCORE))
