"""Applying a plan to the snapshot for a moment, and asking the engine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import msgspec

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Remedy
from scheduling.diagnosis.host import Hosts
from scheduling.engine.memo import Memo
from scheduling.engine.registry import NODE_LOCAL_FILTERS
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod

LARGE_CLUSTER = 300  # nodes; above this, rebuilding the node table for one trial is felt


class Plan:
    """Remedies for one case, applied in order."""

    def __init__(self, case: Case, remedies: Sequence[Remedy]) -> None:
        self.case, self.remedies = case, tuple(remedies)
        self.cost = sum(remedy.cost for remedy in remedies)
        self.kinds = frozenset(remedy.kind for remedy in remedies)
        self.deletes = list({(obj.kind, obj.key): obj for remedy in remedies for obj in remedy.deletes}.values())
        self.creates = [manifest for remedy in remedies for manifest in remedy.creates]

    @cached_property
    def edited(self) -> list[tuple[KubeObject, Manifest]]:
        """Each object as it is now, with its new manifest."""
        edited: dict[tuple[str, str], tuple[KubeObject, Manifest]] = {}
        for target, apply in (edit for remedy in self.remedies for edit in remedy.edits):
            if (key := (target.kind, target.key)) not in edited:
                found = self.case.snapshot.find(target.kind, target.name, target.namespace)
                original = self.case.pod if key == ("Pod", self.case.pod.key) else found or target
                edited[key] = original, msgspec.json.decode(msgspec.json.encode(original.manifest))
            apply(edited[key][1])
        return list(edited.values())

    @property
    def is_slow(self) -> bool:
        """Whether trying it means work in proportion to a large cluster."""
        preempts = any(remedy.preempts for remedy in self.remedies)
        return self.case.table.size > LARGE_CLUSTER and (
            preempts or (self._changes_nodes and not is_node_local(self.case))
        )

    @contextmanager
    def applied(self) -> Iterator[tuple[Pod, Snapshot]]:
        manifests = [manifest for _, manifest in self.edited]
        edited = {(manifest["kind"], manifest["metadata"]["name"]) for manifest in manifests}
        manifests += [new for new in self.creates if (new["kind"], new["metadata"]["name"]) not in edited]
        changed = [self._parsed(manifest) for manifest in manifests]
        pod = next((obj for obj in changed if isinstance(obj, Pod)), self.case.pod)
        snapshot = self.case.snapshot
        if self._changes_nodes and snapshot.nodes.size > LARGE_CLUSTER and is_node_local(self.case):
            node = next(obj for obj in changed if isinstance(obj, Node))
            nominated = (other for other in snapshot.nominated.values() if other.nominated_node == node.name)
            snapshot = Snapshot((node, *snapshot.pods_on(node.name), *nominated))
            changed = []
        with snapshot.trial():
            snapshot.update([obj for obj in changed if obj is not pod], self.deletes)
            yield pod, snapshot

    def _parsed(self, manifest: Manifest) -> KubeObject:
        """Many pods try the same change to a node. Given the same object, the snapshot reuses its changed table."""
        if manifest["kind"] != "Node":
            return parse_object(manifest)
        nodes = self.case.table.memo("changed nodes", lambda: Memo(64))
        return nodes.get(msgspec.json.encode(manifest), lambda: Node.parse(manifest))

    @property
    def _changes_nodes(self) -> bool:
        edits_one = any(edit.target.kind == "Node" for remedy in self.remedies for edit in remedy.edits)
        return edits_one or any(manifest["kind"] == "Node" for manifest in self.creates)


def is_node_local(case: Case) -> bool:
    """Whether a changed node can be judged without the rest of the cluster."""
    repelled = any(term.anti and term.weight is None for term in case.snapshot.census.terms_selecting(case.pod.labels))
    return not repelled and all(column.skipped or column.plugin in NODE_LOCAL_FILTERS for column in case.matrix.filters)


def judged(case: Case, pod: Pod, snapshot: Snapshot) -> Case:
    """The case as it stands inside a trial. Raises SchedulingError."""
    scheduler = case.scheduler
    return Case(pod, scheduler.filter(pod, snapshot).matrix, snapshot, scheduler, Hosts(snapshot, scheduler.release))
