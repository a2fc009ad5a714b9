"""What was done to a cluster's objects between two revisions, each change with the version before it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from operator import itemgetter
from typing import Any

from msgspec.json import decode

from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, NodeVersion, ObjectVersion, PodVersion
from scheduling.replay.root_causes.suspects import Edit
from scheduling.services import bulk
from scheduling.services.archive import Selection, select
from scheduling.services.history.revisions import origins
from scheduling.services.history.rows import WHOLE_POD, build_whole_pods

_MOST_ROWS = 20_000  # of each sort, the newest
_KEY = ("name", "namespace", "kind")


class EditReader:
    """Reads the changes after one revision, up to another."""

    def __init__(self, cluster: Cluster, after: int, revision: int, most: int = _MOST_ROWS) -> None:
        self._cluster, self._span, self._most = cluster, (after + 1, revision), most
        self._pods, self._objects = select(PodVersion, cluster), select(ObjectVersion, cluster)

    def of_nodes(self) -> list[Edit[Node]]:
        rows = select(NodeVersion, self._cluster)
        old, new = (
            {(number, name): text for number, name, text in self._newest(rows, edge, "name", "manifest")}
            for edge in ("to_revision", "from_revision")
        )
        # Past the point where a list was cut, a change would pass for an arrival or a loss.
        cut = max((min(side)[0] for side in (old, new) if len(side) == self._most), default=0)
        pairs = ((key[0], old.get(key), new.get(key)) for key in sorted(old.keys() | new.keys()) if key[0] > cut)
        return self._dated((number, *(text and Node.parse(decode(text)) for text in texts)) for number, *texts in pairs)

    def of_specs(self, kinds: Collection[str]) -> list[Edit[Resource]]:
        """Returns the objects that were created, or whose spec changed."""
        rows = self._objects.among(kind=kinds)
        new = self._newest(rows.with_value(edited=True), "from_revision", *_KEY, "uid", "manifest")[::-1]
        keys = [(*row[1:4], row[0]) for row in new]
        edited = rows.among(kind={row[3] for row in new})
        old = {row[:5]: row[5] for row in edited.by_key((*_KEY, "to_revision"), keys, "uid", "manifest")}
        pairs = ((row[0], old.get((*key, row[4])), row[5]) for row, key in zip(new, keys, strict=True))
        return self._dated((number, before and _resource(before), _resource(after)) for number, before, after in pairs)

    def deletions(self, kinds: Collection[str]) -> list[Edit[Resource]]:
        rows = self._objects.among(kind=kinds)
        present = set(rows.at(self._span[1]).rows(*_KEY))
        last = {row[1:4]: row for row in self._newest(rows, "to_revision", *_KEY, "manifest")[::-1]}
        return self._dated((row[0], _resource(row[4]), None) for key, row in last.items() if key not in present)

    def of_pods(
        self, placed: Iterable[Pod], parser: PodParser
    ) -> tuple[list[Edit[Pod]], dict[WorkloadRef, list[datetime]]]:
        """Returns the resizes that made one of these pods larger, and when the other pods of each workload left."""
        now = {pod.uid: pod for pod in placed if pod.uid}
        columns = "namespace", "name", "uid", "node_name", "shape__requests", "shape__workload_kind"
        ended = self._newest(self._pods, "to_revision", *columns, "shape__workload_name")[::-1]
        requests = {(*row[1:3], row[0]): row[5] for row in ended if row[3] in now and row[4]}
        following = self._pods.by_key(("namespace", "name", "from_revision"), requests, "shape__requests")
        grown = [row[:3] for row in following if _has_grown(requests[row[:3]], row[3])]
        earlier = sorted(self._pods.by_key(("namespace", "name", "to_revision"), grown, *WHOLE_POD), key=itemgetter(2))
        olds = build_whole_pods([row[3:] for row in earlier], parser)
        resizes = self._dated((row[2], old, now[old.uid]) for row, old in zip(earlier, olds, strict=True))
        gone = {row[3]: row for row in ended if row[3] not in now and row[6]}
        departures: defaultdict[Any, list[datetime]] = defaultdict(list)
        for edit in self._dated((row[0], WorkloadRef.of(row[6], row[1], row[7]), None) for row in gone.values()):
            departures[edit.before].append(edit.at)
        return resizes, departures

    def daemons_on(self, node_names: Collection[str], parser: PodParser) -> list[Pod]:
        """Returns the last pod that each DaemonSet had on each of these nodes."""
        rows = self._pods.with_value(shape__workload_kind="DaemonSet", phase="Running")
        last = {}
        for names in bulk.chunks(node_names):
            found = rows.among(node_name=names).between("to_revision", self._span[0])
            for row in sorted(
                found.rows("from_revision", "namespace", "shape__workload_name", "node_name", *WHOLE_POD)
            ):
                last[row[1:4]] = row[4:]
        return build_whole_pods(list(last.values()), parser)

    def first_revision(self, pod: Pod) -> int:
        """Follows its versions back, each of which ends where the next begins."""
        own = self._pods.with_value(namespace=pod.namespace, name=pod.name, uid=pod.uid)
        first, found = self._span[1], list(own.at(self._span[1]).rows("from_revision"))
        while found:
            first = found[0][0]
            found = list(own.with_value(to_revision=first).rows("from_revision"))
        return first

    def _newest(self, rows: Selection, edge: str, *columns: str) -> list[Any]:
        return rows.between(edge, *self._span).newest(self._most, edge, *columns)

    def _dated(self, changes: Iterable[tuple[Any, ...]]) -> list[Edit[Any]]:
        """Takes (revision, before, after)."""
        listed = list(changes)
        times = origins(self._cluster, (number for number, *_ in listed))
        return [
            Edit(times[number][0], number, times[number][1] == "import", before, after)
            for number, before, after in listed
            if number in times
        ]


def _has_grown(before: str, after: str) -> bool:
    """Compares two shapes' requests, given as JSON."""
    return before != after and any(amount > decode(before).get(name, 0) for name, amount in decode(after).items())


def _resource(manifest: str) -> Resource:
    return Resource.parse(decode(manifest))
