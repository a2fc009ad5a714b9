"""Names for a group's new nodes."""

import re
from collections.abc import Iterator

from scheduling.autoscale.groups import NodeGroup
from scheduling.controllers.node_cloning import free_names
from scheduling.engine.snapshot import Snapshot


def node_stem(group: NodeGroup) -> str:
    """Returns the group's name as a DNS-safe prefix for node names. The group's name may be a URL."""
    return re.sub(r"[^a-z0-9]+", "-", group.name.rpartition("/")[2].lower()).strip("-") or "node"


def node_names(snapshot: Snapshot, group: NodeGroup) -> Iterator[str]:
    return free_names(snapshot, node_stem(group))


class NodeNames:
    """Like `node_names`, but it resumes after the names that were taken, so it is invalid once a node is removed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._starts: dict[NodeGroup, int] = {}

    def first(self, group: NodeGroup) -> str:
        name = next(self.of(group))
        self._starts[group] = int(name.rpartition("-")[2])
        return name

    def of(self, group: NodeGroup) -> Iterator[str]:
        return free_names(self._snapshot, node_stem(group), self._starts.get(group, 1))
