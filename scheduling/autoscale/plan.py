"""One plan for the whole backlog, whose promises hold under the scheduler itself.

The estimator packs tightly and by filters alone. The scheduler takes pods in queue order and spreads them by score,
so small pods can take the node that was meant for a large one. Each draft is therefore simulated with all its nodes
present. It is topped up while that leaves pods out, and a pod that is still left out is not promised.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice

from scheduling.autoscale.expanders.base import Expander
from scheduling.autoscale.expanders.chain import build_chain, default_expander
from scheduling.autoscale.groups import NodeGroup, discover
from scheduling.autoscale.groups_file import StatedGroup
from scheduling.autoscale.limits import Limits, Room
from scheduling.autoscale.naming import node_names, node_stem
from scheduling.autoscale.rounds import Rounds, Step
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.whatif.daemons import home_of, is_daemon
from scheduling.whatif.scenario import WhatIf

EXPENDABLE_BELOW = -10
MOST_DRAFTS = 16
_OUTPACKED = "it fits a new node, but the scheduler gives that room to other pods first"


@dataclass(frozen=True, slots=True)
class Settings:
    expanders: Sequence[str] = ()  # by default the release's own
    groups: Sequence[StatedGroup] = ()
    limits: Limits = field(default_factory=Limits)
    custom_expanders: Mapping[str, Expander] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PlannedStep:
    step: Step
    nodes: Sequence[str]  # their names; more than were estimated if the step was topped up
    pods: Sequence[str]


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Sequence[PlannedStep]
    not_helped: Mapping[str, Mapping[str, str]]  # by pod, then by group
    fit_already: Sequence[str]  # need no new node, if need be by preempting
    groups: Sequence[NodeGroup]
    expanders: Sequence[str]
    notes: Sequence[str]

    def objects(self) -> list[KubeObject]:
        """The new nodes, with the pods and objects that they start with."""
        return [made for each in self.steps for name in each.nodes for made in each.step.template.copy(name)]


@dataclass(frozen=True, slots=True)
class _Result:
    """Of one simulation with a draft's nodes present."""

    nodes: dict[Step, list[str]]
    placed: dict[str, str]  # pod: node
    unplaced: dict[str, str]  # pod: why no node can help, or empty if one might

    @property
    def rank(self) -> tuple[int, int]:
        return len(self.placed), -sum(map(len, self.nodes.values()))


def plan_scale_up(
    scheduler: Scheduler,
    snapshot: Snapshot,
    settings: Settings | None = None,
    manifests: Sequence[KubeObject] = (),
    report: Callable[[str], object] = lambda stage: None,
) -> Plan:
    """For the pending pods and those of the manifests. The snapshot is left as it was. `report` is called often."""
    planner = Planner(scheduler, snapshot, settings or Settings(), manifests, report)
    while planner.try_draft():
        pass
    return planner.conclude()


class Planner:
    """Works a draft at a time, so that a worker can attend to other runs in between."""

    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        settings: Settings,
        manifests: Sequence[KubeObject],
        report: Callable[[str], object],
    ) -> None:
        self._scheduler, self._snapshot, self._manifests, self._report = scheduler, snapshot, manifests, report
        self._limits = settings.limits
        self._expanders = settings.expanders or [default_expander(scheduler.release)]
        with snapshot.trial():
            what_if = WhatIf(scheduler, snapshot, manifests)
            discovery = discover(snapshot, settings.groups)
            self._present, self._groups, self._notes = (
                snapshot.nodes.nodes,
                discovery.groups,
                what_if.notes + discovery.notes,
            )
            chain = build_chain(self._expanders, snapshot, self._groups, settings.custom_expanders)
            self._rounds = Rounds(scheduler, snapshot, self._groups, chain, lambda: report("Estimating"))
        self._gaps: dict[str, None] = {}
        self._draft: dict[Step, int] = {}
        self._results: list[_Result] = []
        self._boost = 1

    def try_draft(self) -> bool:
        """Simulates the draft, which is empty at first, and adds nodes for what is left. False once it is final."""
        results = self._results
        with self._simulated(self._draft) as result:
            results.append(result)
            if len(results) > MOST_DRAFTS:
                return False
            room = self._room(self._draft)
            wanting = [self._snapshot.pending[key] for key, hopeless in result.unplaced.items() if not hopeless]
            more = self._rounds.run(wanting, room)
        # One more node for each pod left out can take as many drafts as there are small pods, so the pace doubles.
        slow = len(results) > 2 and len(results[-2].unplaced) - len(result.unplaced) < sum(len(s.pods) for s in more)
        self._boost = self._boost * 2 if slow else 1
        self._draft = _topped_up(self._draft, more, self._boost, room)
        return bool(more)

    @contextmanager
    def _simulated(self, draft: Mapping[Step, int]) -> Iterator[_Result]:
        """While it is open, the snapshot is as the simulation left it."""
        snapshot, taken = self._snapshot, {node.name for node in self._present}
        names = {
            node_stem(step.group): (name for name in node_names(snapshot, step.group) if name not in taken)
            for step in draft
        }
        nodes = {step: list(islice(names[node_stem(step.group)], count)) for step, count in draft.items()}
        added = {name for each in nodes.values() for name in each}
        objects = [made for step, each in nodes.items() for name in each for made in step.template.copy(name)]
        with snapshot.trial():
            last: dict[str, tuple[Pod, str | None, str]] = {}
            for attempt in WhatIf(self._scheduler, snapshot, [*self._manifests, *objects]):
                self._report("Checking the plan" if draft else "Scheduling")
                self._gaps |= dict.fromkeys(attempt.not_evaluated)
                if not (is_daemon(attempt.pod) and home_of(attempt.pod) in added):
                    last[attempt.pod.key] = (
                        attempt.pod,
                        attempt.node,
                        _hopeless(attempt.pod, attempt.outcome, attempt.message),
                    )
            placed = {key: node for key, (_, node, _) in last.items() if node and key in snapshot.pods}
            yield _Result(nodes, placed, {key: why for key, (_, _, why) in last.items() if key in snapshot.pending})

    def _room(self, draft: Mapping[Step, int]) -> Room:
        room = Room(self._limits, self._present)
        for step, count in draft.items():
            room.add(step.group, step.template.node, count)
        return room

    def _trimmed(self, result: _Result) -> _Result:
        """Without the nodes that stayed empty, as long as the same pods are placed."""
        for _ in range(3):
            used = set(result.placed.values())
            draft = {step: count for step, names in result.nodes.items() if (count := len(used.intersection(names)))}
            if sum(draft.values()) == sum(map(len, result.nodes.values())):
                break
            with self._simulated(draft) as leaner:
                if not leaner.placed.keys() >= result.placed.keys():
                    break
            result = leaner
        return result

    def conclude(self) -> Plan:
        baseline, result = self._results[0], self._trimmed(max(self._results, key=lambda result: result.rank))
        step_on = {name: step for step, names in result.nodes.items() for name in names}
        promised = {key: step for step in reversed(result.nodes) for key in step.pods}
        pods: dict[Step, list[str]] = {step: [] for step in result.nodes}
        for key, node in sorted(result.placed.items()):
            if pods and (key in promised or key not in baseline.placed):
                pods[promised.get(key) or step_on.get(node) or next(iter(pods))].append(key)
        not_helped = self._reasons(result)
        gaps = [f"Not evaluated: {gap}" for gap in list(self._gaps)[:20]]
        return Plan(
            steps=[PlannedStep(step, names, pods[step]) for step, names in result.nodes.items()],
            not_helped=not_helped,
            fit_already=sorted((baseline.placed.keys() & result.placed.keys()) - promised.keys()),
            groups=self._groups,
            expanders=self._expanders,
            notes=[*self._notes, *self._rounds.notes, *gaps],
        )

    def _reasons(self, result: _Result) -> dict[str, dict[str, str]]:
        reasons: dict[str, dict[str, str]] = {key: {} for key in sorted(result.unplaced)}
        if not reasons:
            return reasons
        draft = {step: len(names) for step, names in result.nodes.items()}
        room = self._room(draft)
        with self._simulated(draft):
            pods = [self._snapshot.pending[key] for key in reasons if key in self._snapshot.pending]
            for group in self._groups:
                self._report("Finding out why some pods are not helped")
                by_zone = [(each.node, self._rounds.objections(each, group, pods)) for each in group.templates]
                for pod in pods:
                    fitting = [node for node, objections in by_zone if not objections[pod.shape]]
                    obstacle = room.obstacle(group, next(iter(fitting or [node for node, _ in by_zone]), None))
                    if fitting or not by_zone:
                        dropped_by = self._rounds.dropped_by.get(group.name)
                        why = obstacle or (f"the {dropped_by} expander dropped it" if dropped_by else _OUTPACKED)
                    else:
                        why = _joined(obstacle, {node.zone: objections[pod.shape] for node, objections in by_zone})
                    reasons[pod.key][group.name] = result.unplaced[pod.key] or why
        return reasons


def _topped_up(draft: Mapping[Step, int], more: Sequence[Step], boost: int, room: Room) -> dict[Step, int]:
    """The first draft keeps the autoscaler's steps. Later nodes join a step of their own kind if there is one."""
    counts, by_template = Counter(draft), {step.template: step for step in draft}
    for step in more:
        extra = min(step.estimated * (boost - 1), room.by_all(step.group, step.template.node))
        room.add(step.group, step.template.node, extra)
        counts[by_template.get(step.template, step)] += step.estimated + extra
    return dict(counts)


def _hopeless(pod: Pod, outcome: str, message: str | None) -> str:
    if outcome == "ignored":
        return (
            "the pod is being deleted" if pod.shape.terminating else f"no profile is named {pod.shape.scheduler_name}"
        )
    if outcome in ("gated", "error"):
        return message or outcome
    if pod.shape.priority < EXPENDABLE_BELOW:
        return f"its priority is below {EXPENDABLE_BELOW}, so it is expendable and never triggers a scale-up"
    return ""


def _joined(obstacle: str, by_zone: Mapping[str, str]) -> str:
    alike = len(set(by_zone.values())) == 1
    objections = (
        next(iter(by_zone.values())) if alike else "; ".join(f"in {zone}: {why}" for zone, why in by_zone.items())
    )
    return f"{obstacle}; and on a new node: {objections}" if obstacle else objections
