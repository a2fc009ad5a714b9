"""A pod: a shared shape, plus the few values that are its own.

`extras` holds the own values that most pods lack. It is stored, so its keys are fixed:

    labels                 labels that differ between replicas
    claims                 the claim name of each persistentVolumeClaim volume, in order
    pin                    the node that a DaemonSet's pod is tied to
    deletionTimestamp, conditions, resourceClaimStatuses    as in the manifest
"""

import hashlib
from typing import ClassVar
from weakref import WeakValueDictionary

import msgspec
from msgspec import Struct, structs

from scheduling.kube.manifest import Manifest, merge_patch, section
from scheduling.kube.placement import REQUIRED, NodeRules
from scheduling.kube.selectors import NODE_NAME_FIELD, node_terms
from scheduling.kube.shape import DEFAULT_SCHEDULER, ClaimUse, Shape

REPLICA_LABELS = frozenset(
    {"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "batch.kubernetes.io/job-completion-index"}
    | {"volcano.sh/task-index"}
)
_SHARED_METADATA = ("namespace", "annotations", "ownerReferences")
_SHARED_STATUS = (
    *("phase", "reason", "message", "containerStatuses", "initContainerStatuses", "resources", "allocatedResources"),
)
_CLAIM = "persistentVolumeClaim"
_SCHEDULER_RUNS = "schedviz/SchedulerRuns"  # a condition of ours, so that it is stored with the pod


class Pod(Struct, frozen=True, eq=False, gc=False):
    kind: ClassVar[str] = "Pod"

    key: str  # namespace/name
    name: str
    uid: str
    shape: Shape
    node_name: str = ""
    nominated_node: str = ""
    created: str = ""  # RFC 3339, or empty
    started: str = ""
    extras: Manifest | None = None

    @property
    def namespace(self) -> str:
        return self.shape.namespace

    @property
    def labels(self) -> dict[str, str]:
        return self.shape.labels

    @property
    def pending(self) -> bool:
        return not self.node_name and not self.shape.finished

    @property
    def is_starting(self) -> bool:
        """Whether a real pod is still Pending. A hand-typed one is Pending by default, and counts as running."""
        return bool(self.created) and self.shape.phase == "Pending"

    @property
    def is_ready(self) -> bool:
        """Trimming keeps the Ready condition only when it is false."""
        if not self.node_name or self.is_starting:
            return False
        return not self.extras or self.condition("Ready").get("status", "True") == "True"

    @property
    def is_rejected(self) -> bool:
        """Whether its kubelet refused it. Trimming keeps no other reason for a failure."""
        return self.shape.finished and "reason" in section(self.shape.manifest, "status")

    @property
    def shows_scheduler_runs(self) -> bool:
        """Whether its scheduler has written on it, or it is marked so. The API server writes SchedulingGated."""
        if not (self.extras and "conditions" in self.extras):
            return False
        written = self.condition("PodScheduled")
        return bool(self.condition(_SCHEDULER_RUNS) or (written and written.get("reason") != "SchedulingGated"))

    def marked_scheduler_runs(self) -> "Pod":
        """Returns a copy that shows its scheduler to be running, even once that scheduler's other pods are gone."""
        extras, mark = self.extras or {}, {"type": _SCHEDULER_RUNS, "status": "True"}
        return structs.replace(self, extras=extras | {"conditions": [*extras.get("conditions", ()), mark]})

    def condition(self, kind: str) -> Manifest:
        """Returns the status condition of that type, or an empty dict if there is none."""
        return next((entry for entry in (self.extras or {}).get("conditions", ()) if entry.get("type") == kind), {})

    def bound_to(self, node_name: str) -> "Pod":
        return structs.replace(self, node_name=node_name, nominated_node="")

    def nominated_to(self, node_name: str) -> "Pod":
        return structs.replace(self, nominated_node=node_name)

    def unplaced(self) -> "Pod":
        """Returns a copy of this pod as it was before the scheduler saw it."""
        manifest = merge_patch(self.manifest, {"metadata": {"deletionTimestamp": None}, "spec": {"nodeName": None}})
        claims = _present(resourceClaimStatuses=(self.extras or {}).get("resourceClaimStatuses"))
        pod = PodParser().parse(manifest | {"status": claims})
        return pod.marked_scheduler_runs() if self.node_name and pod.shape.scheduler_name != DEFAULT_SCHEDULER else pod

    @property
    def manifest(self) -> Manifest:
        extras, shared = self.extras or {}, self.shape.manifest
        metadata = shared["metadata"] | _present(
            name=self.name,
            uid=self.uid,
            labels=self.labels,
            creationTimestamp=self.created,
            deletionTimestamp=extras.get("deletionTimestamp"),
        )
        spec = self.shape.spec | _present(nodeName=self.node_name)
        if "claims" in extras:
            spec["volumes"] = _with_claim_names(spec["volumes"], extras["claims"])
        if "pin" in extras:
            spec = merge_patch(spec, {"affinity": {"nodeAffinity": {REQUIRED: node_pin(extras["pin"])}}})
        status = section(shared, "status") | _present(
            startTime=self.started,
            nominatedNodeName=self.nominated_node,
            conditions=extras.get("conditions"),
            resourceClaimStatuses=extras.get("resourceClaimStatuses"),
        )
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec} | _present(status=status)


class PodParser:
    """Makes pods that share a shape wherever they can. It remembers a shape only while a pod uses it."""

    def __init__(self) -> None:
        self._shapes: WeakValueDictionary[str, Shape] = WeakValueDictionary()

    def parse(self, manifest: Manifest) -> Pod:
        """Parses a trimmed, defaulted pod manifest."""
        metadata, spec, status = manifest["metadata"], section(manifest, "spec"), section(manifest, "status")
        shared, extras = _split(metadata, spec, status)
        return assemble(
            self.shape(_digest(shared), shared),
            metadata["name"],
            metadata.get("uid", ""),
            spec.get("nodeName", ""),
            status.get("nominatedNodeName", ""),
            metadata.get("creationTimestamp", ""),
            status.get("startTime", ""),
            extras or None,
        )

    def shape(self, digest: str, shared: Manifest, like: Shape | None = None) -> Shape:
        """Returns the cached shape or parses it. `like`, with the same namespace, spec and status, saves parsing."""
        shape = self._shapes.get(digest)
        if shape is None:
            shape = like.relabelled(digest, shared["metadata"]) if like else Shape.parse(digest, shared)
            self._shapes[digest] = shape
        return shape

    def relabelled(self, like: Shape, labels: dict[str, str], owners: list[Manifest] | None) -> Shape:
        """Returns the shape of a pod that differs from `like` only in its labels and owner references."""
        metadata = like.manifest["metadata"].copy()
        for key, value in (("ownerReferences", owners), ("labels", _shared_labels(labels) or None)):
            metadata.pop(key, None)
            if value is not None:
                metadata[key] = value
        shared = like.manifest | {"metadata": metadata}
        return self.shape(_digest(shared), shared, like)


def assemble(
    shape: Shape,
    name: str,
    uid: str,
    node_name: str,
    nominated_node: str,
    created: str,
    started: str,
    extras: Manifest | None,
) -> Pod:
    """Builds a pod from its stored parts. `shape` must come from `PodParser.shape`."""
    if extras:
        shape = _with_own_values(shape, name, extras, placed=bool(node_name))
    return Pod(f"{shape.namespace}/{name}", name, uid, shape, node_name, nominated_node, created, started, extras)


def node_pin(node_name: str) -> Manifest:
    """Returns the node selector with which the DaemonSet controller pins a pod to a node."""
    return {"nodeSelectorTerms": [{"matchFields": [{"key": NODE_NAME_FIELD, "operator": "In", "values": [node_name]}]}]}


def _with_own_values(shape: Shape, name: str, extras: Manifest, placed: bool) -> Shape:
    """Returns the shape with the per-pod values that plugins read: labels, deletion, claims and pinned node."""
    changes: Manifest = {}
    if "labels" in extras:
        changes["labels"] = shape.labels | extras["labels"]
    if "deletionTimestamp" in extras:
        changes["terminating"] = True
    if "claims" in extras:
        names = iter(extras["claims"])
        changes["claims"] = tuple(
            ClaimUse(next(names), False) if _CLAIM in volume else ClaimUse(f"{name}-{volume.get('name', '')}", True)
            for volume in shape.spec["volumes"]
            if _CLAIM in volume or "ephemeral" in volume
        )
    # Nothing reads a placed pod's node affinity, so a DaemonSet's placed pods keep one shape.
    if "pin" in extras and not placed:
        changes["node_rules"] = NodeRules(shape.node_rules.selector, node_terms(node_pin(extras["pin"])))
    return structs.replace(shape, base=shape, **changes) if changes else shape


def _split(metadata: Manifest, spec: Manifest, status: Manifest) -> tuple[Manifest, Manifest]:
    extras: Manifest = {}
    shared_metadata = {key: metadata[key] for key in _SHARED_METADATA if key in metadata}
    labels = section(metadata, "labels")
    if not REPLICA_LABELS.isdisjoint(labels):
        extras["labels"] = {key: value for key, value in labels.items() if key in REPLICA_LABELS}
    if labels := _shared_labels(labels):
        shared_metadata["labels"] = labels

    shared_spec = dict(spec)
    shared_spec.pop("nodeName", None)
    volumes = spec.get("volumes")
    if volumes and any(_CLAIM in volume or "ephemeral" in volume for volume in volumes):
        extras["claims"] = [volume[_CLAIM].get("claimName", "") for volume in volumes if _CLAIM in volume]
        shared_spec["volumes"] = _with_claim_names(volumes, [""] * len(extras["claims"]))
    if "affinity" in spec and (pin := _pinned_node(section(spec, "affinity", "nodeAffinity", REQUIRED))):
        extras["pin"] = pin
        shared_spec = merge_patch(shared_spec, {"affinity": {"nodeAffinity": {REQUIRED: None}}})

    if "deletionTimestamp" in metadata:
        extras["deletionTimestamp"] = metadata["deletionTimestamp"]
    for key in ("conditions", "resourceClaimStatuses"):
        if status.get(key):
            extras[key] = status[key]
    shared_status = {key: status[key] for key in _SHARED_STATUS if key in status}
    if any(_is_infeasible_resize(condition) for condition in extras.get("conditions", ())):
        shared_status["resize"] = "Infeasible"
    return {"metadata": shared_metadata, "spec": shared_spec, "status": shared_status}, extras


def _shared_labels(labels: dict[str, str]) -> dict[str, str]:
    if REPLICA_LABELS.isdisjoint(labels):
        return labels
    return {key: value for key, value in labels.items() if key not in REPLICA_LABELS}


def _digest(shared: Manifest) -> str:
    return hashlib.blake2b(msgspec.json.encode(shared, order="sorted"), digest_size=16).hexdigest()


def _is_infeasible_resize(condition: Manifest) -> bool:
    return condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"


def _pinned_node(required: Manifest) -> str:
    match required:
        case {"nodeSelectorTerms": [{"matchFields": [{"values": [str(name)]}]}]} if required == node_pin(name):
            return name
    return ""


def _with_claim_names(volumes: list[Manifest], names: list[str]) -> list[Manifest]:
    remaining = iter(names)
    return [v | {_CLAIM: v[_CLAIM] | {"claimName": next(remaining)}} if _CLAIM in v else v for v in volumes]


def _present(**values: object) -> Manifest:
    return {key: value for key, value in values.items() if value}
