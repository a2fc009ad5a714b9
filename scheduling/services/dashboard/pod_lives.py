"""When the pods of some workloads came and went, and with which template."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.db.models import Count, Min, Q
from msgspec import Struct
from msgspec.json import decode

from scheduling.kube.workloads import SERVICE_KINDS
from scheduling.models import Cluster, PodShape, PodVersion
from scheduling.models.history import OPEN
from scheduling.services import bulk, inventory
from scheduling.services.archive import select

WorkloadName = tuple[str, str, str]  # namespace, kind, name

_TEMPLATE_LABELS = ("pod-template-hash", "controller-revision-hash")
_SHAPES_READ, _VERSIONS_READ = 2000, 10_000
_SHAPE = ("digest", "workload_kind", "workload_name", "manifest")


class _Metadata(Struct):
    namespace: str = "default"
    labels: dict[str, str] = {}


class _Labelled(Struct):
    metadata: _Metadata


class _Life(NamedTuple):
    start: int
    end: int
    template: str
    pods: int  # those that have not changed since the span began are counted together, and have no name


class PodLives:
    """It covers the time after one revision. A shape is known by its digest."""

    def __init__(self, cluster: Cluster, names: Collection[str], after: int) -> None:
        self._shapes: dict[str, tuple[WorkloadName, str]] = {}
        self._lives = defaultdict[WorkloadName, dict[tuple[str, str], _Life]](dict)  # by name and uid
        for end, start, name, uid, pods, *shape in _versions(cluster, names, after) if names else ():
            workload, template = self._shapes.get(shape[0]) or self._learn(*shape)
            known = self._lives[workload].get((name, uid))
            span = (min(start, known.start), max(end, known.end)) if known else (start, end)
            self._lives[workload][name, uid] = _Life(*span, template, pods)
        self._births = defaultdict[tuple[WorkloadName, str], set[int]](set)
        for workload, lives in self._lives.items():
            for (name, _), life in lives.items():
                self._births[workload, name].add(life.start)

    def template_of(self, shape: str) -> str:
        return self._shapes[shape][1] if shape in self._shapes else ""

    def is_born(self, workload: WorkloadName, name: str, revision: int) -> bool:
        return revision in self._births.get((workload, name), [revision])

    def is_rollout(self, workload: WorkloadName, template: str, revision: int) -> bool:
        lives = self._lives[workload].values()
        is_first = min((life.start for life in lives if life.template == template), default=None) == revision
        return is_first and any(life.start < revision for life in lives)

    def has_grown(self, workload: WorkloadName, template: str, first: int, last: int) -> bool:
        """Returns whether it had pods before, and now has more than at any earlier arrival. Jobs come and go."""
        lives, steps = self._lives[workload].values(), Counter[int]()
        for life in lives:
            steps[life.start] += life.pods
            steps[life.end] -= life.pods
        alive = most = 0
        for number in sorted(number for number in steps if number <= last):
            alive += steps[number]
            most = max(most, alive) if number < first else most
        is_rolling = any(life.start <= last < life.end and life.template != template for life in lives)
        return workload[1] in SERVICE_KINDS and not is_rolling and 0 < most < alive

    def _learn(self, digest: str, kind: str, name: str, manifest: str) -> tuple[WorkloadName, str]:
        metadata = decode(manifest, type=_Labelled).metadata
        template = "".join(metadata.labels.get(label, "") for label in _TEMPLATE_LABELS)
        return self._shapes.setdefault(digest, ((metadata.namespace, kind, name), template))


def _versions(cluster: Cluster, names: Collection[str], after: int) -> Iterator[tuple[Any, ...]]:
    """Yields the end, start, name, uid, number of pods and `_SHAPE` of the versions that held after the revision."""
    shapes = PodShape.objects.filter(cluster=cluster, workload_name__in=names).order_by("-id")[:_SHAPES_READ]
    known = {id_: shape for id_, *shape in bulk.fetch(shapes, "id", *_SHAPE)}
    pods = inventory.pod_versions(cluster).filter(shape__in=list(known) or [0])
    unchanged = Q(to_revision=OPEN, from_revision__lte=after)
    standing = pods.exclude(~unchanged).values_list("shape").annotate(Min("from_revision"), Count("id")).order_by()
    yield from ((OPEN, start, "", known[shape][0], count, *known[shape]) for shape, start, count in standing)
    changed = pods.exclude(unchanged | Q(to_revision__lte=after))[:_VERSIONS_READ]
    columns = ("to_revision", "from_revision", "name", "uid")
    yield from ((*row[:4], 1, *known[row[4]]) for row in bulk.fetch(changed, *columns, "shape"))
    ended = select(PodVersion, cluster).visible().between("to_revision", after + 1).among(shape__workload_name=names)
    archived = ended.first_archived(_VERSIONS_READ, *columns, *(f"shape__{name}" for name in _SHAPE))
    yield from ((*row[:4], 1, *row[4:]) for row in archived)
