"""Finding the nodes and workloads that a change names."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import TypeVar

from scheduling.engine.node_table import NodeTable
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Requirement, Selector
from scheduling.kube.workloads import WorkloadRef

T = TypeVar("T")

_MOST_COMPARED = 5000


def nodes_named(table: NodeTable, target: str) -> list[Node]:
    """Finds nodes by a label selector (`pool=a,disk!=ssd`), or by names of nodes and node groups, with commas."""
    parts = [part.strip() for part in target.split(",") if part.strip()]
    if "=" in target:
        selector = Selector(tuple(map(_requirement, parts)))
        if found := [node for node in table.nodes if selector.matches(node.labels)]:
            return found
        raise InputError(f"no node has the labels {target}")
    named: dict[str, Node] = {}
    for name in parts or [target]:
        node = table.get(name.removeprefix("node/"))
        members = [node] if node else [node for node in table.nodes if node.pool == name]
        if not members:
            raise InputError(f"no node or node group is named {name}{_nearest(name, table.names)}")
        named |= {node.name: node for node in members}
    return list(named.values())


def nodes_in_zone(table: NodeTable, zone: str) -> list[Node]:
    if found := [node for node in table.nodes if node.zone == zone]:
        return found
    zones = sorted({node.zone for node in table.nodes} - {""})
    known = f"the zones are {', '.join(zones[:20])}" if zones else "no node has a zone label"
    raise InputError(f"no node is in zone {zone}; {known}")


def workload_named(workloads: Mapping[WorkloadRef, T], target: str) -> T:
    """Finds a workload by KIND/NAMESPACE/NAME. The kind and the namespace may be left out if only one matches."""
    found = [ref for ref in workloads if ref.key == target] or [ref for ref in workloads if is_named(ref, target)]
    if len(found) == 1:
        return workloads[found[0]]
    if found:
        raise InputError(f"{target} could be {' or '.join(map(as_target, found[:5]))}; say which")
    if not workloads:
        raise InputError(f"{target} was not found, as the cluster's data has no workloads; export them with the pods")
    raise InputError(f"no workload is named {target}{_nearest(target, [ref.key for ref in workloads])}")


def pod_named(pods: Mapping[str, Pod], target: str) -> Pod:
    """Finds a pod by NAMESPACE/NAME. The namespace may be left out if only one matches."""
    found = [pods[target]] if target in pods else [pod for pod in pods.values() if pod.name == target]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{target} could be {' or '.join(sorted(pod.key for pod in found)[:5])}; say which")
    name = target.rpartition("/")[2]
    namesakes = [pod.key for pod in pods.values() if pod.name == name]
    nearby = islice((key for key, pod in pods.items() if pod.name[:2] == name[:2]), _MOST_COMPARED)
    hint = f"; did you mean {namesakes[0]}?" if namesakes else _nearest(target, nearby)
    raise InputError(f"there is no pod {target}{hint}")


def as_target(workload: WorkloadRef) -> str:
    return f"{workload.qualified_kind.lower()}/{workload.key}"


def is_named(workload: WorkloadRef, target: str) -> bool:
    kind, _, rest = target.partition("/")
    return target in (workload.key, workload.name) or (
        rest in (workload.key, workload.name) and spells(kind, workload.qualified_kind)
    )


def spells(spelling: str, kind: str) -> bool:
    """Returns whether kubectl would take a word, such as `deploy` or `deployments.apps`, for this qualified kind."""
    word, _, group = spelling.lower().partition(".")
    if known := KINDS.get(kind):
        names, own_group = (known.kind.lower(), known.plural, known.short_name or None), known.group
    else:
        name, _, own_group = kind.lower().partition(".")
        names = (name, f"{name}s", None)
    return word in names and (not group or group.endswith(own_group))


def in_namespace(target: str, namespace: str) -> str:
    """Puts the namespace of `-n` into NAME or KIND/NAME. A target that has one stays as it is."""
    first, _, name = target.rpartition("/")
    if not (namespace and target) or "/" in first or first == namespace:
        return target
    return f"{first}/{namespace}/{name}".removeprefix("/")


def _requirement(part: str) -> Requirement:
    key, sign, value = part.replace("==", "=").partition("=")
    if not sign:
        return Requirement(part[1:], "DoesNotExist") if part.startswith("!") else Requirement(part, "Exists")
    return Requirement(key.removesuffix("!").strip(), "NotIn" if key.endswith("!") else "In", (value.strip(),))


def _nearest(name: str, names: Iterable[str]) -> str:
    close = get_close_matches(name[:300], list(names), n=1)
    return f"; did you mean {close[0]}?" if close else ""
