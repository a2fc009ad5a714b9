"""cluster-autoscaler's loop: an option for each group, one winner, and again with the pods that are left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from scheduling.autoscale.estimator import SPREAD, Packing, effects_of_placing, equivalence_groups, estimate
from scheduling.autoscale.expanders.base import Context, Option
from scheduling.autoscale.expanders.chain import Chain, Turn
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.limits import Room
from scheduling.autoscale.naming import node_names
from scheduling.diagnosis import node_entry
from scheduling.engine.chance import draw
from scheduling.engine.demand import demand_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.framework import Judgement
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape
from scheduling.whatif.node_templates import NodeTemplate
from scheduling.whatif.reach import filter_without_extenders, is_local


@dataclass(slots=True, eq=False)
class Step:
    group: NodeGroup
    template: NodeTemplate
    estimated: int
    pods: list[str]
    turns: Sequence[Turn]  # the first one was offered every option
    skipped: dict[str, str] = field(default_factory=dict)  # the groups that could not grow, and why


class _Fit(NamedTuple):
    """Of a shape on a fresh node."""

    fits: bool
    local: bool = False
    spreads: bool = False


class Rounds:
    """Adds the nodes that it chooses, and the pods on them, to the snapshot and to `room`."""

    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        groups: Sequence[NodeGroup],
        chain: Chain,
        report: Callable[[], object],
    ) -> None:
        self._scheduler, self._snapshot, self._groups, self._chain = scheduler, snapshot, groups, chain
        self._report = report
        # Pods that look at no other node are packed here, where adding a node costs next to nothing.
        self._bench = Snapshot(found for found in snapshot.objects() if isinstance(found, Resource))
        self._local_fits: dict[tuple[NodeTemplate, Shape], _Fit] = {}
        self._local_packings: dict[NodeTemplate, tuple[object, Packing]] = {}
        self._draws = count()
        self.notes: dict[str, None] = {}
        self.dropped_by: dict[str, str] = {}  # by group, where the expanders left no option

    def run(self, pods: Sequence[Pod], room: Room) -> list[Step]:
        steps = []
        self._local_fits.clear()  # the pods placed since the last run may bring rules of their own
        while pods and (step := self._step(pods, room)):
            steps.append(step)
            step.pods += self._place_on_present_nodes([pod for pod in pods if pod.key in self._snapshot.pending])
            pods = [pod for pod in pods if pod.key in self._snapshot.pending]
        return steps

    def objections(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, str]:
        """What the filters hold against each shape on a fresh node; empty where it fits."""
        found = {}
        for pod, judgement, row in self._on_fresh_node(template, group, pods):
            if isinstance(judgement, SchedulingError):
                found[pod.shape] = str(judgement)
                continue
            node = self._snapshot.nodes.nodes[row]
            residents = self._snapshot.pods_on(node.name)
            failures = node_entry(judgement.matrix, row, pod, node, residents, self._scheduler.release)["failures"]
            found[pod.shape] = "; ".join(
                f"{f['reason']} ({f['detail']})" if f["detail"] else f["reason"] for f in failures
            )
        return found

    def _step(self, pods: Sequence[Pod], room: Room) -> Step | None:
        offers: dict[Option, tuple[NodeTemplate, Packing]] = {}
        skipped, alike = {}, equivalence_groups(pods)
        for group in self._groups:
            self._report()
            able = [template for template in group.templates if not room.obstacle(group, template.node)]
            if not able:
                skipped[group.name] = room.obstacle(group, group.templates[0].node if group.templates else None)
                continue
            packings = [(template, self._pack(template, group, alike, room.by_count(group))) for template in able]
            template, packing = max(packings, key=lambda each: (len(each[1].pods), -len(each[1].nodes)))
            if packing.pods and packing.nodes:
                offers[self._option(group, template, packing)] = template, packing
        if not offers:
            return None
        context = Context(room.node_count, draw(self._scheduler.seed, f"expander {next(self._draws)}"))
        winner, turns = self._chain.choose(list(offers), context)
        self.notes |= dict.fromkeys(note for turn in turns for note in turn.answer.notes)
        if winner is None:
            self.dropped_by |= {option.group.name: turn.expander for turn in turns for option in turn.offered}
            return None
        group, (template, packing) = winner.group, offers[winner]
        if len(packing.nodes) > (most := room.by_all(group, template.node)):
            packing = self._pack(template, group, alike, most)
        self._snapshot.update([*(made for name in packing.nodes for made in template.copy(name)), *packing.effects])
        room.add(group, template.node, len(packing.nodes))
        if any(term.anti and term.weight is None for pod in packing.pods for term in pod.shape.affinity_terms):
            self._local_fits.clear()
        return Step(group, template, len(packing.nodes), [pod.key for pod in packing.pods], turns, skipped)

    def _pack(self, template: NodeTemplate, group: NodeGroup, alike: Sequence[Sequence[Pod]], limit: int) -> Packing:
        fits = self._fits(template, group, [pods[0] for pods in alike])
        candidates = [pods for pods in alike if fits[pods[0].shape].fits]
        kinds = {fits[pods[0].shape] for pods in candidates}
        names = node_names(self._snapshot, group)
        if not all(kind.local for kind in kinds):
            one_by_one = any(kind.spreads for kind in kinds)
            return estimate(self._scheduler, self._snapshot, template, names, candidates, limit, one_by_one)
        question = (next(node_names(self._snapshot, group)), limit, [pod.key for pods in candidates for pod in pods])
        if template not in self._local_packings or self._local_packings[template][0] != question:
            packing = estimate(self._scheduler, self._bench, template, names, candidates, limit, one_by_one=False)
            self._local_packings[template] = question, packing
        return self._local_packings[template][1]

    def _fits(self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]) -> dict[Shape, _Fit]:
        fits = {pod.shape: fit for pod in pods if (fit := self._local_fits.get((template, pod.shape)))}
        for pod, judgement, row in self._on_fresh_node(template, group, [p for p in pods if p.shape not in fits]):
            fit = _Fit(False)
            if isinstance(judgement, Judgement):
                fit = _Fit(bool(judgement.matrix.feasible[row]), is_local(judgement), SPREAD in judgement.cycle.checks)
            fits[pod.shape] = fit
            if fit.local:
                self._local_fits[template, pod.shape] = fit
        return fits

    def _on_fresh_node(
        self, template: NodeTemplate, group: NodeGroup, pods: Sequence[Pod]
    ) -> Iterator[tuple[Pod, Judgement | SchedulingError, int]]:
        """One pod of each shape, while the snapshot has that node."""
        if not pods:
            return
        name = next(node_names(self._snapshot, group))
        with self._snapshot.trial():
            self._snapshot.update(template.copy(name))
            for pod in {pod.shape: pod for pod in pods}.values():
                yield pod, self._judge(pod), self._snapshot.nodes.row_of[name]

    def _judge(self, pod: Pod) -> Judgement | SchedulingError:
        try:
            return filter_without_extenders(self._scheduler, pod, self._snapshot)
        except SchedulingError as error:
            return error

    def _place_on_present_nodes(self, pods: Sequence[Pod]) -> list[str]:
        """The last step may have let more pods in, through spread or affinity. They need no node of their own."""
        placed, refused = [], set()
        for pod in pods:
            if pod.shape in refused:
                continue
            judgement = self._judge(pod)
            if isinstance(judgement, Judgement) and judgement.matrix.feasible.any():
                self._snapshot.update(effects_of_placing(pod, judgement, int(judgement.matrix.feasible.argmax())))
                placed.append(pod.key)
            else:
                refused.add(pod.shape)
        return placed

    def _option(self, group: NodeGroup, template: NodeTemplate, packing: Packing) -> Option:
        requested: Counter[str] = Counter()
        for pod in packing.pods:
            requested.update(demand_of(pod.shape, self._scheduler.release.accounting).requests)
        return Option(group, template.node, len(packing.nodes), packing.pods, requested)
