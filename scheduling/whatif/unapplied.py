"""Separates the manifests that are still to be applied from the cluster as it is, in one input."""

from functools import cache

from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Export
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod


def take_unapplied(export: Export, snapshot: Snapshot) -> list[KubeObject]:
    """Takes unapplied manifests out of the export's snapshot, and puts back the objects that they edit.

    Beside an export they are the objects without a uid. In a cluster that is hand-typed throughout, only the
    workloads are, and the pending pods that need claims made for them.
    """
    edited = {(old.kind, old.key) for old in export.superseded}
    exported = any(node.uid for node in snapshot.nodes.nodes)

    @cache
    def files_with_replicas() -> set[str]:
        pods = snapshot.pods.values()
        return {export.source_of(pod) for pod in pods if pod.shape.owner and pod.shape.owner.kind == "ReplicaSet"}

    def is_unapplied(found: KubeObject) -> bool:
        if edited and (found.kind, found.key) in edited:
            return True
        if found.uid:
            return False
        if exported or isinstance(found, Node):
            return exported
        if isinstance(found, Pod):
            return _needs_claims(found)
        if found.kind == "ReplicaSet" and found.spec.get("replicas", 1) == 1:
            # Typed beside ReplicaSets' pods and with the default count, it is there for its selector.
            return export.source_of(found) not in files_with_replicas()
        return found.kind in WORKLOAD_KINDS

    manifests = list(filter(is_unapplied, export.objects))
    snapshot.update(export.superseded, manifests)
    return [*manifests, *export.custom]


def _needs_claims(pod: Pod) -> bool:
    return pod.pending and ("resourceClaims" in pod.shape.spec or any(use.ephemeral for use in pod.shape.claims))
