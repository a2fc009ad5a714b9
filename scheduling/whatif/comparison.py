"""A what-if's result: the cluster before and after, and what became of each pod."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scheduling.engine.attempt import Attempt
from scheduling.engine.demand import is_extended
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import PodCount, Requested
from scheduling.kube.manifest import Manifest
from scheduling.kube.node import Node
from scheduling.kube.workloads import workload_of
from scheduling.text.words import counted, listing
from scheduling.whatif.scenario import WhatIf

_OUT_OF_SERVICE = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")
_NODE_RESOURCES = ("pods", "cpu", "memory")


class Reading:
    """How full each node is at one point."""

    def __init__(self, snapshot: Snapshot, release: Release) -> None:
        self.table = snapshot.nodes
        self.pending = len(snapshot.pending)
        self.placed = len(snapshot.pods) - self.pending
        offered = {name for node in self.table.nodes for name, amount in node.allocatable.items() if amount}
        resources = ("cpu", "memory", *sorted(filter(is_extended, offered)))
        self.requested = {name: snapshot.tally(Requested(name, release.accounting)).copy() for name in resources}
        self.requested["pods"] = snapshot.tally(PodCount()).copy()

    def totals(self) -> Manifest:
        """Resources are those of the nodes that take pods."""
        usable = np.array([_state(node) == "in service" for node in self.table.nodes], np.bool_)
        resources = {
            name: {
                "requested": sum(requested[usable].tolist()),
                "allocatable": sum(self.table.allocatable(name)[usable].tolist()),
            }
            for name, requested in self.requested.items()
        }
        counts = {"nodes": self.table.size, "nodes_in_service": int(usable.sum())}
        return {**counts, "placed": self.placed, "pending": self.pending, "resources": resources}

    def node(self, name: str) -> Manifest | None:
        row = self.table.row_of.get(name)
        if row is None:
            return None
        node = self.table.nodes[row]
        return {
            "state": _state(node),
            "requested": {resource: self.requested[resource].item(row) for resource in _NODE_RESOURCES},
            "allocatable": {resource: node.allocatable.get(resource, 0) for resource in _NODE_RESOURCES},
        }


class _Last(NamedTuple):
    outcome: str
    node: str | None
    message: str | None
    cause: str
    position: int


class Outcomes:
    """Shown every attempt of a what-if. A pod's last attempt counts."""

    def __init__(self, what_if: WhatIf) -> None:
        self._what_if = what_if
        self._last: dict[str, _Last] = {}
        self._preempted: list[Manifest] = []
        self.not_evaluated: dict[str, None] = {}
        self.attempts = 0

    def see(self, attempt: Attempt, cause: str = "") -> None:
        self._last[attempt.pod.key] = _Last(attempt.outcome, attempt.node, attempt.message, cause, self.attempts)
        self.attempts += 1
        if attempt.not_evaluated:
            self.not_evaluated |= dict.fromkeys(attempt.not_evaluated)
        if preemption := attempt.preemption:
            self._preempted += [
                {"pod": key, "by": attempt.pod.key, "node": preemption.node} for key in preemption.victims
            ]

    def all_fit(self, backlog: bool = True) -> bool:
        """Whether no pod is left without a node, and nothing is held up. `backlog` is the pods that were pending."""
        what_if = self._what_if
        left = (key for key in what_if.snapshot.pending if backlog or what_if.origin_of(key).kind != "backlog")
        return not (any(left) or what_if.blockers()) and all(each["complete"] for each in what_if.rollouts())

    def to_json(self, before: Reading, after: Reading, attempt_ids: Mapping[int, int] | None = None) -> Manifest:
        """`attempt` is an attempt's position in the run, or the id that `attempt_ids` has for that."""
        what_if = self._what_if
        pods = [self._pod(key, last, attempt_ids) for key, last in self._last.items() if key in what_if.snapshot.pods]
        pods.sort(key=lambda pod: pod["origin"] == "backlog")
        lists = {
            "unplaced": [pod for pod in pods if not pod["node"]],
            "placed": [pod for pod in pods if pod["node"]],
            "preempted": self._preempted,
            "lost": [{"pod": pod.key, "node": pod.node_name} for pod in what_if.cluster.lost],
            "blockers": what_if.blockers(),
            "rollouts": what_if.rollouts(),
            "nodes": _changed_nodes(before, after),
        }
        return {
            "summary": _summary(lists),
            "fits": self.all_fit(backlog=False),
            "changes": [change._asdict() for change in what_if.changes],
            "before": before.totals(),
            "after": after.totals(),
            "counts": {name: len(entries) for name, entries in lists.items()},
            **lists,
            "notes": [*what_if.notes, *(f"Not evaluated: {gap}" for gap in list(self.not_evaluated)[:20])],
        }

    def _pod(self, key: str, last: _Last, attempt_ids: Mapping[int, int] | None) -> Manifest:
        snapshot, origin = self._what_if.snapshot, self._what_if.origin_of(key)
        return {
            "pod": key,
            "workload": str(workload_of(snapshot.pods[key], snapshot.get) or ""),
            "origin": origin.kind,
            "was_on": origin.was_on or None,
            "outcome": last.outcome,
            "node": last.node,
            "message": last.message,
            **({"cause": last.cause} if last.cause else {}),
            "attempt": last.position if attempt_ids is None else attempt_ids.get(last.position),
        }


def _state(node: Node) -> str:
    if any(taint.key in _OUT_OF_SERVICE for taint in node.taints):
        return "down"
    return "cordoned" if node.unschedulable else "in service"


def _changed_nodes(before: Reading, after: Reading) -> list[Manifest]:
    """Those that were changed themselves come first."""
    nodes = []
    for name in sorted({*before.table.names, *after.table.names}):
        was, now = before.node(name), after.node(name)
        old, new = before.table.get(name), after.table.get(name)
        if was is None or now is None or old is None or new is None:
            change = "added" if was is None else "removed"
        elif was["state"] != now["state"]:
            change = now["state"]
        else:
            change = "taints" if old.taints != new.taints else "labels" if old.labels != new.labels else ""
        if change or was != now:
            nodes.append({"name": name, "change": change, "before": was, "after": now})
    return sorted(nodes, key=lambda node: not node["change"])


def _summary(lists: Mapping[str, list[Manifest]]) -> str:
    def among(name: str, backlog: bool) -> int:
        return sum((pod["origin"] == "backlog") == backlog for pod in lists[name])

    placed, unplaced = among("placed", False), among("unplaced", False)
    parts = []
    if blockers := [f"{each['kind']} {each['name']}" for each in lists["blockers"]]:
        parts.append(f"The drain is blocked by {listing(blockers, 2)}.")
    if stuck := [each["workload"] for each in lists["rollouts"] if not each["complete"]]:
        parts.append(f"The rollout of {listing(stuck, 2)} gets stuck.")
    if unplaced:
        parts.append(f"No node for {unplaced:,} of {counted(placed + unplaced, 'new or displaced pod')}.")
    elif placed:
        parts.append(f"Every new or displaced pod gets a node ({placed:,}).")
    elif backlog := len(lists["placed"]) + len(lists["unplaced"]):
        parts.append(f"{len(lists['placed']):,} of {counted(backlog, 'pending pod')} placed.")
    else:
        parts.append("No pod needs a node.")
    if (placed or unplaced) and (backlog := among("placed", True) + among("unplaced", True)):
        parts.append(f"Already pending: {among('placed', True):,} of {backlog:,} placed.")
    if lists["preempted"]:
        parts.append(f"{counted(len(lists['preempted']), 'pod')} preempted.")
    if lists["lost"]:
        parts.append(f"{counted(len(lists['lost']), 'pod')} without a controller lost for good.")
    return " ".join(parts)
