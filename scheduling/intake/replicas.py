"""The quick way to read a pod: as a replica of one that has been read in full.

Only the pod's own values are decoded. All else that is kept stays text, and the same text means the same shape.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import DecodeError, Meta, Raw, Struct
from msgspec.json import Decoder, encode

from scheduling.intake.duplicate_keys import may_repeat_a_key
from scheduling.intake.known_fields import KnownFields
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import REPLICA_LABELS, Pod, assemble
from scheduling.kube.schema.fields import Field, ListOf, Record
from scheduling.kube.schema.pod import POD
from scheduling.kube.schema.scalars import NAME_PATTERN, TEXT, USUAL_TIME
from scheduling.kube.shape import Shape

_NAMED = (Annotated[str, Meta(min_length=1)],)


class Outline(Struct, gc=False):
    # Both are equal for pods of one shape, if their extras prove right.
    labelling: bytes  # the labels and the owners, which a batch job's pods do not share with those of the next
    body: bytes
    name: str
    uid: str
    node_name: str
    nominated_node: str
    created: str
    started: str
    extras: Manifest | None
    version: str
    newest: str
    metadata: bytes  # the labels, with this pod's own values, and the owners, as JSON

    def pod(self, shape: Shape) -> Pod:
        return assemble(
            shape, self.name, self.uid, self.node_name, self.nominated_node, self.created, self.started, self.extras
        )


def _record(part: Field, *path: str) -> Record:
    for key in path:
        assert isinstance(part, Record)
        part = part.fields[key]
        part = part.item if isinstance(part, ListOf) else part
    assert isinstance(part, Record)
    return part


def _all_but(record: Record, *own: str) -> Callable[[Any], Any]:
    return attrgetter(*(key for key in record.fields if key not in own))


_METADATA, _SPEC, _STATUS = (_record(POD, key) for key in ("metadata", "spec", "status"))
_CONTAINER, _VOLUME = _record(_SPEC, "containers"), _record(_SPEC, "volumes")
_CLAIM = _record(_VOLUME, "persistentVolumeClaim")
_CONTAINER_STATUS, _CONDITION = _record(_STATUS, "containerStatuses"), _record(_STATUS, "conditions")
_STATE = _record(_CONTAINER_STATUS, "state")
_STATE_REASON = _record(_STATE, "waiting")
_ANNOTATIONS_KEPT = _record(_METADATA, "annotations").fields.keys()
_MANAGED_FIELDS = Record(
    dict.fromkeys(("apiVersion", "fieldsType", "fieldsV1", "manager", "operation", "subresource", "time"), TEXT)
)

_of_metadata = _all_but(_METADATA, "name", "uid", "creationTimestamp", "labels", "ownerReferences")
_of_spec = _all_but(_SPEC, "nodeName", "affinity", "containers", "initContainers", "volumes")
_of_container = _all_but(_CONTAINER)
_of_volume = _all_but(_VOLUME, "name", "persistentVolumeClaim")
_of_claim = _all_but(_CLAIM, "claimName")
_of_status = _all_but(
    _STATUS, "nominatedNodeName", "startTime", "conditions", "containerStatuses", "initContainerStatuses"
)
_all_but_state = _all_but(_CONTAINER_STATUS, "state")
_of_condition = _all_but(_CONDITION, "message", "lastTransitionTime")
_transition_time, _time = attrgetter("lastTransitionTime"), attrgetter("time")
_NO_SOURCE = (None,) * (len(_VOLUME.fields) - 2)


class Outliner:
    def __init__(self, known_fields: KnownFields) -> None:
        level, text, optional = known_fields.level, (str, ""), (str, None)

        def listed(record: Record, default: object = (), **typed: tuple[Any, ...]) -> tuple[Any, object]:
            return list[level(record, **typed)], default  # type: ignore[misc]

        metadata = level(
            _METADATA,
            name=(Annotated[str, Meta(pattern=NAME_PATTERN)],),
            uid=text,
            resourceVersion=text,
            creationTimestamp=optional,
            labels=(dict[str, str], None),
            annotations=(dict[str, Raw], None),
            managedFields=listed(_MANAGED_FIELDS, time=(str | None, None)),
        )
        reason = level(_STATE_REASON, reason=optional), None
        state = level(_STATE, waiting=reason, terminated=reason), None
        containers, statuses = listed(_CONTAINER, None), listed(_CONTAINER_STATUS, state=state)
        claim = level(_CLAIM, claimName=_NAMED)
        volumes = listed(_VOLUME, name=_NAMED, persistentVolumeClaim=(claim, None))
        spec = level(_SPEC, nodeName=text, containers=containers, initContainers=containers, volumes=volumes)
        condition = dict.fromkeys(_CONDITION.fields, optional) | {"status": (Literal["True", "False", "Unknown"], None)}
        status = level(
            _STATUS,
            nominatedNodeName=text,
            startTime=optional,
            conditions=listed(_CONDITION, **condition),
            containerStatuses=statuses,
            initContainerStatuses=statuses,
        )
        pod = level(
            POD,
            apiVersion=(Literal["v1"], ""),
            kind=(Literal["Pod"], ""),
            metadata=(metadata,),
            spec=(spec,),
            status=(status, None),
        )
        self._decode = Decoder(pod).decode
        self._no_status = status()

    def outline(self, data: bytes, listed_as: str) -> Outline | None:
        """Outlines a pod, or returns None if it is no plainly written pod. Check `extras`, a guess, once per body."""
        try:
            pod = self._decode(data)
        except (DecodeError, UnicodeDecodeError, RecursionError):
            return None
        if (pod.kind or listed_as) != "Pod":
            return None
        if len(again := encode(pod)) != len(data) and may_repeat_a_key(data, again):  # equal length: no key was lost
            return None
        metadata, spec, status = pod.metadata, pod.spec, pod.status or self._no_status
        if annotations := metadata.annotations:
            metadata.annotations = {key: annotations[key] for key in _ANNOTATIONS_KEPT if key in annotations} or None
        extras: Manifest = {}
        own = [metadata.name, metadata.uid, spec.nodeName, status.nominatedNodeName]
        if not REPLICA_LABELS.isdisjoint(labels := metadata.labels or {}):
            extras["labels"] = {key: labels[key] for key in sorted(REPLICA_LABELS.intersection(labels))}
            own += extras["labels"].values()
            labels = labels | dict.fromkeys(extras["labels"])
        shared = (
            _of_metadata(metadata),
            _of_spec(spec),
            spec.containers and [*map(_of_container, spec.containers)],
            spec.initContainers and [*map(_of_container, spec.initContainers)],
            _shared_volumes(spec.volumes, extras, own),
            _of_status(status),
            [*map(_of_container_status, status.containerStatuses)],
            [*map(_of_container_status, status.initContainerStatuses)],
            [*map(_of_condition, status.conditions)],
        )
        affinity = bytes(spec.affinity or b"")
        if b"matchFields" in affinity and b"\\" not in affinity and affinity.count(pin := encode(spec.nodeName)) == 1:
            extras["pin"], affinity = spec.nodeName, affinity.replace(pin, b"\0")

        created, started = metadata.creationTimestamp, status.startTime
        times = {created, started, *map(_transition_time, status.conditions), *map(_time, metadata.managedFields)}
        times.discard(None)
        if "{" in (text := "".join(own)) or "\0" in text or not all(map(USUAL_TIME.match, times)):
            return None  # perhaps an error, which full validation will report
        return Outline(
            encode((labels, metadata.ownerReferences)),
            encode(shared) + affinity,
            metadata.name,
            metadata.uid,
            spec.nodeName,
            status.nominatedNodeName,
            created or "",
            started or "",
            extras or None,
            metadata.resourceVersion,
            max(times) if times else "",
            encode({"labels": metadata.labels, "ownerReferences": metadata.ownerReferences}),
        )


def _of_container_status(container: Any) -> tuple[object, ...]:
    """Leaves out the times in a container's state, which differ in every pod."""
    state = container.state
    reasons = state and (state.waiting and state.waiting.reason, state.terminated and state.terminated.reason)
    return _all_but_state(container), reasons


def _shared_volumes(volumes: list[Any], extras: Manifest, own: list[str]) -> list[object]:
    """Returns the volume fields that replicas share. Adds claim names to `extras`, and all omitted text to `own`."""
    shared: list[object] = []
    for volume in volumes:
        sources, claim = _of_volume(volume), volume.persistentVolumeClaim
        if claim:
            extras.setdefault("claims", []).append(claim.claimName)
            own.append(claim.claimName)
        elif volume.ephemeral:
            extras.setdefault("claims", [])
        if claim or sources != _NO_SOURCE:
            shared.append((volume.name, sources, claim and _of_claim(claim)))
        else:
            own.append(volume.name)  # it is dropped, and a token's has a random name
    return shared
