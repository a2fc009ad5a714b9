"""Recognises an input that holds only a part of its cluster, since answers from it can be confidently wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal

from msgspec import Struct

from scheduling.diagnosis.real_scheduler import nodes_counted, refusal_of
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Coverage
from scheduling.kube.kinds import KINDS, missing_kinds
from scheduling.text.words import agreeing, counted, listing

_OWNER_KINDS = ("ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController")
_MESSAGES_COMPARED = 5


class Omission(Struct, frozen=True):
    """Something that the input seems to lack. It is stored, so its names are fixed."""

    lacks: Literal["pods", "nodes", "objects"]
    evidence: str


def omissions_in(snapshot: Snapshot, coverage: Coverage, scheduler: Scheduler) -> list[Omission]:
    """Returns the signs that the input is partial. A hand-typed cluster is taken as whole."""
    if not any(node.exported for node in snapshot.nodes.nodes):
        return []
    pods = list(coverage.cut) or list(islice(_missing_pods(snapshot, coverage, scheduler), 1))
    return [
        *(Omission("pods", evidence) for evidence in pods),
        *(Omission("nodes", evidence) for evidence in islice(_missing_nodes(snapshot, coverage), 1)),
        *(Omission("objects", evidence) for evidence in _missing_objects(snapshot, coverage)),
    ]


def partial_notice(omissions: Iterable[Omission]) -> str:
    """Returns the sentence that leads every answer from partial input. Empty if there are no omissions."""
    evidence = "; ".join(omission.evidence for omission in omissions)
    return evidence and f"The input looks partial, so these answers may be wrong: {evidence}."


def pods_unaccounted_for(snapshot: Snapshot) -> str:
    """Compares the pods with what their controllers report. A few differ in any export of a busy cluster."""
    present = Counter(pod.shape.owner.uid for pod in snapshot.pods.values() if pod.shape.owner)
    reported, missing = Counter[str](), Counter[str]()
    for controller in (found for kind in _OWNER_KINDS for found in snapshot.all(kind) if found.uid):
        count = controller.status.get("replicas") or controller.status.get("desiredNumberScheduled", 0)
        reported[controller.namespace] += count
        missing[controller.namespace] += max(0, count - present[controller.uid])
    empty = reported.keys() - {pod.namespace for pod in snapshot.pods.values()}
    if max(2, reported.total() / 2) <= missing.total() or sum(missing[namespace] for namespace in empty) > 1:
        return f"its controllers report {counted(reported.total(), 'pod')}, and it lacks {missing.total():,} of them"
    return ""


def _missing_pods(snapshot: Snapshot, coverage: Coverage, scheduler: Scheduler) -> Iterator[str]:
    if unaccounted := pods_unaccounted_for(snapshot):
        yield unaccounted
    exported = [pod for pod in snapshot.pods.values() if pod.uid]
    if not coverage.full and not any(pod.node_name for pod in exported):
        yield "it has only pending pods, so every node looks empty" if exported else "it has no exported pods"
    namespaces = {pod.namespace for pod in exported}
    everywhere = coverage.namespaces.get("Pod", ()) is None
    if len(namespaces) == 1 and not everywhere and not _usage_is_confirmed(snapshot, scheduler):
        yield f"it has the pods of one namespace only, {min(namespaces)}, as an export made without -A does"


def _usage_is_confirmed(snapshot: Snapshot, scheduler: Scheduler) -> bool:
    """Returns whether the real scheduler found as many nodes full as we do, which shows that no pod is missing."""
    short = (pod for pod in snapshot.pending.values() if "Insufficient" in refusal_of(pod))
    sample = list(islice(short, _MESSAGES_COMPARED))
    return len(sample) == _MESSAGES_COMPARED and all(
        scheduler.schedule(pod, snapshot).message == refusal_of(pod) for pod in sample
    )


def _missing_nodes(snapshot: Snapshot, coverage: Coverage) -> Iterator[str]:
    hosts = {pod.node_name for pod in snapshot.pods.values() if pod.uid and not pod.shape.terminating}
    absent = sorted(hosts - {""} - snapshot.nodes.row_of.keys())
    if len(absent) > coverage.full:  # the pods of a node that was just deleted outlive it by a minute
        yield f"pods run on {listing(absent)}, which it lacks"
    counts = [count for pod in snapshot.pending.values() if (count := nodes_counted(refusal_of(pod))) is not None]
    if not coverage.full and counts and min(counts) > snapshot.nodes.size:
        yield f"the real scheduler counts {counted(min(counts), 'node')}, and it has {snapshot.nodes.size:,}"


def _missing_objects(snapshot: Snapshot, coverage: Coverage) -> Iterator[str]:
    """Controllers are left out: they bear only on scores."""
    present = {*snapshot.kinds, *coverage.namespaces, *_OWNER_KINDS}
    needed = Counter(kind for pod in snapshot.pending.values() if pod.uid for kind in missing_kinds(pod.shape, present))
    if needed:
        pods, kinds = max(needed.values()), listing([KINDS[kind].plural for kind in needed], joint="or")
        yield f"it has no {kinds}, on which {counted(pods, 'pending pod')} {agreeing(pods, 'depends', 'depend')}"
