"""Snapshots that a worker keeps between slices, and moves from revision to revision instead of loading again."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import PodParser
from scheduling.models import Cluster
from scheduling.services.history.reading import changes_between, pod_changes_between, snapshot_at
from scheduling.services.history.revisions import RevisionGone
from scheduling.services.imports.caveats import kinds_listed_at

Cache = dict[str, Any]

_MOST_CLUSTERS = 3
_FEW_CHANGES = 1000


def parser_of(cache: Cache) -> PodParser:
    """Returns the cache's parser, whose pods share their shapes with those of the cached snapshots."""
    parser: PodParser = cache.setdefault("pod parser", PodParser())
    return parser


def warm_snapshot(cache: Cache, cluster: Cluster, revision: int) -> Snapshot:
    """Returns a shared snapshot. Change it only inside `Snapshot.trial`, and ask for it again in each slice."""
    snapshot = take_snapshot(cache, cluster, revision)
    _keep(cache, cluster, revision, snapshot)
    return snapshot


@contextmanager
def borrowed_snapshot(cache: Cache, cluster: Cluster, revision: int) -> Iterator[Snapshot]:
    """Gives a snapshot to change freely, over any number of slices. It is then restored, and goes back to the cache."""
    snapshot = take_snapshot(cache, cluster, revision)
    with snapshot.trial():
        yield snapshot
    _keep(cache, cluster, revision, snapshot)


def take_snapshot(cache: Cache, cluster: Cluster, revision: int) -> Snapshot:
    """Returns a snapshot that the caller may change, taking it out of the cache if it is there."""
    if snapshot := _advanced(cache, cluster, revision):
        snapshot.listed = frozenset(kinds_listed_at(cluster, revision))
    return snapshot or snapshot_at(cluster, revision, parser_of(cache))


def _advanced(cache: Cache, cluster: Cluster, revision: int) -> Snapshot | None:
    if _key(cluster) not in _kept(cache):
        return None
    held, snapshot = _kept(cache).pop(_key(cluster))
    if held == revision:
        return snapshot
    # A change costs several times what loading a pod does.
    few = _FEW_CHANGES + len(snapshot.pods) // 4
    if pod_changes_between(cluster, held, revision, few) <= few:
        with suppress(RevisionGone):
            changes = changes_between(cluster, held, revision, parser_of(cache))
            snapshot.update(changes.put, changes.remove)
            return snapshot
    return None


def _keep(cache: Cache, cluster: Cluster, revision: int, snapshot: Snapshot) -> None:
    kept = _kept(cache)
    kept[_key(cluster)] = (revision, snapshot)
    while len(kept) > _MOST_CLUSTERS:
        del kept[next(iter(kept))]


def _key(cluster: Cluster) -> tuple[int, int]:
    return cluster.id, cluster.undone_imports


def _kept(cache: Cache) -> dict[tuple[int, int], tuple[int, Snapshot]]:
    kept: dict[tuple[int, int], tuple[int, Snapshot]] = cache.setdefault("snapshots", {})
    return kept
