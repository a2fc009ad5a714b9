"""The node groups that can grow: from node labels, the autoscaler's status and a node-groups file."""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from scheduling.autoscale.groups_file import GroupConfig
from scheduling.autoscale.similar_nodes import similar_groups
from scheduling.autoscale.status import NOT_READY, ReportedGroup, config_map, reported_groups
from scheduling.autoscale.templates import TemplateBuilder
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.node import Node
from scheduling.text.words import counted, listing


@dataclass(frozen=True, slots=True, eq=False)
class NodeGroup:
    name: str
    size: int = 0
    max_size: int | None = None
    price: float | None = None  # of one node for one hour
    exists: bool = True  # false for one that the provider would have to create
    ids: tuple[str, ...] = ()  # the autoscaler's own names for it
    obstacle: str = ""
    members: Sequence[Node] = ()
    templates: Sequence[NodeTemplate] = ()  # one for each zone

    @property
    def id(self) -> str:
        return self.ids[0] if len(self.ids) == 1 else self.name


@dataclass(slots=True)
class Discovery:
    groups: list[NodeGroup] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def discover(snapshot: Snapshot, stated: Sequence[GroupConfig] = ()) -> Discovery:
    """Finds the node groups. With a file, only those that it names may grow, and the cluster fills in the rest."""
    found, templates, nodes = Discovery(), TemplateBuilder(snapshot), snapshot.nodes.nodes
    labelled = defaultdict(list)
    for node in nodes:
        if node.node_group:
            labelled[node.node_group].append(node)
    known = {name: NodeGroup(name, len(members), members=members) for name, members in sorted(labelled.items())}
    reported = _as_reported(known, _status(snapshot, found.notes), nodes)
    if stated:
        groups = [_as_stated(each, known | reported, nodes, templates) for each in stated]
        in_file = {node.name for group in groups for node in group.members}
        if unused := [name for name, group in known.items() if group.members[0].name not in in_file]:
            found.notes.append(f"Left as they are, since the node-groups file does not name them: {listing(unused)}.")
    else:
        groups = _without_file(known, reported, nodes, found.notes)
    for group in groups:
        own = group.templates or templates.sampled(group.members)
        found.groups.append(replace(group, templates=own, obstacle=group.obstacle if own else NOT_READY))
        if not group.templates and len({node.allocatable.get("cpu") for node in group.members}) > 1:
            usual = "its most common kind in their zone, or the smallest of those"
            found.notes.append(f"{group.name} has nodes of several sizes. New ones are taken to be of {usual}.")
        if group.ids and (coming := group.size - len(group.members)) > 0 and group.members:
            found.notes.append(f"{group.name} has {counted(coming, 'node')} on the way, which no pod is counted on.")
    if unbounded := [group.name for group in groups if group.max_size is None]:
        found.notes.append(f"No maximum size is known for {listing(unbounded)}.")
    found.notes += templates.notes
    return found


def after_losses(group: NodeGroup, nodes: NodeTable, lost_zones: Container[str]) -> NodeGroup:
    """Returns the group without the members that were removed, and unable to grow in a zone that is lost."""
    members = [node for node in group.members if node.name in nodes.row_of]
    templates = [template for template in group.templates if template.node.zone not in lost_zones]
    obstacle = group.obstacle if templates or not group.templates else "it has no zone left to grow in"
    size = max(group.size - len(group.members) + len(members), 0)
    return replace(group, size=size, members=members, templates=templates, obstacle=obstacle)


def _status(snapshot: Snapshot, notes: list[str]) -> list[ReportedGroup]:
    status = config_map(snapshot, "cluster-autoscaler-status")
    try:
        return reported_groups(status.manifest["data"].get("status", "")) if status else []
    except InputError as error:
        notes.append(f"ConfigMap cluster-autoscaler-status cannot be read, so it is not used: {error}")
        return []


def _without_file(
    known: Mapping[str, NodeGroup], reported: Mapping[str, NodeGroup], nodes: Sequence[Node], notes: list[str]
) -> list[NodeGroup]:
    if empty := [name for name, group in reported.items() if not group.members]:
        notes.append(f"No node was found of {listing(empty)}; give a template in a node-groups file.")
    if reported and not empty:
        taken = {node.name for group in reported.values() for node in group.members}
        if fixed := [name for name, group in known.items() if group.members[0].name not in taken]:
            notes.append(f"Left as they are, since the autoscaler does not manage them: {listing(fixed)}.")
        return list(reported.values())
    taken = {node.name for group in reported.values() for node in group.members}
    groups = {name: group for name, group in known.items() if group.members[0].name not in taken} | dict(reported)
    if any(group.members for group in groups.values()):
        return list(groups.values())
    notes.append(
        "No node says which group it is in, so like nodes stand in for groups. A node-groups file names the real ones."
    )
    return [
        *(NodeGroup(name, len(like), members=like) for name, like in similar_groups(nodes).items()),
        *groups.values(),
    ]


def _as_reported(
    known: Mapping[str, NodeGroup], entries: Sequence[ReportedGroup], nodes: Sequence[Node]
) -> dict[str, NodeGroup]:
    """Builds groups from the autoscaler's status. Its ids contain a group's label value or prefix its node names."""
    by_name = defaultdict(list)
    for entry in entries:
        by_name[_label_in(entry.id, list(known)) or entry.id].append(entry)
    groups, unlabelled = {}, _members_by_name(by_name, nodes)
    for name, parts in by_name.items():
        members = known[name].members if name in known else unlabelled.get(name, [])
        able = [part for part in parts if not part.obstacle] or parts
        size = sum(part.target for part in parts)
        room = sum(max(part.max_size - part.target, 0) for part in able)
        ids = tuple(part.id for part in parts)
        groups[name] = NodeGroup(name, size, size + room, ids=ids, obstacle=able[0].obstacle, members=members)
    return groups


def _members_by_name(names: Collection[str], nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """Assigns each node to the group named by its pool, or else to the longest name that prefixes its own."""
    stems = sorted(((name.rpartition("/")[2].removesuffix("grp"), name) for name in names), reverse=True)
    members = defaultdict(list)
    for node in nodes:
        begun = (name for stem, name in stems if stem and node.name.startswith(stem))
        members[node.pool if node.pool in names else next(begun, "")].append(node)
    return members


def _label_in(group_id: str, labels: Sequence[str]) -> str:
    last = group_id.rpartition("/")[2]
    within = [label for label in labels if re.search(rf"(?<![a-zA-Z0-9]){re.escape(label)}(?![a-zA-Z0-9])", last)]
    machine_sets = [
        label for label in labels if group_id.startswith("MachineDeployment/") and label.rpartition("-")[0] == last
    ]
    return max(within or machine_sets, key=len, default="")


def _as_stated(
    stated: GroupConfig, known: Mapping[str, NodeGroup], nodes: Sequence[Node], templates: TemplateBuilder
) -> NodeGroup:
    name = stated.name
    group = known.get(name) or next((group for group in known.values() if name in group.ids), None)
    if group is None:
        members = [node for node in nodes if node.pool == name]
        if not members and not stated.template:
            members = similar_groups(nodes).get(name, [])
        group = NodeGroup(name, len(members), members=members)
    if not group.members and not stated.template:
        names = sorted({node.pool for node in nodes} - {""})
        there = f"; the cluster has {listing(names, 10)}" if names else ""
        raise InputError(f"node group {name} has no node in the cluster, so it needs a template{there}")
    return replace(
        group,
        name=name,
        size=group.size if stated.size is None else stated.size,
        max_size=group.max_size if stated.max_size is None else stated.max_size,
        price=stated.price,
        exists=stated.exists,
        templates=[templates.stated(stated.template, group.members)] if stated.template else (),
    )
