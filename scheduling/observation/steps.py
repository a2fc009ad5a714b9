"""A step is one change to one object. Some steps reveal a decision of the scheduler."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduling.engine.plugins.default_preemption import is_marked_as_victim
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.volumes.claims import SELECTED_NODE
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Resource, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.observation.write_runs import WriteRun

KindAndKey = tuple[str, str]  # kind, key

_FAILURE_REASONS = ("Unschedulable", "SchedulerError")
_AFTER_THE_CHOICE = ("running PreBind plugin", "running Bind plugin")  # errors that say nothing of the nodes
_CLOCK_READING = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.\d]*(?: \S+ \w+)?(?: m=\S+)?")


@dataclass(slots=True, eq=False)
class Decision:
    """A real decision. A binding has `node`, a failure has `message`, and a preemption also `nominated_node`."""

    pod: Pod  # as it was just before
    node: str = ""
    message: str = ""
    nominated_node: str = ""
    queued: int | None = None  # its place among new pods, if this was its first attempt
    run: WriteRun | None = None  # None if another scheduler made it
    waits_for_volume: bool = False  # the binding comes later
    # These are learnt later, from events and from the victims' own changes.
    happened: float | None = None
    victims: dict[str, Pod] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class WatchStep:
    identity: KindAndKey
    before: KubeObject | None
    after: KubeObject | None
    time: float  # when it was learnt
    decision: Decision | None = None
    actual: Pod | None = None  # the pod as the API server has it, where `after` only holds its node

    @property
    def own_decision(self) -> Decision | None:
        """Its decision, unless another scheduler made it. To ours, that is a change like any other."""
        return self.decision if self.decision and self.decision.run else None

    @property
    def matters(self) -> bool:
        """Returns whether this step could affect a decision about another pod."""
        kind, before, after = self.identity[0], self.before, self.after
        if kind == "Pod":
            return _footprint(before) != _footprint(after)
        read_by = KINDS[kind].read_by
        if read_by == "selected" and isinstance(before, Resource) and isinstance(after, Resource):
            return before.spec.get("selector") != after.spec.get("selector")
        return read_by != "none"

    @property
    def victim(self) -> Pod | None:
        """Returns the pod that this step marks for preemption, or None."""
        return self.after if isinstance(self.after, Pod) and _marked(self.after) and not _marked(self.before) else None

    def reservations(self) -> set[str]:
        """Returns the claim keys and pod UIDs that this step reserves before a binding. See `reservations_for`."""
        return _reserved(self.after) - _reserved(self.before) if self.before else set()


def identity_of(obj: KubeObject) -> KindAndKey:
    return obj.kind, obj.key


def reservations_for(pod: Pod) -> list[str]:
    return [pod.uid, *(f"{pod.namespace}/{claim.name}" for claim in pod.shape.claims)]


def failure_of(pod: Pod) -> str:
    condition = pod.condition("PodScheduled")
    return str(condition.get("message", "")) if condition.get("reason") in _FAILURE_REASONS else ""


def decision_between(before: KubeObject | None, after: KubeObject | None) -> Decision | None:
    if not (isinstance(before, Pod) and isinstance(after, Pod) and before.uid == after.uid and before.pending):
        return None
    if after.node_name:
        # Since 1.35 a slow binding is announced by a nomination, which then is no cause of the choice.
        return Decision(before if failure_of(before) else before.nominated_to(""), node=after.node_name)
    if (message := failure_of(after)).startswith(_AFTER_THE_CHOICE):
        return None
    # A nomination can outlast its attempt. The message tells whether this one preempted.
    preempts = "preemption: " not in message or "found a potential placement" in message
    nominated = after.nominated_node if preempts else ""
    if message and (message != failure_of(before) or nominated not in ("", before.nominated_node)):
        return Decision(before, message=message, nominated_node=nominated)
    return None


def is_heartbeat(before: KubeObject, after: KubeObject) -> bool:
    """Returns whether the update changed none of the fields that schedviz keeps."""
    return _content(before) == _content(after)


def apply(snapshot: Snapshot, done: Iterable[WatchStep], undone: Iterable[WatchStep] = ()) -> None:
    """Undoes `undone` and applies `done`, both oldest first, in one update, as node changes rebuild the table."""
    put, remove = net_effect(done, undone)
    if put or remove:
        snapshot.update(put, remove)


def net_effect(
    done: Iterable[WatchStep], undone: Iterable[WatchStep] = ()
) -> tuple[list[KubeObject], list[KubeObject]]:
    """Returns the objects to put and to remove, so as to undo `undone` and then apply `done`."""
    moves = [(step.identity, step.after, step.before) for step in undone][::-1]
    moves += [(step.identity, step.before, step.after) for step in done]
    first = {identity: old for identity, old, _ in reversed(moves)}
    last = {identity: new for identity, _, new in moves}
    gone = (first[identity] for identity, new in last.items() if new is None)
    return [new for new in last.values() if new], [old for old in gone if old]


def _content(obj: KubeObject) -> object:
    if isinstance(obj, Pod):
        return obj.uid, obj.shape.digest, obj.node_name, obj.nominated_node, obj.created, obj.started, obj.extras
    if obj.kind == "ConfigMap":  # the autoscaler rewrites the times in its status every few seconds
        return obj.uid, {key: _CLOCK_READING.sub("", text) for key, text in section(obj.manifest, "data").items()}
    return obj.manifest


def _footprint(pod: KubeObject | None) -> tuple[object, ...]:
    if not isinstance(pod, Pod) or pod.shape.finished or not (pod.node_name or pod.nominated_node):
        return ()
    return pod.uid, pod.node_name or (pod.nominated_node,), pod.shape.terminating, pod.labels, pod.shape.spec


def _marked(pod: KubeObject | None) -> bool:
    return isinstance(pod, Pod) and is_marked_as_victim(pod)


def _reserved(obj: KubeObject | None) -> set[str]:
    if not isinstance(obj, Resource):
        return set()
    if obj.kind == "PersistentVolumeClaim" and SELECTED_NODE in obj.annotations:
        return {obj.key}
    if obj.kind == "PersistentVolume" and (claim := obj.spec.get("claimRef")):
        return {f"{claim.get('namespace')}/{claim.get('name')}"}
    return {user.get("uid", "") for user in obj.status.get("reservedFor", ())}
