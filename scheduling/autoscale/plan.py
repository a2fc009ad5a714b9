"""One plan for the whole backlog, whose promises hold under the scheduler itself.

The estimator packs tightly and by filters alone. The scheduler takes pods in queue order and spreads them by score,
so small pods can take the node that was meant for a large one. Each draft is therefore simulated with all its nodes
present. It is topped up while that leaves pods out, and a pod that is still left out is not promised.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from scheduling.autoscale.expanders.base import Expander
from scheduling.autoscale.expanders.chain import build_chain, default_expander
from scheduling.autoscale.groups import NodeGroup, after_losses, discover
from scheduling.autoscale.groups_file import GroupConfig
from scheduling.autoscale.limits import Headroom, Limits
from scheduling.autoscale.naming import node_names, node_stem
from scheduling.autoscale.node_pools import PoolPlanning, Unhelped
from scheduling.autoscale.scale_up_loop import ScaleUpLoop, ScaleUpStep
from scheduling.controllers.daemons import node_or_pin
from scheduling.controllers.drains import Blocker
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.diagnosis.autoscalers.node_groups import EXPENDABLE_BELOW
from scheduling.diagnosis.topics.gangs import finding
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import effects_of
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objections import Objection
from scheduling.kube.objects import KubeObject, Update
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import is_daemon
from scheduling.steps import Progress, Steps, drive
from scheduling.text.words import counted, not_evaluated_notes
from scheduling.whatif.changes import Change
from scheduling.whatif.comparison import LostPod, Victim, victims_of
from scheduling.whatif.refused import BlockedWorkload, RefusedPods, blocked_workloads
from scheduling.whatif.scenario import WhatIf

MOST_DRAFTS = 16
_SHAPING_GROUPS = ("add-nodes", "label", "taint")  # a group outlives the other changes to its nodes
_OUTPACKED = "it fits a new node, but the scheduler gives that room to other pods first"


@dataclass(frozen=True, slots=True)
class Settings:
    expanders: Sequence[str] = ()  # by default the release's own
    groups: Sequence[GroupConfig] = ()
    limits: Limits = field(default_factory=Limits)
    custom_expanders: Mapping[str, Expander] = field(default_factory=dict)
    changes: Sequence[Change] = ()  # made before the plan, as in a what-if


@dataclass(frozen=True, slots=True)
class PlannedStep:
    step: ScaleUpStep
    nodes: Sequence[str]  # their names; more than were estimated if the step was topped up
    pods: Sequence[str]


@dataclass(frozen=True, slots=True)
class ScaleUpPlan:
    steps: Sequence[PlannedStep]
    not_helped: Mapping[str, Mapping[str, str]]  # by pod, then by group
    fit_already: Sequence[str]  # placed without a new node, possibly by preempting
    groups: Sequence[NodeGroup]
    expanders: Sequence[str]
    notes: Sequence[str]
    objections: Sequence[Objection] = ()
    refused: Sequence[RefusedPods] = ()
    blocked: Sequence[BlockedWorkload] = ()
    at_limit: Sequence[str] = ()  # those of `not_helped` that a new node would help, if its group could grow
    preempted: Sequence[Victim] = ()
    lost: Sequence[LostPod] = ()
    blockers: Sequence[Blocker] = ()
    changes: Sequence[Change] = ()
    undecided: Sequence[str] = ()  # those of `not_helped` that a NodePool allows, on a type that is not known

    def objects(self) -> list[KubeObject]:
        """Returns the new nodes, with the pods and objects that they start with."""
        return [made for each in self.steps for name in each.nodes for made in each.step.template.copy(name)]


@dataclass(frozen=True, slots=True)
class _Result:
    """The result of one simulation with a draft's nodes present."""

    nodes: dict[ScaleUpStep, list[str]]
    placed: dict[str, str]  # pod: node
    unplaced: dict[str, str]  # pod: why no node can help, or empty if one might
    refused: list[RefusedPods]
    preempted: list[Victim]
    lost: list[LostPod]  # through the changes, and not as victims of the backlog
    blockers: list[Blocker]
    updates: list[Update]  # all that it did to the snapshot, in order

    @property
    def rank(self) -> tuple[int, int, int]:
        victims = {victim.pod for victim in self.preempted}
        return len(self.placed.keys() - victims), -len(self.unplaced), -sum(map(len, self.nodes.values()))


def plan_scale_up(
    scheduler: Scheduler, snapshot: Snapshot, settings: Settings | None = None, manifests: Sequence[KubeObject] = ()
) -> ScaleUpPlan:
    """Plans for the pending pods and those of the manifests. The snapshot is left as it was."""
    return drive(Planner(scheduler, snapshot, settings or Settings(), manifests).steps())


class Planner:
    """Drafts a plan, simulates it and tops it up, until it holds."""

    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, settings: Settings, manifests: Sequence[KubeObject]
    ) -> None:
        self._scheduler, self._snapshot, self._manifests = scheduler, snapshot, manifests
        self._limits, self._changes = settings.limits, settings.changes
        self._expanders = settings.expanders or [default_expander(scheduler.release)]
        blocked = blocked_workloads(snapshot, scheduler.release)
        lost_zones = {change.target for change in self._changes if change.action == "lose-zone"}
        self._pools = PoolPlanning(scheduler, snapshot, manifests, self._changes)
        with snapshot.trial():
            WhatIf(scheduler, snapshot, manifests, [each for each in self._changes if each.action in _SHAPING_GROUPS])
            discovery, before = discover(snapshot, settings.groups), snapshot.nodes.nodes
            groups = list(map(self._pools.with_templates, discovery.groups))
        with snapshot.trial():
            what_if = WhatIf(scheduler, snapshot, manifests, self._changes)
            self._blocked, self._present = what_if.untouched(blocked), snapshot.nodes.nodes
            self._taken = {node.name for node in (*before, *self._present)}
            self._groups = [after_losses(group, snapshot.nodes, lost_zones) for group in groups]
            self._notes, self._objections = what_if.notes + discovery.notes, what_if.objections
            chain = build_chain(self._expanders, snapshot, self._groups, settings.custom_expanders)
            self._rounds = ScaleUpLoop(scheduler, snapshot, self._groups, chain)
        self._gaps: dict[str, None] = {}
        self._results: list[_Result] = []
        self._undecided: set[str] = set()

    def steps(self) -> Steps[ScaleUpPlan]:
        """Works out the plan. The snapshot is in use until the steps end or are closed."""
        yield from self._try_drafts()
        best = yield from self._trimmed(max(self._results, key=lambda result: result.rank))
        not_helped, at_limit = yield from self._reasons(best)
        return self._plan(best, not_helped, at_limit)

    def _try_drafts(self) -> Steps[None]:
        """Simulates the draft, which is empty at first, and adds nodes for what is left, until that adds none."""
        results, draft, boost = self._results, dict[ScaleUpStep, int](), 1
        while True:
            with self._snapshot.trial():
                result = yield from self._simulate(draft)
                results.append(result)
                if len(results) > MOST_DRAFTS:
                    return
                room = self._room(draft)
                wanting = [self._snapshot.pending[key] for key, hopeless in result.unplaced.items() if not hopeless]
                more = yield from self._rounds.run(wanting, room)
            if not more:
                return
            # A node for each pod left out can take as many drafts as there are small pods, so the pace doubles.
            still_wanting = sum(len(step.pods) for step in more)
            slow = len(results) > 2 and len(results[-2].unplaced) - len(result.unplaced) < still_wanting
            boost = boost * 2 if slow else 1
            draft = _topped_up(draft, more, boost, room)

    def _simulate(self, draft: Mapping[ScaleUpStep, int]) -> Steps[_Result]:
        """Schedules the pods with the draft's nodes added. It changes the snapshot, so call it inside a trial."""
        snapshot, taken = self._snapshot, self._taken
        names = {
            node_stem(step.group): (name for name in node_names(snapshot, step.group) if name not in taken)
            for step in draft
        }
        nodes = {step: list(islice(names[node_stem(step.group)], count)) for step, count in draft.items()}
        added = {name for each in nodes.values() for name in each}
        fresh = added | {made.name for made in self._pools.coming if made.kind == "Node"}
        objects = [made for step, each in nodes.items() for name in each for made in step.template.copy(name)]
        stage = f"Checking a plan of {counted(len(added), 'node')}" if draft else "Scheduling"
        last: dict[str, tuple[str | None, str]] = {}
        updates: list[Update] = []

        def note(put: Sequence[KubeObject], remove: Sequence[KubeObject]) -> None:
            updates.append(Update(list(put), list(remove)))

        new_nodes = [*self._pools.coming, *objects]
        what_if = WhatIf(self._scheduler, snapshot, self._manifests, self._changes, note, new_nodes=new_nodes)
        victims: list[Victim] = []
        for attempt in what_if:
            yield Progress((len(self._results) + 1) / (MOST_DRAFTS + 3), stage)
            self._gaps |= dict.fromkeys(attempt.not_evaluated)
            victims += victims_of(attempt)
            updates.append(effects_of(attempt, snapshot))
            if not (is_daemon(attempt.pod) and node_or_pin(attempt.pod) in fresh):
                last[attempt.pod.key] = attempt.node, _why_no_node_helps(attempt)
        placed = {key: node for key, (node, _) in last.items() if node and key in snapshot.pods}
        unplaced = {key: why for key, (_, why) in last.items() if key in snapshot.pending}
        lost = [LostPod(pod.key, pod.node_name) for pod in what_if.lost_through_changes]
        return _Result(nodes, placed, unplaced, what_if.refused(), victims, lost, what_if.blockers(), updates)

    def _room(self, draft: Mapping[ScaleUpStep, int]) -> Headroom:
        room = Headroom(self._limits, self._present)
        for step, count in draft.items():
            room.add(step.group, step.template.node, count)
        return room

    def _trimmed(self, result: _Result) -> Steps[_Result]:
        """Returns the result without the nodes that stayed empty, as long as the same pods are still placed."""
        for _ in range(3):
            used = set(result.placed.values())
            draft = {step: count for step, names in result.nodes.items() if (count := len(used.intersection(names)))}
            if sum(draft.values()) == sum(map(len, result.nodes.values())):
                break
            with self._snapshot.trial():
                leaner = yield from self._simulate(draft)
            if not leaner.placed.keys() >= result.placed.keys():
                break
            result = leaner
        return result

    def _plan(
        self, result: _Result, not_helped: Mapping[str, Mapping[str, str]], at_limit: Sequence[str]
    ) -> ScaleUpPlan:
        baseline = self._results[0]
        step_on = {name: step for step, names in result.nodes.items() for name in names}
        promised = {key: step for step in reversed(result.nodes) for key in step.pods}
        pods: dict[ScaleUpStep, list[str]] = {step: [] for step in result.nodes}
        preemptors = {victim.by for victim in baseline.preempted}
        for key, node in sorted(result.placed.items()):
            if pods and (key in promised or key not in baseline.placed or (key in preemptors and node in step_on)):
                pods[promised.get(key) or step_on.get(node) or next(iter(pods))].append(key)
        return ScaleUpPlan(
            steps=[PlannedStep(step, names, pods[step]) for step, names in result.nodes.items()],
            not_helped=not_helped,
            fit_already=sorted(
                (baseline.placed.keys() & result.placed.keys())
                - {victim.pod for victim in result.preempted}.union(*pods.values())
            ),
            groups=self._groups,
            expanders=self._expanders,
            notes=[
                *self._notes,
                *self._pools.notes(result.nodes),
                *self._rounds.notes,
                *not_evaluated_notes(self._gaps),
            ],
            objections=self._objections,
            refused=result.refused,
            blocked=self._blocked,
            at_limit=at_limit,
            preempted=result.preempted,
            lost=result.lost,
            blockers=result.blockers,
            changes=self._changes,
            undecided=sorted(self._undecided - set(at_limit)),
        )

    def _reasons(self, result: _Result) -> Steps[tuple[dict[str, dict[str, str]], list[str]]]:
        """Returns why each group helps no pod that is left, and the pods that only a group's limit keeps out."""
        at_limit: set[str] = set()
        reasons: dict[str, dict[str, str]] = {key: {} for key in sorted(result.unplaced)}
        if not reasons:
            return reasons, []
        draft = {step: len(names) for step, names in result.nodes.items()}
        room, objections_of = self._room(draft), self._rounds.fresh_nodes.objections
        with self._snapshot.trial():
            for update in result.updates:
                self._snapshot.update(update.put, update.remove)
            pods = [self._snapshot.pending[key] for key in reasons if key in self._snapshot.pending]
            for group in self._groups:
                yield Progress(stage="Finding out why some pods are not helped")
                by_template = {each: objections_of(each, group, pods) for each in group.templates}
                limited = defaultdict(list)
                for pod in pods:
                    against = {each: objections[pod.shape] for each, objections in by_template.items()}
                    why = self._reason(group, pod, against, room)
                    reasons[pod.key][group.name] = result.unplaced[pod.key] or why.text
                    if why.is_limited and not result.unplaced[pod.key]:
                        at_limit.add(pod.key)
                        limited[next((each for each in reversed(against) if not against[each]), None)].append(pod)
                    elif why.is_open and not result.unplaced[pod.key]:
                        self._undecided.add(pod.key)
                for template, some in limited.items():
                    raising = self._pools.limits_for(group, template, some, room) if group.pool and template else ""
                    for pod in some:
                        reasons[pod.key][group.name] += raising
        return reasons, sorted(at_limit)

    def _reason(self, group: NodeGroup, pod: Pod, against: Mapping[NodeTemplate, str], room: Headroom) -> Unhelped:
        fitting = [each.node for each, objection in against.items() if not objection]
        if group.pool and not fitting:
            return self._pools.reason(group.pool, pod, ["", *against.values()][-1])
        obstacle = room.obstacle(group, next(iter(fitting or [each.node for each in against]), None))
        if against and not fitting:
            return Unhelped(_joined(obstacle, {each.node.zone: objection for each, objection in against.items()}))
        dropped_by = self._rounds.dropped_by.get(group.name)
        if not (obstacle or dropped_by) and (short := self._rounds.short_gangs.get(pod.key)):
            return Unhelped(short, is_limited=bool(group.room) or group.max_size is not None)
        why = obstacle or (f"the {dropped_by} expander dropped it" if dropped_by else _OUTPACKED)
        return Unhelped(why, is_limited=bool(fitting and obstacle))


def _topped_up(
    draft: Mapping[ScaleUpStep, int], more: Sequence[ScaleUpStep], boost: int, room: Headroom
) -> dict[ScaleUpStep, int]:
    """Returns the draft plus more nodes. They join the draft's step for the same template, if there is one."""
    counts, by_template = Counter(draft), {step.template: step for step in draft}
    for step in more:
        extra = min(step.estimated * (boost - 1), room.by_all(step.group, step.template.node))
        room.add(step.group, step.template.node, extra)
        counts[by_template.get(step.template, step)] += step.estimated + extra
    return dict(counts)


def _why_no_node_helps(attempt: Attempt) -> str:
    pod, outcome = attempt.pod, attempt.outcome
    if outcome == "ignored":
        return (
            "the pod is being deleted" if pod.shape.terminating else f"no profile is named {pod.shape.scheduler_name}"
        )
    if attempt.gang and not attempt.gang.wants_nodes:
        return str(finding(attempt.gang, "its gang"))
    if outcome in ("gated", "error"):
        return attempt.message or outcome
    if pod.shape.priority < EXPENDABLE_BELOW:
        return f"its priority is below {EXPENDABLE_BELOW}, so it is expendable and never triggers a scale-up"
    return ""


def _joined(obstacle: str, by_zone: Mapping[str, str]) -> str:
    alike = len(set(by_zone.values())) == 1
    objections = (
        next(iter(by_zone.values())) if alike else "; ".join(f"in {zone}: {why}" for zone, why in by_zone.items())
    )
    return f"{obstacle}; and on a new node: {objections}" if obstacle else objections
