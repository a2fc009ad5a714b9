"""The stored nodes, pods and other objects of a revision, for requests that must not build a snapshot."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, cast

from django.db import connection
from django.db.models import Q, QuerySet
from msgspec import Struct
from msgspec.json import decode

from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.node_states import NodeState, node_states
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.pod_states import PodState, pod_state
from scheduling.kube.taints import Taint
from scheduling.models import Cluster, NodeUsage, NodeVersion, ObjectVersion, PodVersion
from scheduling.models.history import OPEN, Versions
from scheduling.models.visibility import is_visible, visible
from scheduling.services import bulk
from scheduling.services.archive import restore, select
from scheduling.services.history.reading import parse_manifests
from scheduling.services.history.recording import FINISHED_PHASES
from scheduling.services.history.rows import POD_COLUMNS, build_pods

PENDING = Q(node_name="") & ~Q(phase__in=FINISHED_PHASES)
STATE_COLUMNS = ("phase", "node_name", "created", "extras")
_VERSIONS_OF_A_POD = 100


class NodeSummary(Struct, frozen=True, gc=False):
    """Amounts are millicores of CPU and whole units of everything else. Nodes may share a mapping."""

    name: str
    pool: str
    zone: str
    unschedulable: bool
    allocatable: dict[str, int]
    requested: dict[str, int]  # with the number of pods under `pods`
    taints: tuple[Taint, ...]
    states: tuple[NodeState, ...]

    @property
    def in_service(self) -> bool:
        return "schedulable" in self.states


def pod_versions(cluster: Cluster) -> Versions[PodVersion]:
    """Returns the pod versions that the viewer may see, without the archived ones."""
    return visible(PodVersion.objects.filter(cluster=cluster))


def pods(cluster: Cluster, revision: int | None = None, **values: str) -> QuerySet[PodVersion]:
    """Returns a revision's pods that have these values. Give them here, so that fewer leave the archive."""
    number = _number(cluster, revision)
    restore(cluster, select(PodVersion, cluster).at(number).with_value(**values))
    return pod_versions(cluster).at(number).filter(**values)


def versions_of_pod(
    cluster: Cluster, namespace: str, name: str, since: int = 0, until: int = OPEN
) -> QuerySet[PodVersion]:
    """Returns the last versions of the pods of that name that held between two revisions, the newest first."""
    own = select(PodVersion, cluster).with_value(namespace=namespace, name=name)
    own = own.between("to_revision", since + 1).between(
        "from_revision", most=until if until < cluster.revision else None
    )
    restore(cluster, own, _VERSIONS_OF_A_POD)
    return visible(own.live()).exclude(from_revision__gt=until).order_by("-to_revision")[:_VERSIONS_OF_A_POD]


def pods_to_list(cluster: Cluster, revision: int | None = None) -> QuerySet[PodVersion]:
    """Returns what `pods` does, by negated conditions, so that SQLite walks the index of a page's order."""
    number = _number(cluster, revision)
    restore(cluster, select(PodVersion, cluster).at(number))
    return pod_versions(cluster).exclude(to_revision__lte=number).exclude(from_revision__gt=number)


def namespaces(cluster: Cluster) -> list[str]:
    """Returns the namespaces that have had a pod. It leaps through the index, where DISTINCT would read it all."""
    following = f"SELECT MIN(namespace) FROM {PodVersion._meta.db_table} WHERE cluster_id = %s"
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE found (previous) AS ({following} UNION ALL "
            f"SELECT ({following} AND namespace > previous) FROM found WHERE previous IS NOT NULL) "
            "SELECT previous FROM found WHERE previous IS NOT NULL",
            [cluster.id, cluster.id],
        )
        return [name for (name,) in cursor.fetchall() if is_visible(name)]


def pending_pods(cluster: Cluster, revision: int | None = None) -> QuerySet[PodVersion]:
    return pods(cluster, revision, node_name="").filter(PENDING)


def pod_count(cluster: Cluster, revision: int) -> int:
    """Counts every namespace's pods, also the finished ones. Each of its two counts reads only an index."""
    restore(cluster, select(PodVersion, cluster).at(revision))
    versions = f"SELECT COUNT(*) FROM {PodVersion._meta.db_table} WHERE cluster_id = %s"
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT ({versions} AND to_revision > %s) - ({versions} AND from_revision > %s)",
            [cluster.id, revision] * 2,
        )
        return int(cursor.fetchone()[0])


def state_of(phase: str, node_name: str, created: str, extras: str) -> PodState:
    """Returns a pod's state from its `STATE_COLUMNS`."""
    return pod_state(phase, node_name, created, decode(extras) if extras else {})


def state_of_row(row: PodVersion) -> PodState:
    return state_of(row.phase, row.node_name, row.created, row.extras)


def pods_of(rows: QuerySet[PodVersion], parser: PodParser | None = None) -> list[Pod]:
    with collector_paused():
        return build_pods(bulk.fetch(rows, *POD_COLUMNS), parser or PodParser())


def nodes(cluster: Cluster, revision: int | None = None) -> QuerySet[NodeVersion]:
    rows: QuerySet[NodeVersion] = NodeVersion.objects.at(_number(cluster, revision))
    return rows.filter(cluster=cluster).defer("manifest")


def node_ids_by_state(rows: QuerySet[NodeVersion]) -> dict[NodeState, list[int]]:
    alike, by_state = defaultdict[tuple[bool, str], list[int]](list), defaultdict[NodeState, list[int]](list)
    for id_, cordoned, taints in bulk.fetch(rows, "id", "unschedulable", "taints"):
        alike[cordoned, taints].append(id_)
    for key, ids in alike.items():
        for state in _states(*key):
            by_state[state] += ids
    return dict(by_state)


def nodes_named(cluster: Cluster, revision: int | None, names: Collection[str]) -> list[Node]:
    rows = bulk.fetch(nodes(cluster, revision).filter(name__in=names), "manifest") if names else []
    return cast(list[Node], parse_manifests(rows))


def node(cluster: Cluster, revision: int | None, name: str) -> Node | None:
    return next(iter(nodes_named(cluster, revision, [name])), None)


def usage(cluster: Cluster, revision: int | None, names: Collection[str] | None = None) -> dict[str, dict[str, int]]:
    """Returns what is requested on each node that has pods."""
    restore(cluster, rows := select(NodeUsage, cluster).at(_number(cluster, revision)))
    found = bulk.fetch(_among(rows.live(), names), "name", "requested")
    return {name: decode(requested) for name, requested in found}


def node_summaries(
    cluster: Cluster, revision: int | None = None, names: Collection[str] | None = None
) -> list[NodeSummary]:
    """Returns a summary of each node, in name order."""
    return node_summaries_at(cluster, [_number(cluster, revision)], names)[0]


def node_summaries_at(
    cluster: Cluster, revisions: Sequence[int], names: Collection[str] | None = None
) -> list[list[NodeSummary]]:
    """Returns a list for each revision. What they have in common is read once."""

    def versions(rows: Versions[Any], *columns: str) -> list[Any]:
        own = _among(rows.at_any(revisions).filter(cluster=cluster), names)
        return bulk.fetch(own, *columns, "from_revision", "to_revision")

    for revision in revisions:
        restore(cluster, select(NodeUsage, cluster).at(revision))
    with collector_paused():
        rows = sorted(
            versions(NodeVersion.objects.all(), "name", "pool", "zone", "unschedulable", "allocatable", "taints")
        )
        used = versions(NodeUsage.objects.all(), "name", "requested")
        amounts = {text: decode(text) for text in {row[4] for row in rows} | {row[1] for row in used}}
        taints = {text: decode(text, type=tuple[Taint, ...]) for text in {row[5] for row in rows}}
        states = {key: _states(*key) for key in {(row[3], row[5]) for row in rows}}

        def at(revision: int) -> list[NodeSummary]:
            requested = {name: amounts[text] for name, text, start, end in used if start <= revision < end}
            return [
                NodeSummary(
                    name,
                    pool,
                    zone,
                    bool(cordoned),
                    amounts[offered],
                    requested.get(name, {}),
                    taints[bears],
                    states[cordoned, bears],
                )
                for name, pool, zone, cordoned, offered, bears, start, end in rows
                if start <= revision < end
            ]

        return list(map(at, revisions))


def resources(cluster: Cluster, revision: int | None, kind: str) -> list[Resource]:
    rows = select(ObjectVersion, cluster).at(_number(cluster, revision)).with_value(kind=kind).rows("manifest")
    return sorted(cast(list[Resource], parse_manifests(list(rows))), key=lambda found: found.key)


def _states(cordoned: bool, taints: str) -> tuple[NodeState, ...]:
    return node_states(cordoned, decode(taints, type=tuple[Taint, ...]))


def _among(rows: QuerySet[Any], names: Collection[str] | None) -> QuerySet[Any]:
    return rows if names is None else rows.filter(name__in=names or [""])


def _number(cluster: Cluster, revision: int | None) -> int:
    return cluster.revision if revision is None else revision
