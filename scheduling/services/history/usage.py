"""Keeps each node's requested totals in step with its pods."""

from collections import defaultdict

from msgspec.json import decode

from scheduling.models import Cluster, NodeUsage
from scheduling.services.bulk import json_text
from scheduling.services.history.shapes import load_requests
from scheduling.services.history.version_writer import VersionedTable, VersionWriter

_USAGE = VersionedTable(NodeUsage, ("name",), ("requested",))


class UsageWriter:
    def __init__(self) -> None:
        self._moves: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)

    def count(self, revision: int, node_name: str, shape_id: int, sign: int) -> None:
        """Notes that a pod came to a node (1) or left it (-1). Call it in the order of the revisions."""
        self._moves[revision, node_name].append((shape_id, sign))

    def write(self, cluster: Cluster) -> None:
        requests = load_requests(shape_id for moves in self._moves.values() for shape_id, _ in moves)
        writer = VersionWriter(cluster, _USAGE, ((name,) for _, name in self._moves))
        for (revision, name), moves in self._moves.items():
            (before,) = writer.current.get((name,), ("{}",))
            old = decode(before)
            totals = defaultdict(int, old)
            for shape_id, sign in moves:
                totals["pods"] += sign
                for resource, amount in requests[shape_id].items():
                    totals[resource] += sign * amount
            new = {resource: amount for resource, amount in totals.items() if amount}
            if new and new != old:
                writer.open((name,), revision, (json_text(new),))
            elif old and not new:
                writer.close((name,), revision)
        writer.write()
