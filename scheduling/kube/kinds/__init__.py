"""The kinds that bear on scheduling. Each module here lists some in its `KINDS`."""

from collections.abc import Container
from types import MappingProxyType

from scheduling.discovery import modules_in
from scheduling.kube.kinds.kind import Kind, Readers
from scheduling.kube.manifest import qualified_kind
from scheduling.kube.shape import Shape

KINDS: MappingProxyType[str, Kind] = MappingProxyType(
    {kind.name: kind for module in modules_in(__name__) for kind in getattr(module, "KINDS", ())}
)
WORKLOAD_KINDS = tuple(name for name, kind in KINDS.items() if kind.template)


def kind_of(group: str, kind: str) -> Kind | None:
    """Finds a kind by its group and name. A hand-typed built-in one may give no group, or an outdated one."""
    found = KINDS.get(qualified_kind(group, kind))
    return found if found and (group == found.group or "." not in group) else None


def kinds_read_by(*readers: Readers) -> list[str]:
    """The kinds, other than nodes and pods, that attempts of such pods read."""
    return [name for name, kind in KINDS.items() if kind.read_by in readers and name not in ("Node", "Pod")]


def export_command(also: Container[str] = ()) -> str:
    """The kubectl command that exports everything. `also` adds the groups of optional kinds that a cluster serves."""
    kinds = (kind for kind in KINDS.values() if not kind.only_names and (not kind.optional or kind.group in also))
    return f"kubectl get {','.join(kind.resource for kind in kinds)} -A -o json > cluster.json"


def how_to_export(also: Container[str] = ()) -> str:
    return f"To export everything:\n  {export_command(also)}"


def is_full_export(kinds: Container[str]) -> bool:
    """Whether an input with these kinds asked for all of them. No cluster is without these, and few ask for them."""
    return all(kind in kinds for kind in ("Node", "Namespace", "PriorityClass"))


def missing_kinds(shape: Shape, present: Container[str]) -> list[str]:
    """The kinds that a pod refers to and that the input has none of."""
    needed = []
    if shape.claims:
        needed.append("PersistentVolumeClaim")
        if "StorageClass" not in present:
            needed.append("PersistentVolume")
    if shape.spec.get("resourceClaims"):
        needed += ["DeviceClass", "ResourceSlice"]
        if "ResourceClaimTemplate" not in present:
            needed.append("ResourceClaim")
    if any(term.namespace_selector and term.namespace_selector.requirements for term in shape.affinity_terms):
        needed.append("Namespace")
    owner = shape.owner
    if owner and owner.kind in ("ReplicaSet", "StatefulSet", "ReplicationController") and not shape.spread_constraints:
        needed.append(owner.kind)  # its selector drives the default spreading
    return [kind for kind in needed if kind not in present]
