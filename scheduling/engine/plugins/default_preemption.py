"""DefaultPreemption: who would have to leave each node, and which node kube-scheduler picks."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import compress

import numpy as np

from scheduling.engine import message
from scheduling.engine.arrays import Array, Mask
from scheduling.engine.attempt import NoPreemption, Preemption
from scheduling.engine.errors import SchedulingError
from scheduling.engine.extender import Victims, skipped_call_note, with_verb
from scheduling.engine.lazy_names import NamesByIndex
from scheduling.engine.plugin import Cycle, Handle, InTreePlugin, PostFilterResult
from scheduling.engine.preemption_index import PreemptionIndex
from scheduling.engine.seeded_random import draw, pick
from scheduling.engine.tally import Tally
from scheduling.engine.victims import NO_VICTIMS, Candidates, count_by_node, find_victims
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape

NOT_HELPFUL = "Preemption is not helpful for scheduling"


class LowerPriorityPods(Tally, frozen=True):
    """Counts the pods of a lower priority. If there are none, the preemption index need not be built."""

    priority: int

    def amount(self, shape: Shape) -> int:
        return shape.priority < self.priority


class DefaultPreemption(InTreePlugin):
    points = ("preEnqueue", "postFilter")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        self._seed = handle.seed
        # As with node sampling, every node counts unless the configuration asks for less.
        self._samples = "minCandidateNodesPercentage" in args or "minCandidateNodesAbsolute" in args
        self._percentage = args.get("minCandidateNodesPercentage", 10)
        self._absolute = args.get("minCandidateNodesAbsolute", 100)

    def post_filter(self, cycle: Cycle, resolvable: Mask) -> PostFilterResult:
        if cycle.pod.shape.spec.get("preemptionPolicy") == "Never":
            return _ineligible("preemptionPolicy=Never", NoPreemption("policy"))
        if _awaits_victims(cycle, resolvable):
            return _ineligible("a terminating pod on the nominated node", NoPreemption("victims-leaving"))
        size, helpful = cycle.snapshot.nodes.size, int(np.count_nonzero(resolvable))
        rows = np.flatnonzero(resolvable & (cycle.snapshot.tally(LowerPriorityPods(cycle.pod.shape.priority)) > 0))
        reasons = Counter({NOT_HELPFUL: size - helpful, NO_VICTIMS: helpful - len(rows)})
        if len(rows):
            candidates, still_failing = find_victims(cycle, rows)
            if len(candidates.rows):
                return self._nominate(cycle, candidates, helpful)
            reasons += still_failing
        text = message.no_fit(size, message.histogram(reasons))
        why = NoPreemption("no-candidate", reasons[NOT_HELPFUL], reasons[NO_VICTIMS])
        return PostFilterResult(f"preemption: {text}", no_preemption=why, clears_nomination=True)

    def _nominate(self, cycle: Cycle, candidates: Candidates, helpful: int) -> PostFilterResult:
        preemption_index, names = cycle.snapshot.preemption_index(), cycle.snapshot.nodes.names
        try:
            candidates = _after_extenders(cycle, preemption_index, candidates)
        except SchedulingError as error:
            return PostFilterResult(f"preemption: {error}", final=True)
        if not len(candidates.rows):
            return PostFilterResult("preemption: no candidate node for preemption")
        chosen, rule = self._choose(preemption_index, candidates, self._considered(candidates, helpful))
        counts = count_by_node(candidates.victims)
        positions = np.repeat(np.arange(len(counts)), counts)
        slots = np.flatnonzero(candidates.victims.T) - positions * len(candidates.victims)
        preemption = Preemption(
            node=names[candidates.rows[chosen]],
            rule=rule,
            candidate_nodes=NamesByIndex(names, candidates.rows),
            victim_counts=counts,
            budget_violations=candidates.violations,
            all_victims=NamesByIndex(
                preemption_index.keys,
                preemption_index.key_numbers.take(slots * len(names) + candidates.rows.take(positions)),
            ),
        )
        reason = ""
        if self.release.reports_preemption_success:
            found = f"found a potential placement for pod on node {preemption.node}"
            reason = f"preemption: {found}, preempting {len(preemption.victims)} victims"
        return PostFilterResult(reason, final=True, preemption=preemption)

    def _considered(self, candidates: Candidates, helpful: int) -> Array:
        """Returns the candidates that a scan from a random offset reaches before it has enough of them."""
        positions = np.arange(len(candidates.rows))
        if not self._samples:
            return positions
        positions = np.roll(positions, -(draw(self._seed, "preemption offset") % len(positions)))
        harmless = np.flatnonzero(candidates.violations[positions] == 0)
        wanted = max(helpful * self._percentage // 100, self._absolute, 1)
        return np.sort(positions[: max(wanted, harmless[0] + 1)] if len(harmless) else positions)

    def _choose(self, preemption_index: PreemptionIndex, candidates: Candidates, left: Array) -> tuple[int, str]:
        if len(left) == 1:
            return int(left[0]), "the only candidate"
        for rule, cost_of in self._rules(preemption_index, candidates):
            costs = cost_of(left)
            left = left[costs == costs.min()]
            if len(left) == 1:
                return int(left[0]), rule
        return pick(self._seed, "preemption", left), "a tie, broken by the seed"

    def _rules(
        self, preemption_index: PreemptionIndex, candidates: Candidates
    ) -> Iterator[tuple[str, Callable[[Array], Array]]]:
        """Yields the rules for picking a node, in order, each with its cost function. The lowest cost wins."""
        rows, victims, violating = candidates.rows, candidates.victims, candidates.violating

        def first_slots(at: Array) -> Array:
            top: Array = victims.take(at, 1).argmax(axis=0)
            if self.release.victims_ranked_again:
                return top
            return np.where(violating[:, at].any(axis=0), violating[:, at].argmax(axis=0), top)

        def priority_sums(at: Array) -> Array:
            sums: Array = ((preemption_index.priorities.take(rows.take(at), 1) + 2**31) * victims.take(at, 1)).sum(
                axis=0
            )
            return sums

        def negated_starts(at: Array) -> Array:
            starts: Array = preemption_index.start_times[victims.take(at, 1).argmax(axis=0), rows[at]]
            return -starts

        yield "the fewest disruption budget violations", candidates.violations.take
        yield "the lowest priority of the top victim", lambda at: preemption_index.priorities[first_slots(at), rows[at]]
        yield "the lowest sum of victim priorities", priority_sums
        yield "the fewest victims", lambda at: count_by_node(victims.take(at, 1))
        yield "the latest start of the top victim", negated_starts


def is_marked_as_victim(pod: Pod) -> bool:
    target = pod.condition("DisruptionTarget")
    return target.get("status") == "True" and target.get("reason") == "PreemptionByScheduler"


def is_being_preempted(pod: Pod) -> bool:
    return pod.shape.terminating and is_marked_as_victim(pod)


def _ineligible(reason: str, why: NoPreemption) -> PostFilterResult:
    return PostFilterResult(f"preemption: not eligible due to {reason}.", no_preemption=why)


def _awaits_victims(cycle: Cycle, resolvable: Mask) -> bool:
    pod, row = cycle.pod, cycle.snapshot.nodes.row_of.get(cycle.pod.nominated_node)
    residents = cycle.snapshot.pods_on(pod.nominated_node) if row is not None and resolvable[row] else ()
    return any(other.shape.priority < pod.shape.priority and is_being_preempted(other) for other in residents)


def _after_extenders(cycle: Cycle, preemption_index: PreemptionIndex, candidates: Candidates) -> Candidates:
    extenders, table = with_verb(cycle.extenders, "preempt"), cycle.snapshot.nodes
    if not extenders:
        return candidates
    offered: Mapping[str, Victims] = {
        table.names[row]: Victims(list(compress(preemption_index.pods[row], victims)), int(violations))
        for row, victims, violations in zip(candidates.rows, candidates.victims.T, candidates.violations, strict=True)
    }
    for extender in extenders:
        try:
            offered = extender.preempt(cycle.pod, offered, cycle.snapshot) if offered else offered
        except SchedulingError as error:
            cycle.not_evaluated.append(skipped_call_note(extender, "preempt", error))
    names = sorted(offered)
    rows = np.array([table.row_of[name] for name in names], np.intp)
    victims = np.zeros((len(preemption_index.priorities), len(rows)), np.bool_)
    for position, name in enumerate(names):
        residents = preemption_index.pods[rows[position]]
        victims[: len(residents), position] = [pod in offered[name].pods for pod in residents]
    violations = np.array([offered[name].budget_violations for name in names], np.int64)
    return Candidates(rows, victims, np.zeros_like(victims), violations)
