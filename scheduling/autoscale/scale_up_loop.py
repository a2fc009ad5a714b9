"""cluster-autoscaler's loop: an option for each group, one winner, and again with the pods that are left."""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.estimator import Packing, effects_of_placing, estimate
from scheduling.autoscale.expanders.base import Context, Option
from scheduling.autoscale.expanders.chain import Chain, Turn
from scheduling.autoscale.filter_cache import FilterResultCache
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.limits import Headroom
from scheduling.autoscale.naming import NodeNames
from scheduling.autoscale.template_filter import TemplateFilter, try_filters, without_nodes
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.arrays import Mask
from scheduling.engine.demand import demand_of
from scheduling.engine.framework import Evaluation
from scheduling.engine.gangs.gang import Gang
from scheduling.engine.placing_together import place_together
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.seeded_random import draw
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.pod_groups import GroupRef
from scheduling.steps import Progress, Steps
from scheduling.text.words import counted


@dataclass(slots=True, eq=False)
class ScaleUpStep:
    group: NodeGroup
    template: NodeTemplate
    estimated: int
    pods: list[str]
    turns: Sequence[Turn]  # the first one was offered every option
    skipped: dict[str, str] = field(default_factory=dict)  # the groups that could not grow, and why


class ScaleUpLoop:
    """Runs scale-up steps, adding the chosen nodes and their pods to the snapshot and the nodes to `room`."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup], chain: Chain) -> None:
        self._scheduler, self._snapshot, self._groups, self._chain = scheduler, snapshot, groups, chain
        self.fresh_nodes = TemplateFilter(scheduler, snapshot, groups)
        self._empty_snapshot = without_nodes(snapshot)  # where pods that look at no other node are packed
        self._packings: dict[NodeTemplate, tuple[object, Packing]] = {}
        self._start(())
        self._draws = 0
        self.notes: dict[str, None] = {}
        self.dropped_by: dict[str, str] = {}  # by group, where the expanders left no option
        self.short_gangs: dict[str, str] = {}  # by pod, why its gang gets no nodes

    def run(self, pods: Sequence[Pod], room: Headroom) -> Steps[list[ScaleUpStep]]:
        """Scales up until no option helps, and returns the steps. Yields a stage name before each estimate.

        A gang gets nodes only if they let it start.
        """
        verdicts = (self._scheduler.gang_verdict(pod, self._snapshot) for pod in pods if pod.shape.group)
        held = {each.gang.ref: each.gang for each in verdicts if each and each.room}
        gangs = sorted(held.values(), key=lambda gang: (-gang.waiting[0].shape.priority, gang.waiting[0].key))
        others = [pod for pod in pods if pod.shape.group not in held]
        if gangs and (yield from self._left_short(gangs, others, room)):
            candidates, gangs = gangs, []
            for gang in candidates:
                if short := (yield from self._left_short([*gangs, gang], others, room)):
                    self.short_gangs |= dict.fromkeys((pod.key for pod in gang.waiting), _why_short(gang, short))
                else:
                    gangs.append(gang)
        return (yield from self._run(gangs, others, room))

    def _left_short(self, gangs: Sequence[Gang], others: Sequence[Pod], room: Headroom) -> Steps[dict[GroupRef, int]]:
        """Tries a scale-up and takes it back. Returns the gangs that it would not start, with the members placed."""
        snapshot, draws = self._snapshot, self._draws
        with snapshot.trial():
            yield from self._run(gangs, others, deepcopy(room))
            placed = [(gang, [pod for pod in gang.waiting if pod.key not in snapshot.pending]) for gang in gangs]
        self._draws = draws
        return {gang.ref: len(members) for gang, members in placed if not gang.is_whole_with(members)}

    def _run(self, gangs: Sequence[Gang], others: Sequence[Pod], room: Headroom) -> Steps[list[ScaleUpStep]]:
        steps = []
        for gang in gangs:  # the members that have room already need no new node
            self._snapshot.update(place_together(self._scheduler, self._snapshot, gang.waiting).changes)
        pods = [*others, *(pod for gang in gangs for pod in gang.waiting if pod.key in self._snapshot.pending)]
        self._start(pods)
        while self._backlog and (step := (yield from self._step(room))):
            steps.append(step)
            step.pods += self._place_on_present_nodes()
        return steps

    def _start(self, pods: Sequence[Pod]) -> None:
        """Sets up what holds for one run, in which nodes and pods are only added."""
        self._backlog: Backlog = self.fresh_nodes.backlog(pods)
        self._recall = FilterResultCache(self._snapshot, self._backlog)
        self._names = NodeNames(self._snapshot)
        self._passing: dict[NodeTemplate, Mask] = {}
        self._packings = {template: kept for template, kept in self._packings.items() if not kept[1].stranded}

    def _step(self, room: Headroom) -> Steps[ScaleUpStep | None]:
        offers: dict[Option, tuple[NodeTemplate, Packing]] = {}
        skipped = {}
        growing = {g: [each for each in g.templates if not room.obstacle(g, each.node)] for g in self._groups}
        samples = {template: self._samples(template) for able in growing.values() for template in able}
        self.fresh_nodes.evaluate_together(samples, self._backlog, self._recall)
        for group, able in growing.items():
            yield Progress(stage=f"Estimating nodes for {counted(len(self._backlog), 'pod')}")
            if not able:
                skipped[group.name] = room.obstacle(group, group.templates[0].node if group.templates else None)
                continue
            packings = [(each, self._pack(each, group, samples[each], room.by_count(group))) for each in able]
            template, packing = max(packings, key=lambda each: (len(each[1].pods), -len(each[1].nodes)))
            if packing.pods and packing.nodes:
                offers[self._option(group, template, packing)] = template, packing
        if not offers:
            return None
        context = Context(room.node_count, draw(self._scheduler.seed, f"expander {self._draws}"))
        self._draws += 1
        winner, turns = self._chain.choose(list(offers), context)
        self.notes |= dict.fromkeys(note for turn in turns for note in turn.answer.notes)
        if winner is None:
            self.dropped_by |= {option.group.name: turn.expander for turn in turns for option in turn.offered}
            return None
        group, (template, packing) = winner.group, offers[winner]
        if len(packing.nodes) > (most := room.by_all(group, template.node)):
            packing = self._pack(template, group, samples[template], most)
        self._add(template, packing)
        room.add(group, template.node, len(packing.nodes))
        return ScaleUpStep(group, template, len(packing.nodes), [pod.key for pod in packing.pods], turns, skipped)

    def _add(self, template: NodeTemplate, packing: Packing) -> None:
        self._snapshot.update([*(made for name in packing.nodes for made in template.copy(name)), *packing.effects])
        passing = self._passing[template] & self._backlog.waiting
        self._backlog.remove(packing.pods)
        self._recall.nodes_added(template, passing & ~self._backlog.too_large_for(self._snapshot, packing.nodes))
        self._recall.pods_placed(packing.pods)
        self._packings = {
            each: kept for each, kept in self._packings.items() if not any(passing[at].any() for at in kept[1].stranded)
        }

    def _samples(self, template: NodeTemplate) -> list[int]:
        """Returns one of each class of peers, among the groups that pass the template's node-local filters."""
        backlog = self._backlog
        if template not in self._passing:
            self._passing[template] = self.fresh_nodes.passing(template, backlog.pods)
        return backlog.peers.last_of_each(np.flatnonzero(backlog.leading & self._passing[template]))

    def _pack(self, template: NodeTemplate, group: NodeGroup, samples: Sequence[int], limit: int) -> Packing:
        backlog, peers, name = self._backlog, self._backlog.peers, self._names.first(group)
        if not (fits := self.fresh_nodes.fitting(template, name, samples, backlog, self._recall)):
            return Packing()
        leaders = backlog.leading & self._passing[template] & peers.classes_of(list(fits))
        local, pods = all(fit.local for fit in fits.values()), backlog.in_groups_of(leaders)
        # The members of a group are not all peers if one is nominated.
        results = [] if local else list(map(self._recall.of, peers.last_of_each(np.flatnonzero(pods))))
        question = (name, limit, results, backlog.keys[pods].tolist())
        if (kept := self._packings.get(template)) and kept[0] == question:
            return kept[1]
        names, one_by_one = self._names.of(group), any(fit.counts_empty_nodes for fit in fits.values())
        snapshot = self._empty_snapshot if local else self._snapshot
        packing = estimate(self._scheduler, snapshot, template, names, backlog, leaders, limit, one_by_one)
        if not packing.spilled:
            self._packings[template] = question, packing
        return packing

    def _place_on_present_nodes(self) -> list[str]:
        """Places the pods that the last step let onto existing nodes by spread or affinity. Returns their keys.

        Each pod has one turn, and a shape has no more once one of its pods found no node.
        """
        backlog, placed = self._backlog, []
        due, shapes, failed = backlog.in_given_order(), backlog.shapes.numbers, np.zeros(len(backlog.shapes), np.bool_)
        while len(due) and not (refused := (self._recall.refused() | failed.take(shapes)).take(due)).all():
            at = int(refused.argmin())
            failed[shapes.take(due[:at])] = True
            position, due = due.item(at), due[at + 1 :]
            if not failed[shapes[position]] and self._place_on_present_node(position):
                placed.append(backlog.pods[position].key)
            else:
                failed[shapes[position]] = True
        return placed

    def _place_on_present_node(self, position: int) -> bool:
        pod = self._backlog.pods[position]
        if not isinstance(evaluation := try_filters(self._scheduler, pod, self._snapshot), Evaluation):
            return False
        if not evaluation.matrix.feasible.any():
            self._recall.note_refusal(position, evaluation)
            return False
        self._snapshot.update(effects_of_placing(pod, evaluation, int(evaluation.matrix.feasible.argmax())))
        self._backlog.remove([pod])
        self._recall.pods_placed([pod])
        return True

    def _option(self, group: NodeGroup, template: NodeTemplate, packing: Packing) -> Option:
        requested: Counter[str] = Counter()
        for pod in packing.pods:
            requested.update(demand_of(pod.shape, self._scheduler.release.accounting).requests)
        return Option(group, template.node, len(packing.nodes), packing.pods, requested)


def _why_short(gang: Gang, short: Mapping[GroupRef, int]) -> str:
    if gang.ref not in short:
        return "its gang would take the new nodes that an earlier gang needs"
    return f"its gang needs {gang.needed:,} at once, and the nodes that can be added make room for {short[gang.ref]:,}"
