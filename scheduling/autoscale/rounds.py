"""cluster-autoscaler's loop: an option for each group, one winner, and again with the pods that are left."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from itertools import count

from scheduling.autoscale.estimator import Packing, effects_of_placing, equivalence_groups, estimate
from scheduling.autoscale.expanders.base import Context, Option
from scheduling.autoscale.expanders.chain import Chain, Turn
from scheduling.autoscale.fresh_nodes import FreshNodes, judged, without_nodes
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.limits import Room
from scheduling.autoscale.naming import node_names
from scheduling.diagnosis.words import counted
from scheduling.engine.chance import draw
from scheduling.engine.demand import demand_of
from scheduling.engine.framework import Judgement
from scheduling.engine.plugins.inter_pod_affinity import repels
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.whatif.node_templates import NodeTemplate


@dataclass(slots=True, eq=False)
class Step:
    group: NodeGroup
    template: NodeTemplate
    estimated: int
    pods: list[str]
    turns: Sequence[Turn]  # the first one was offered every option
    skipped: dict[str, str] = field(default_factory=dict)  # the groups that could not grow, and why


class Rounds:
    """Adds the nodes that it chooses, and the pods on them, to the snapshot and to `room`."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, groups: Sequence[NodeGroup], chain: Chain) -> None:
        self._scheduler, self._snapshot, self._groups, self._chain = scheduler, snapshot, groups, chain
        self.fresh_nodes = FreshNodes(scheduler, snapshot, groups)
        self._bench = without_nodes(snapshot)  # where pods that look at no other node are packed
        self._local_packings: dict[NodeTemplate, tuple[object, Packing]] = {}
        self._draws = count()
        self.notes: dict[str, None] = {}
        self.dropped_by: dict[str, str] = {}  # by group, where the expanders left no option

    def run(self, pods: Sequence[Pod], room: Room) -> Generator[str, None, list[Step]]:
        """Yields what it is doing, before each estimate."""
        steps = []
        self.fresh_nodes.forget_neighbours()
        while pods and (step := (yield from self._step(pods, room))):
            steps.append(step)
            step.pods += self._place_on_present_nodes([pod for pod in pods if pod.key in self._snapshot.pending])
            pods = [pod for pod in pods if pod.key in self._snapshot.pending]
        return steps

    def _step(self, pods: Sequence[Pod], room: Room) -> Generator[str, None, Step | None]:
        offers: dict[Option, tuple[NodeTemplate, Packing]] = {}
        skipped, alike = {}, equivalence_groups(pods)
        for group in self._groups:
            yield f"Estimating nodes for {counted(len(pods), 'pod')}"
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
        if any(repels(term) for pod in packing.pods for term in pod.shape.affinity_terms):
            self.fresh_nodes.forget_neighbours()
        return Step(group, template, len(packing.nodes), [pod.key for pod in packing.pods], turns, skipped)

    def _pack(self, template: NodeTemplate, group: NodeGroup, alike: Sequence[Sequence[Pod]], limit: int) -> Packing:
        fits = self.fresh_nodes.fitting(template, group, [pods[0] for pods in alike])
        candidates = [pods for pods in alike if pods[0].shape in fits]
        names = node_names(self._snapshot, group)
        if not all(fit.local for fit in fits.values()):
            one_by_one = any(fit.counts_empty_nodes for fit in fits.values())
            return estimate(self._scheduler, self._snapshot, template, names, candidates, limit, one_by_one)
        question = (next(node_names(self._snapshot, group)), limit, [pod.key for pods in candidates for pod in pods])
        if template not in self._local_packings or self._local_packings[template][0] != question:
            packing = estimate(self._scheduler, self._bench, template, names, candidates, limit, one_by_one=False)
            self._local_packings[template] = question, packing
        return self._local_packings[template][1]

    def _place_on_present_nodes(self, pods: Sequence[Pod]) -> list[str]:
        """The last step may have let more pods in, through spread or affinity. They need no node of their own."""
        placed, refused = [], set()
        for pod in pods:
            if pod.shape in refused:
                continue
            judgement = judged(self._scheduler, pod, self._snapshot)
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
