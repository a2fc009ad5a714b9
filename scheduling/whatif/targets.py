"""Finding the nodes and workloads that a change names."""

from collections.abc import Iterable
from difflib import get_close_matches

from scheduling.engine.node_table import NodeTable
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import kind_described
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.selectors import Requirement, Selector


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


def workload_named(workloads: Iterable[Resource], target: str) -> Resource:
    """Finds a workload by KIND/NAMESPACE/NAME. The kind and the namespace may be left out if only one matches."""
    workloads = list(workloads)
    found = [workload for workload in workloads if is_named(workload, target)]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"{target} could be {' or '.join(map(as_target, found[:5]))}; say which")
    if not workloads:
        raise InputError(f"{target} was not found, as the cluster's data has no workloads; export them with the pods")
    raise InputError(f"no workload is named {target}{_nearest(target, [workload.key for workload in workloads])}")


def as_target(workload: Resource) -> str:
    return f"{workload.kind.lower()}/{workload.key}"


def is_named(workload: Resource, target: str) -> bool:
    kind, _, rest = target.partition("/")
    known, (spelling, _, group) = kind_described(workload), kind.lower().partition(".")
    is_kind = spelling in (known.kind.lower(), known.plural, known.short_name or None) and group.endswith(
        known.group if group else ""
    )
    if is_kind and rest in (workload.key, workload.name):
        return True
    return target in (workload.key, workload.name)


def _requirement(part: str) -> Requirement:
    key, sign, value = part.replace("==", "=").partition("=")
    if not sign:
        return Requirement(part[1:], "DoesNotExist") if part.startswith("!") else Requirement(part, "Exists")
    return Requirement(key.removesuffix("!").strip(), "NotIn" if key.endswith("!") else "In", (value.strip(),))


def _nearest(name: str, names: Iterable[str]) -> str:
    close = get_close_matches(name[:300], list(names), n=1)
    return f"; did you mean {close[0]}?" if close else ""
