"""A rollout whose new pod needs the place of an old one, which its strategy will not stop first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from scheduling.controllers.ownership import workload_with
from scheduling.controllers.rollouts import scaled
from scheduling.diagnosis.commands import patching
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.remedy import Remedy, merging
from scheduling.diagnosis.replicas import is_older_replica
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef
from scheduling.text.words import counted

_NODES_TRIED = 3


def rollout_remedies(context: DiagnosisContext) -> Iterator[Remedy]:
    """Offers a strategy that lets old pods go first. The controller picks them, so those named are only examples."""
    pod, snapshot = context.pod, context.snapshot
    workload = workload_with(pod, snapshot)
    if workload.ref.qualified_kind not in ("Deployment", "DaemonSet") or (
        workload.resource and not workload.rolling_to
    ):
        return
    placed = {each.shape: each for each in workload.active_pods if each.node_name}
    shapes = {shape for shape, each in placed.items() if is_older_replica(each, pod, snapshot.get)}
    old = [each for each in workload.active_pods if each.shape in shapes and each.node_name]
    if not old or not np.any(hosts := context.table.named(each.node_name for each in old)):
        return
    for row in context.analysis.closest(_NODES_TRIED, hosts):
        here = [each for each in old if each.node_name == context.node(row).name]
        for leaving in (here[:1], here) if here[1:] else (here,):
            yield _stopping_first(workload.ref, workload.resource, leaving, len(old))


def _stopping_first(ref: WorkloadRef, resource: Resource | None, leaving: list[Pod], old: int) -> Remedy:
    field = "strategy" if ref.kind == "Deployment" else "updateStrategy"
    allowed = 0
    if resource and ref.kind == "Deployment":
        setting = section(resource.spec, field, "rollingUpdate").get("maxUnavailable", "25%")
        allowed = scaled(setting, resource.spec.get("replicas", 1), False)

    def at(level: int) -> Remedy:
        most = allowed + 1 + level
        settings: Manifest = {"maxUnavailable": most} | ({"maxSurge": 0} if ref.kind == "DaemonSet" else {})
        patch = {"spec": {field: {"rollingUpdate": settings}}}
        told = " and ".join(f"{name} to {value}" for name, value in settings.items())
        return Remedy(
            "strategy",
            2 + level,
            f"change the rollout strategy of {ref}: set {told}, so that an old pod stops first",
            edits=[merging(resource, patch)] if resource else [],
            awaits=leaving,
            commands=[patching(ref.kind, ref.namespace, ref.name, patch)],
            disruption=f"It runs up to {counted(most, 'pod')} short, in this rollout and in later ones.",
        )

    return replace(at(0), stronger=at, levels=min(old - 1, 8))
