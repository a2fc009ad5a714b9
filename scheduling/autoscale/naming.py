"""Names for a group's new nodes."""

import re
from collections.abc import Iterator

from scheduling.autoscale.groups import NodeGroup
from scheduling.controllers.node_cloning import free_names
from scheduling.engine.snapshot import Snapshot


def node_stem(group: NodeGroup) -> str:
    """A group's name may be a URL, and a node's must be a DNS name."""
    return re.sub(r"[^a-z0-9]+", "-", group.name.rpartition("/")[2].lower()).strip("-") or "node"


def node_names(snapshot: Snapshot, group: NodeGroup) -> Iterator[str]:
    return free_names(snapshot, node_stem(group))
