"""Karpenter's NodePools in a plan: the nodes that they could launch, and those that they are launching."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.estimator import estimate
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.limits import Headroom
from scheduling.autoscale.naming import node_names
from scheduling.autoscale.scale_up_loop import ScaleUpStep
from scheduling.controllers.karpenter.claims import is_launched, is_stuck, newest_time
from scheduling.controllers.karpenter.launching import launcher_for
from scheduling.controllers.karpenter.needs import Needs, needs_of
from scheduling.controllers.karpenter.pools import NodePool, charge_for, fleet_in
from scheduling.controllers.karpenter.verdicts import OverLimit, Tainted, exceeded_limits, fit_to
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.diagnosis.fixes.offline import without_extenders
from scheduling.diagnosis.fixes.pool_remedies import allowing
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.node import INSTANCE_TYPE
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.text.words import counted, listing, resource_name, show_amount
from scheduling.whatif.changes import Change
from scheduling.whatif.scenario import WhatIf

_MOST_TYPES = 3  # for one kind of pod, since every template is packed at every step


class Unhelped(NamedTuple):
    """Why a plan has no node of a group for a pod."""

    text: str
    is_limited: bool = False  # only a limit is in the way
    is_open: bool = False  # Karpenter may know a type that suits it


class PoolPlanning:
    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, manifests: Sequence[KubeObject], changes: Sequence[Change]
    ) -> None:
        self._scheduler, self._snapshot, self._release = scheduler, snapshot, scheduler.release
        self._needs: dict[object, Needs] = {}
        self._claims: list[str] = []
        self.coming: list[KubeObject] = []  # the nodes of launched claims, as they will be, with their pods
        if not (fleet := fleet_in(snapshot)).pools:
            return
        lost_zones = {change.target for change in changes if change.action == "lose-zone"}
        for claim, node in fleet.launching:
            if (
                node
                and is_launched(claim)
                and node.zone not in lost_zones
                and not is_stuck(claim, newest_time(snapshot))
            ):
                template = launcher_for(snapshot, self._release).builder.stated(node, ())
                self.coming += [template.node] if snapshot.pods_on(node.name) else template.copy(node.name)
                self._claims.append(claim.name)
        with snapshot.trial():
            for attempt in WhatIf(without_extenders(scheduler), snapshot, manifests, changes):
                if not attempt.node:
                    self._needs_of(attempt.pod)

    def with_templates(self, group: NodeGroup) -> NodeGroup:
        """Gives a NodePool the nodes that it could launch for the pods without a place, the smallest first."""
        if not group.pool or group.templates:
            return group
        templates = dict.fromkeys(each for needs in self._needs.values() for each in self._templates(group.pool, needs))
        by_size = sorted(templates, key=lambda each: [each.node.allocatable.get(name, 0) for name in ("cpu", "memory")])
        return replace(group, templates=by_size)

    def reason(self, pool: NodePool, pod: Pod, objection: str) -> Unhelped:
        """`objection` is what one of the pool's templates has against the pod."""
        needs = self._needs_of(pod)
        if needs.refusal:
            return Unhelped(f"Karpenter launches nothing for it: {needs.refusal}")
        if obstacles := (fit := fit_to(pool, needs)).obstacles:
            subject = "the NodePool" if pool.resource else "by its nodes, the NodePool"
            text = f"{subject} {'; it '.join(map(str, obstacles[:3]))}"
            change = None if any(isinstance(o, Tainted) for o in obstacles) else allowing(fit, self._snapshot.nodes)
            return Unhelped("; ".join((text, *(change.clauses if change else ()))), fit.is_only_limited)
        if objection and any(self._templates(pool, needs)):
            return Unhelped(f"on a new node: {objection}")
        unseen = "the NodePool allows it, but no instance type that was seen suits it"
        return Unhelped(f"{unseen}; to plan for another, give a template in a node-groups file", is_open=True)

    def limits_for(self, group: NodeGroup, template: NodeTemplate, pods: Sequence[Pod], room: Headroom) -> str:
        """Says how far a NodePool's limits must rise for these pods, if they were packed tightly."""
        assert group.pool is not None
        names, backlog = node_names(self._snapshot, group), Backlog(self._scheduler, pods)
        packing = estimate(self._scheduler, self._snapshot, template, names, backlog, backlog.leading, len(pods))
        count = len(packing.nodes)
        short = {
            name: count * charge_for(template.node).get(name, 0) - left for name, left in room.left_of(group).items()
        }
        raised = [
            f"its {resource_name(name)} limit to at least {show_amount(name, group.pool.limits[name] + amount)}"
            for name, amount in short.items()
            if amount > 0
        ]
        return f"; for {counted(count, 'more node')}, raise {listing(raised)}" if raised else ""

    def notes(self, steps: Iterable[ScaleUpStep]) -> Iterator[str]:
        if self._claims:
            yield f"Counted as there, since Karpenter has launched them: NodeClaim {listing(self._claims)}."
        for step in (step for step in steps if step.group.pool):
            if name := step.template.node.labels.get(INSTANCE_TYPE):
                zone = step.template.node.zone and f" in {step.template.node.zone}"
                yield f"The nodes of {step.group.name}{zone} are counted as {name}. Karpenter chooses their real type."

    def _needs_of(self, pod: Pod) -> Needs:
        key = pod.shape if pod.shape.claims else pod.shape.digest
        if key not in self._needs:
            self._needs[key] = needs_of(pod, self._snapshot, self._release)
        return self._needs[key]

    def _templates(self, pool: NodePool, needs: Needs) -> Iterator[NodeTemplate]:
        fit = fit_to(pool, needs)
        if not needs.refusal and all(isinstance(each, OverLimit) for each in fit.obstacles):
            launches = list(
                launcher_for(self._snapshot, self._release).launches(pool, fit.requirements, needs.requests)
            )
            own = [each for each in launches if each.instance_type.seen_in[pool.name]]
            within = (each for each in launches if not exceeded_limits(pool, each.templates[0].node))
            for launch in (*own[-_MOST_TYPES:], *launches[:1], *islice(within, 1)):
                yield from launch.templates
