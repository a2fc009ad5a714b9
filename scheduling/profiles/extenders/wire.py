"""kube-scheduler's requests to an extender, and its reading of the replies."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from scheduling.engine.errors import SchedulingError
from scheduling.engine.extender import DROPPED
from scheduling.kube.errors import printable
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.profiles.decoding import quoted
from scheduling.profiles.extenders.calls import ExtenderCall
from scheduling.profiles.extenders.config import ExtenderConfig

T = TypeVar("T")
_LONGEST_TEXT = 1024
_LARGEST_NUMBER = 2**24  # far above any real score, and small enough that weighted totals cannot wrap


def request_for(extender: ExtenderConfig, question: ExtenderCall) -> Manifest:
    pod, cached = _with_uid(question.pod), extender.node_cache_capable
    if question.verb == "preempt":
        victims = {
            name: {
                "Pods": [{"UID": _uid(victim)} if cached else _with_uid(victim) for victim in pods],
                "NumPDBViolations": violations,
            }
            for name, (pods, violations) in question.candidates.items()
        }
        return {
            "Pod": pod,
            "NodeNameToVictims": None if cached else victims,
            "NodeNameToMetaVictims": victims if cached else None,
        }
    if cached:
        return {"Pod": pod, "Nodes": None, "NodeNames": [node.name for node in question.nodes]}
    return {"Pod": pod, "Nodes": {"metadata": {}, "items": [n.manifest for n in question.nodes]}, "NodeNames": None}


def answer_from(extender: ExtenderConfig, question: ExtenderCall, reply: Any) -> Manifest:
    read = {"filter": _filtered, "prioritize": _scores, "preempt": _victims}[question.verb]
    try:
        return read(extender, question, reply)
    except _MalformedError as error:
        raise SchedulingError(f"the {question.verb} reply of extender {extender.name} is malformed: {error}") from None


class _MalformedError(Exception):
    pass


def _filtered(extender: ExtenderConfig, question: ExtenderCall, reply: Any) -> Manifest:
    if error := _field(reply, "Error", str):
        raise SchedulingError(_text(error))
    asked = {node.name for node in question.nodes}
    survivors = _survivors(extender, reply)
    if stranger := next((name for name in survivors if name not in asked), None):
        raise SchedulingError(
            f"extender {quoted(extender.name)} claims a filtered node {quoted(stranger)} "
            "which is not found in the input node list"
        )
    faults = dict.fromkeys(asked - set(survivors), (DROPPED.reason, DROPPED.unresolvable))
    for field, unresolvable in (("FailedNodes", False), ("FailedAndUnresolvableNodes", True)):
        for name, reason in (_field(reply, field, dict) or {}).items():
            if name in faults:
                faults[name] = (_text(_typed(reason, str, field) or ""), unresolvable)
    groups: dict[tuple[str, bool], list[str]] = {}
    for name in sorted(faults):
        groups.setdefault(faults[name], []).append(name)
    return {"failed": [[*fault, names] for fault, names in groups.items()]}


def _survivors(extender: ExtenderConfig, reply: Any) -> list[str]:
    names: Iterable[Any] | None = _field(reply, "NodeNames", list) if extender.node_cache_capable else None
    if names is None:
        nodes = _field(_field(reply, "Nodes", dict), "items", list) or ()
        names = [_field(_field(node, "metadata", dict), "name", str) for node in nodes]
    return [_typed(name, str, "a node's name") or "(no name)" for name in names]


def _scores(extender: ExtenderConfig, question: ExtenderCall, reply: Any) -> Manifest:
    scores: Counter[str | None] = Counter()
    for entry in _typed(reply, list, "the reply") or ():
        scores[_field(entry, "Host", str)] += _field(entry, "Score", int) or 0
    return {"scores": {node.name: _bounded(scores[node.name], "Score") for node in question.nodes if scores[node.name]}}


def _victims(extender: ExtenderConfig, question: ExtenderCall, reply: Any) -> Manifest:
    chosen, snapshot = {}, question.snapshot
    for name, entry in (_field(reply, "NodeNameToMetaVictims", dict) or {}).items():
        if snapshot is None or name not in snapshot.nodes.row_of:
            raise SchedulingError(f"nodeinfo not found for node name {quoted(name)}")
        key_of = {_uid(pod): pod.key for pod in snapshot.pods_on(name)}
        uids = [_field(victim, "UID", str) or "" for victim in _field(entry, "Pods", list) or ()]
        if unknown := [uid for uid in uids if uid not in key_of]:
            raise SchedulingError(
                f"extender: {extender.name} claims to preempt pod (UID: {_text(unknown[0])}) on node: {name}, "
                "but the pod is not found on that node"
            )
        violations = _bounded(_field(entry, "NumPDBViolations", int) or 0, "NumPDBViolations")
        if uids:
            chosen[name] = [[key_of[uid] for uid in uids], violations]
        elif not extender.ignorable:
            raise SchedulingError(f"expected at least one victim pod on node {quoted(name)}")
    return {"victims": chosen}


def _field(holder: Any, name: str, kind: type[T]) -> T | None:
    """Reads a field as Go's JSON decoder does: the name is case-insensitive, and null means absent."""
    fields = _typed(holder, dict, f"what holds {name}") or {}
    return _typed(next((fields[key] for key in reversed(fields) if key.lower() == name.lower()), None), kind, name)


def _typed(value: Any, kind: type[T], name: str) -> T | None:
    if value is None or type(value) is kind:
        return value
    expected = {dict: "an object", list: "an array", str: "a string", int: "an integer"}
    raise _MalformedError(f"{name} must be {next(text for key, text in expected.items() if key is kind)}")


def _bounded(number: int, name: str) -> int:
    if abs(number) > _LARGEST_NUMBER:
        raise _MalformedError(f"{name} is beyond {_LARGEST_NUMBER}")
    return number


def _text(text: str) -> str:
    return printable(text[:_LONGEST_TEXT])


def _uid(pod: Pod) -> str:
    """Returns the pod's UID, or its key if it was hand-typed without one. Replies name victims only by UID."""
    return pod.uid or pod.key


def _with_uid(pod: Pod) -> Manifest:
    manifest = pod.manifest
    return manifest | {"metadata": manifest["metadata"] | {"uid": _uid(pod)}}
