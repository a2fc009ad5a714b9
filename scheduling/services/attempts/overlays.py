"""What an attempt saw: a revision of the history, and the changes that a run laid over it."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from scheduling.engine.attempt import Attempt
from scheduling.engine.simulation import Simulation, effects_of
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.models import Cluster, OverlayChange
from scheduling.services import bulk
from scheduling.services.history.rows import own_values

_COLUMNS = ("cluster_id", "overlay", "step", "kind", "key", "node_name", "shape_id", "body")


class UnstoredChange(NamedTuple):
    overlay: int
    step: int
    obj: KubeObject
    removed: bool


class OverlayRecorder:
    """Tell it of every change to the snapshot, and what each attempt saw can be rebuilt later."""

    def __init__(self, revision: int) -> None:
        self.move_to(revision)

    def move_to(self, revision: int) -> None:
        """Notes that the next attempts see this revision, with nothing laid over it."""
        self.return_to([revision, None, 0])

    @property
    def place(self) -> list[Any]:
        """Where it stands, for a checkpoint."""
        return [self.revision, self.overlay, self.step]

    def return_to(self, place: Sequence[Any]) -> None:
        self.revision: int = place[0]
        self.overlay: int | None = place[1]
        self.step: int = place[2]
        self._unseen: list[UnstoredChange] = []

    def change(self, put: Iterable[KubeObject] = (), remove: Iterable[KubeObject] = ()) -> None:
        """Notes changes to the snapshot, which the next attempts see."""
        latest = {(obj.kind, obj.key): (obj, True) for obj in remove} | {(o.kind, o.key): (o, False) for o in put}
        if latest:
            self.overlay = overlay = self.overlay or secrets.randbits(52) + 1  # which survives any JSON reader
            self.step += 1
            self._unseen += [UnstoredChange(overlay, self.step, obj, removed) for obj, removed in latest.values()]

    def follow(self, simulation: Simulation, snapshot: Snapshot) -> Iterator[Attempt]:
        """Yields a simulation's attempts, and notes their effects. Note changes from outside with `change`."""
        touched: Sequence[KubeObject] = ()
        for attempt in simulation:
            self.sync(snapshot, touched)
            effects = effects_of(attempt, snapshot)
            touched = (*effects.put, *effects.remove)
            yield attempt
        self.sync(snapshot, touched)

    def sync(self, snapshot: Snapshot, touched: Iterable[KubeObject]) -> None:
        """Notes whatever has become of these objects in the snapshot."""
        found = [(obj, snapshot.find(obj.kind, obj.name, obj.namespace)) for obj in touched]
        self.change([now for _, now in found if now], [obj for obj, now in found if not now])

    def take_unseen(self) -> list[UnstoredChange]:
        """Returns the changes since the last call. They are worth storing only once an attempt has seen them."""
        unseen, self._unseen = self._unseen, []
        return unseen


def pods_put(changes: Iterable[UnstoredChange]) -> list[Pod]:
    return [change.obj for change in changes if isinstance(change.obj, Pod) and not change.removed]


def store_changes(cluster: Cluster, changes: Iterable[UnstoredChange], shape_ids: Mapping[str, int]) -> None:
    """Inserts the changes. `shape_ids` must have the digests of `pods_put`."""
    bulk.insert(OverlayChange, _COLUMNS, [(cluster.id, *_row(change, shape_ids)) for change in changes])


def _row(change: UnstoredChange, shape_ids: Mapping[str, int]) -> tuple[Any, ...]:
    overlay, step, obj, removed = change
    start = (overlay, step, obj.kind, obj.key)
    if removed:
        return *start, "", None, ""
    if isinstance(obj, Pod):
        return *start, obj.node_name, shape_ids[obj.shape.digest], own_values(obj)
    return *start, "", None, bulk.json_text(obj.manifest)
