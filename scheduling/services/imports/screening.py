"""Decides whether an export may update the stored state, or whether the user must first say what is meant.

kubectl records neither its selectors nor its cluster, so the export is compared with what is stored.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct

from scheduling.diagnosis.partial_input import pods_unaccounted_for
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Export
from scheduling.kube.kinds import KINDS
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.text.words import counted, listing

Suspicion = Literal["watched", "foreign", "older", "filtered"]
# A kubelet reports every five minutes, so a later export of the nodes is never much older, whatever was deleted.
_HEARTBEATS = timedelta(minutes=10)
_FEW = 5


class Doubt(Struct, frozen=True):
    looks: Suspicion
    evidence: str


class ExportAge(Struct, frozen=True):
    """How recent data is. Each part is None or 0 if it is not known."""

    time: datetime | None = None
    resource_version: int = 0


class Screening:
    def __init__(self, export: Export, stored: Sequence[KubeObject]) -> None:
        self._export, self._coverage = export, export.coverage
        self._stored = {(obj.kind, obj.key): obj for obj in stored}
        self._given = {(obj.kind, obj.key): obj for obj in export.objects}
        absent = (obj for key, obj in self._stored.items() if key not in self._given)
        self._closed: list[KubeObject] = []
        self._carried: list[KubeObject] = []
        for obj in absent:
            (self._closed if self._coverage.covers(obj.kind, obj.namespace) else self._carried).append(obj)

    def doubt(self, age: ExportAge, stored_age: ExportAge, time_given: bool) -> Doubt | None:
        """Returns the gravest doubt, if any. `time_given` says that the user stated the export's time."""
        if evidence := self._foreign():
            return Doubt("foreign", evidence)
        if evidence := self._older(age, stored_age, time_given):
            return Doubt("older", evidence)
        return next((Doubt("filtered", evidence) for evidence in self._filtered()), None)

    def _foreign(self) -> str:
        """Kubernetes gives a cluster no id, but the uid of its kube-system namespace serves as one."""
        ours, theirs = (objects.get(("Namespace", "kube-system")) for objects in (self._stored, self._given))
        if ours and theirs and ours.uid and theirs.uid:
            return "" if ours.uid == theirs.uid else "its kube-system namespace has another uid than the stored one"
        if not self._stored or any(_is_same(obj, self._stored.get(key)) for key, obj in self._given.items()):
            return ""
        if not _owner_uids(self._given.values()).isdisjoint(_owner_uids(self._stored.values())):
            return ""
        placed = [obj for obj in self._given.values() if isinstance(obj, Pod) and obj.uid and obj.node_name]
        on_other_nodes = placed and not any(("Node", pod.node_name) in self._stored for pod in placed)
        displaced = len(self._closed) + len(self._stored.keys() & self._given.keys())
        if on_other_nodes or self._coverage.covers("Node") or displaced >= _FEW:
            return f"none of its {counted(len(self._given), 'object')} is among the {len(self._stored):,} stored ones"
        return ""

    def _older(self, age: ExportAge, stored: ExportAge, time_given: bool) -> str:
        """Returns evidence that it is older. Its time alone proves little: it falls when the newest object goes."""
        if age.time is None or stored.time is None or age.time > stored.time:
            return ""
        earlier = f"its time, {age.time:%Y-%m-%d %H:%M:%S} UTC, is before {stored.time:%Y-%m-%d %H:%M:%S}, the stored"
        if time_given:
            return f"{earlier} data's" if age.time < stored.time else ""
        scopes = {(obj.kind, obj.namespace) for obj in self._stored.values()}
        reverted = next((obj for key, obj in self._given.items() if self._reverts(obj, scopes)), None)
        if "Node" in self._export.kinds and stored.time - age.time > _HEARTBEATS and (reverted or self._closed):
            return f"{earlier} data's"
        if reverted is None or 0 < stored.resource_version <= age.resource_version:
            return ""
        if age.time < stored.time:
            return f"{earlier} data's, and it would take {reverted.kind} {reverted.key} back to that time"
        if age.resource_version and stored.resource_version:
            return (
                f"its highest resourceVersion, {age.resource_version}, is below the stored {stored.resource_version}, "
                f"and it would take {reverted.kind} {reverted.key} back to that time"
            )
        return ""

    def _reverts(self, obj: KubeObject, scopes: set[tuple[str, str]]) -> bool:
        """Returns whether storing it changes an object, or adds one that an earlier export would have shown."""
        stored = self._stored.get((obj.kind, obj.key))
        return bool(obj.uid) and (stored.manifest != obj.manifest if stored else (obj.kind, obj.namespace) in scopes)

    def _filtered(self) -> Iterator[str]:
        closed = {kind: [obj for obj in self._closed if obj.kind == kind] for kind in KINDS}
        pods = [obj for obj in self._given.values() if isinstance(obj, Pod)]
        running = [obj for obj in closed["Pod"] if isinstance(obj, Pod) and obj.node_name and not obj.shape.finished]
        if pods and running and all(pod.shape.phase == "Pending" for pod in pods):
            yield f"all its pods are Pending, and it would close {counted(len(running), 'running pod')}"
        if pods and running and (unaccounted := pods_unaccounted_for(Snapshot(self._given.values()))):
            yield f"{unaccounted}, and it would close {counted(len(running), 'running pod')}"
        if closed["Node"]:
            yield from self._stranded_pods({node.name for node in closed["Node"]})
        for kind, objects in closed.items():
            if objects and kind in self._coverage.listed_with:
                yield from self._selected(kind, objects)
        reach = self._coverage.namespaces.get("Pod")
        if self._coverage.full and reach is not None and reach <= {"default"} and self._carried:
            others = sorted({obj.namespace for obj in self._carried})
            yield f"it has nothing of {listing(others)}, as an export made without -A has not"

    def _stranded_pods(self, nodes: set[str]) -> Iterator[str]:
        remaining = (obj for obj in (*self._given.values(), *self._carried) if isinstance(obj, Pod))
        pods = [
            pod for pod in remaining if pod.node_name in nodes and not (pod.shape.finished or pod.shape.terminating)
        ]
        hosts = sorted({pod.node_name for pod in pods})
        # The pods of a node that was just deleted outlive it by a minute.
        if len(hosts) > ("Pod" in self._coverage.listed_with.get("Node", ())):
            yield f"it would close {listing(hosts)}, which still hold {counted(len(pods), 'pod')}"

    def _selected(self, kind: str, closed: list[KubeObject]) -> Iterator[str]:
        """Yields the signs of a selector. One applies to every kind in its list; only pods have phase and node."""
        together, plural = self._coverage.listed_with[kind], KINDS[kind].plural
        listed = [obj for obj in self._given.values() if obj.kind in together]
        shared = _selectable(listed[0], together) if listed and all(obj.uid for obj in listed) else set()
        for obj in listed:
            if not (shared := shared & _selectable(obj, together)):
                break
        for term in sorted(shared, key=lambda term: ("=" not in term, term)):
            others = sum(term not in _selectable(obj, together) for obj in closed)
            if others > (term.startswith(("status.", "spec.")) or "=" not in term):  # one such pod often just ends
                yield f"all its {plural} have {term}, and it would close {others:,} that have not"
        kept = sum(obj.kind == kind for obj in listed)
        if len(together) == 1 and len(closed) >= max(_FEW, 2 * kept):
            yield f"it has {kept:,} {plural}, and it would close {len(closed):,}"


def _selectable(obj: KubeObject, kinds: frozenset[str]) -> set[str]:
    """Returns the terms of a label or field selector that the object meets."""
    terms = {term for key, value in obj.labels.items() for term in (key, f"{key}={value}")}
    if isinstance(obj, Pod) and len(kinds) == 1:
        terms |= {f"status.phase={obj.shape.phase}", f"spec.nodeName={obj.node_name}"}
    return terms


def _is_same(obj: KubeObject, stored: KubeObject | None) -> bool:
    return stored is not None and (obj.uid == stored.uid or not (obj.uid and stored.uid))


def _owner_uids(objects: Iterable[KubeObject]) -> set[str]:
    """Returns the uids of the pods' controllers, which stay even when every pod and node was replaced."""
    owners = {obj.shape.owner.uid for obj in objects if isinstance(obj, Pod) and obj.shape.owner}
    return owners - {""}
