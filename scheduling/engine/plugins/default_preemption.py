"""DefaultPreemption: who would have to leave each node, and which node kube-scheduler picks."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from scheduling.engine import message
from scheduling.engine.arrays import Array, Mask
from scheduling.engine.attempt import Preemption
from scheduling.engine.chance import draw
from scheduling.engine.errors import SchedulingError
from scheduling.engine.extender import Victims, excuse, with_verb
from scheduling.engine.plugin import Cycle, Handle, InTreePlugin, PostFilterResult
from scheduling.engine.roster import Roster
from scheduling.engine.victims import Candidates, find_victims
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod

NOT_HELPFUL = "Preemption is not helpful for scheduling"
NO_VICTIMS = "No preemption victims found for incoming pod"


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
        if bar := _ineligibility(cycle, resolvable):
            return PostFilterResult(f"preemption: not eligible due to {bar}.")
        size, helpful = cycle.snapshot.nodes.size, int(np.count_nonzero(resolvable))
        rows = np.flatnonzero(resolvable)
        if helpful:
            rows = rows[cycle.snapshot.roster().lowest_priorities[rows] < cycle.pod.shape.priority]
        reasons = Counter({NOT_HELPFUL: size - helpful, NO_VICTIMS: helpful - len(rows)})
        if len(rows):
            candidates, still_failing = find_victims(cycle, rows)
            if len(candidates.rows):
                return self._nominate(cycle, candidates, helpful)
            reasons += still_failing
        text = message.no_fit(size, message.histogram(reasons))
        return PostFilterResult(f"preemption: {text}", clears_nomination=True)

    def _nominate(self, cycle: Cycle, candidates: Candidates, helpful: int) -> PostFilterResult:
        roster, names = cycle.snapshot.roster(), cycle.snapshot.nodes.names
        try:
            candidates = _after_extenders(cycle, roster, candidates)
        except SchedulingError as error:
            return PostFilterResult(f"preemption: {error}", final=True)
        if not len(candidates.rows):
            return PostFilterResult("preemption: no candidate node for preemption")
        chosen, rule = self._choose(roster, candidates, self._considered(candidates, helpful))
        positions, slots = candidates.victims.nonzero()
        preemption = Preemption(
            node=names[candidates.rows[chosen]],
            rule=rule,
            candidate_nodes=[names[row] for row in candidates.rows.tolist()],
            victim_counts=candidates.victims.sum(axis=1).tolist(),
            budget_violations=candidates.violations.tolist(),
            all_victims=[pod.key for pod in roster.pods[candidates.rows[positions], slots].tolist()],
        )
        reason = ""
        if self.release.reports_preemption_success:
            found = f"found a potential placement for pod on node {preemption.node}"
            reason = f"preemption: {found}, preempting {len(preemption.victims)} victims"
        return PostFilterResult(reason, final=True, preemption=preemption)

    def _considered(self, candidates: Candidates, helpful: int) -> Array:
        """The positions that a scan from a random offset reaches before it has enough candidates."""
        positions = np.arange(len(candidates.rows))
        if not self._samples:
            return positions
        positions = np.roll(positions, -(draw(self._seed, "preemption offset") % len(positions)))
        harmless = np.flatnonzero(candidates.violations[positions] == 0)
        wanted = max(helpful * self._percentage // 100, self._absolute, 1)
        return np.sort(positions[: max(wanted, harmless[0] + 1)] if len(harmless) else positions)

    def _choose(self, roster: Roster, candidates: Candidates, left: Array) -> tuple[int, str]:
        if len(left) == 1:
            return int(left[0]), "the only candidate"
        for rule, costs in self._costs(roster, candidates):
            left = left[costs[left] == costs[left].min()]
            if len(left) == 1:
                return int(left[0]), rule
        return int(left[draw(self._seed, "preemption") % len(left)]), "a tie, broken by the seed"

    def _costs(self, roster: Roster, candidates: Candidates) -> Iterator[tuple[str, Array]]:
        rows, victims, violating = candidates.rows, candidates.victims, candidates.violating
        yield "the fewest disruption budget violations", candidates.violations
        top = first = victims.argmax(axis=1)
        if not self.release.victims_ranked_again:
            first = np.where(violating.any(axis=1), violating.argmax(axis=1), top)
        yield "the lowest priority of the top victim", roster.priorities[rows, first]
        shifted = roster.priorities[rows, : victims.shape[1]] + 2**31
        yield "the lowest sum of victim priorities", (shifted * victims).sum(axis=1)
        yield "the fewest victims", victims.sum(axis=1)
        yield "the latest start of the top victim", -roster.start_times[rows, top]


def is_being_preempted(pod: Pod) -> bool:
    target = pod.condition("DisruptionTarget")
    return pod.shape.terminating and target.get("status") == "True" and target.get("reason") == "PreemptionByScheduler"


def _ineligibility(cycle: Cycle, resolvable: Mask) -> str | None:
    pod = cycle.pod
    if pod.shape.spec.get("preemptionPolicy") == "Never":
        return "preemptionPolicy=Never"
    row = cycle.snapshot.nodes.row_of.get(pod.nominated_node)
    if row is not None and resolvable[row]:
        residents = cycle.snapshot.pods_on(pod.nominated_node)
        if any(other.shape.priority < pod.shape.priority and is_being_preempted(other) for other in residents):
            return "a terminating pod on the nominated node"
    return None


def _after_extenders(cycle: Cycle, roster: Roster, candidates: Candidates) -> Candidates:
    extenders, table = with_verb(cycle.extenders, "preempt"), cycle.snapshot.nodes
    if not extenders:
        return candidates
    offered: Mapping[str, Victims] = {
        table.names[row]: Victims(roster.pods[row, : len(victims)][victims].tolist(), int(violations))
        for row, victims, violations in zip(candidates.rows, candidates.victims, candidates.violations, strict=True)
    }
    for extender in extenders:
        try:
            offered = extender.preempt(cycle.pod, offered, cycle.snapshot) if offered else offered
        except SchedulingError as error:
            cycle.not_evaluated.append(excuse(extender, "preempt", error))
    names = sorted(offered)
    rows = np.array([table.row_of[name] for name in names], np.intp)
    victims = np.zeros((len(rows), roster.pods.shape[1]), np.bool_)
    for position, name in enumerate(names):
        victims[position] = [pod in offered[name].pods for pod in roster.pods[rows[position]]]
    violations = np.array([offered[name].budget_violations for name in names], np.int64)
    return Candidates(rows, victims, np.zeros_like(victims), violations)
