"""What was done to a cluster's objects between two revisions, each change with the version before it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

from django.db.models import Min, QuerySet
from msgspec.json import decode

from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, NodeVersion, ObjectVersion, PodVersion, Revision
from scheduling.replay.root_causes.suspects import Edit
from scheduling.services import bulk
from scheduling.services.history.rows import POD_COLUMNS, build_pods
from scheduling.services.history.shapes import load_requests

_MOST_ROWS = 20_000  # of each sort, the newest
_KEY = ("name", "namespace", "kind")


class EditReader:
    """Reads the changes after one revision, up to another."""

    def __init__(self, cluster: Cluster, after: int, revision: int, most: int = _MOST_ROWS) -> None:
        self._cluster, self._span, self._most = cluster, (after + 1, revision), most

    def of_nodes(self) -> list[Edit[Node]]:
        rows = NodeVersion.objects.filter(cluster=self._cluster)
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
        rows = ObjectVersion.objects.filter(cluster=self._cluster)
        new = self._newest(rows.filter(edited=True, kind__in=kinds), "from_revision", *_KEY, "uid", "manifest")[::-1]
        keys, columns = [(*row[1:4], row[0]) for row in new], (*_KEY, "to_revision")
        found = bulk.fetch_by_key(ObjectVersion, self._own, columns, keys, (*columns, "uid", "manifest"))
        old = {row[:5]: row[5] for row in found}
        pairs = ((row[0], old.get((*key, row[4])), row[5]) for row, key in zip(new, keys, strict=True))
        return self._dated((number, before and _resource(before), _resource(after)) for number, before, after in pairs)

    def deletions(self, kinds: Collection[str]) -> list[Edit[Resource]]:
        rows = ObjectVersion.objects.filter(cluster=self._cluster, kind__in=kinds)
        present = set(bulk.fetch(rows.at(self._span[1]), *_KEY))
        last = {row[1:4]: row for row in self._newest(rows, "to_revision", *_KEY, "manifest")[::-1]}
        return self._dated((row[0], _resource(row[4]), None) for key, row in last.items() if key not in present)

    def of_pods(
        self, placed: Iterable[Pod], parser: PodParser
    ) -> tuple[list[Edit[Pod]], dict[WorkloadRef, list[datetime]]]:
        """Returns the resizes that made one of these pods larger, and when the other pods of each workload left."""
        rows, now = PodVersion.objects.filter(cluster=self._cluster), {pod.uid: pod for pod in placed if pod.uid}
        owner = "namespace", "shape__workload_kind", "shape__workload_name"
        ended = self._newest(rows, "to_revision", *owner, *POD_COLUMNS)[::-1]
        earlier = [row for row in ended if row[6] in now and row[7]]
        keys, columns = [(row[1], row[5], row[0]) for row in earlier], ("namespace", "name", "from_revision")
        following = bulk.fetch_by_key(PodVersion, self._own, columns, keys, (*columns, "shape_id"))
        shapes = {row[:3]: row[3] for row in following}
        requests = load_requests([*shapes.values(), *(row[4] for row in earlier)])
        grown = [
            row
            for row, key in zip(earlier, keys, strict=True)
            if key in shapes and any(n > requests[row[4]].get(name, 0) for name, n in requests[shapes[key]].items())
        ]
        olds = build_pods([row[4:] for row in grown], parser)
        resizes = self._dated((row[0], old, now[old.uid]) for row, old in zip(grown, olds, strict=True))
        gone = {row[6]: row for row in ended if row[6] not in now and row[2]}
        departures: defaultdict[Any, list[datetime]] = defaultdict(list)
        for edit in self._dated((row[0], WorkloadRef.of(row[2], row[1], row[3]), None) for row in gone.values()):
            departures[edit.before].append(edit.at)
        return resizes, departures

    def daemons_on(self, node_names: Collection[str], parser: PodParser) -> list[Pod]:
        """Returns the last pod that each DaemonSet had on each of these nodes."""
        rows = PodVersion.objects.filter(cluster=self._cluster, shape__workload_kind="DaemonSet", phase="Running")
        last = {}
        for names in bulk.chunks(node_names):
            found = rows.filter(node_name__in=names, to_revision__gte=self._span[0]).order_by("from_revision")
            for row in bulk.fetch(found, "namespace", "shape__workload_name", "node_name", *POD_COLUMNS):
                last[row[:3]] = row[3:]
        return build_pods(list(last.values()), parser)

    def first_revision(self, pod: Pod) -> int:
        rows = PodVersion.objects.filter(cluster=self._cluster, namespace=pod.namespace, name=pod.name, uid=pod.uid)
        return int(rows.aggregate(first=Min("from_revision"))["first"] or self._span[1])

    @property
    def _own(self) -> dict[str, int]:
        return {"cluster_id": self._cluster.id}

    def _newest(self, rows: QuerySet[Any], edge: str, *columns: str) -> list[Any]:
        within = rows.filter(**{f"{edge}__range": self._span}).order_by(f"-{edge}")
        return bulk.fetch(within[: self._most], edge, *columns)

    def _dated(self, changes: Iterable[tuple[Any, ...]]) -> list[Edit[Any]]:
        """Takes (revision, before, after)."""
        listed, times = list(changes), dict[int, tuple[datetime, str]]()
        for numbers in bulk.chunks({number for number, *_ in listed}):
            found = Revision.objects.filter(cluster=self._cluster, number__in=numbers)
            times |= {number: (at, source) for number, at, source in found.values_list("number", "at", "source")}
        return [
            Edit(times[number][0], number, times[number][1] == "import", before, after)
            for number, before, after in listed
            if number in times
        ]


def _resource(manifest: str) -> Resource:
    return Resource.parse(decode(manifest))
