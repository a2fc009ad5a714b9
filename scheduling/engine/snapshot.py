"""A cluster at one moment. It is changed in place, and `trial` takes changes back, which makes a cheap fork."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import Any, ClassVar, TypeVar

import numpy as np

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.memo import Memo
from scheduling.engine.node_table import NodeTable
from scheduling.engine.nominations import Nominations
from scheduling.engine.placed_pods import PlacedPodIndex
from scheduling.engine.preemption_index import PreemptionIndex
from scheduling.engine.tally import Tally
from scheduling.kube.gc_pause import collector_paused
from scheduling.kube.kinds import ADDED_TO_EXPORT, is_full_export
from scheduling.kube.manifest import Resource
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod

T = TypeVar("T")
_NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


class ResourceIndex:
    """Something derived from the objects of one kind that follows each change, where a memo would be built again."""

    kind: ClassVar[str]

    def change(self, old: Resource | None, new: Resource | None) -> None:
        """Takes an object that is added, replaced or removed."""
        raise NotImplementedError


Index = TypeVar("Index", bound=ResourceIndex)


class Snapshot:
    """A cluster's objects. `pods`, `pending` and `nominated` are read-only, and keyed by `namespace/name`.

    Finished pods are invisible to a scheduler, so they are left out. Those that a kubelet refused are in `rejected`.
    """

    def __init__(self, objects: Iterable[KubeObject] = (), listed: Collection[str] = ()) -> None:
        """`listed` names kinds that are known to have been read, even if the cluster has none."""
        self.listed = frozenset(listed)
        self.version = 0  # equal versions of one snapshot have equal content
        self._versions = count(1)
        self.pods: dict[str, Pod] = {}
        self.pending: dict[str, Pod] = {}
        self.rejected: dict[str, Pod] = {}
        self.nominations = Nominations()
        self.nominated = self.nominations.pods
        self._pods_on: dict[str, dict[str, Pod]] = {}
        self._resources: dict[str, dict[tuple[str, str], Resource]] = {}
        self._kind_versions: dict[str, int] = {}
        self._memo = Memo(4096)
        self._indexes: dict[str, dict[type[ResourceIndex], Any]] = {}  # by kind
        self._preemption_index = PreemptionIndex()
        self._undo: list[Callable[[], object]] | None = None
        nodes: dict[str, Node] = {}
        for obj in objects:
            if isinstance(obj, Pod):
                if not obj.shape.finished:
                    self.pods[obj.key] = obj
                elif obj.is_rejected:
                    self.rejected[obj.key] = obj
            elif isinstance(obj, Node):
                nodes[obj.name] = obj
            else:
                self._resources.setdefault(obj.kind, {})[obj.namespace, obj.name] = obj
        self.nodes = NodeTable(nodes.values())
        for pod in self.pods.values():
            self._file(pod)
        self.placed = PlacedPodIndex(self.nodes.row_of, chain.from_iterable(map(self.pods_on, nodes)))

    def objects(self) -> Iterator[KubeObject]:
        yield from self.nodes.nodes
        for resources in self._resources.values():
            yield from resources.values()
        yield from self.pods.values()

    @property
    def kinds(self) -> set[str]:
        """Returns the kinds, other than Node and Pod, of which there is at least one object."""
        return {kind for kind, resources in self._resources.items() if resources}

    def knows(self, kind: str) -> bool:
        """Returns whether the kind was read, so that an object which is not here does not exist."""
        if kind in self.listed or self._resources.get(kind):
            return True
        return kind not in ADDED_TO_EXPORT and is_full_export({"Node", *self.kinds})

    def pods_on(self, node_name: str) -> Collection[Pod]:
        residents = self._pods_on.get(node_name)
        return residents.values() if residents else ()

    def pods_in(self, namespace: str) -> list[Pod]:
        def by_namespace() -> dict[str, list[Pod]]:
            pods: dict[str, list[Pod]] = {}
            for pod in self.pods.values():
                pods.setdefault(pod.shape.namespace, []).append(pod)
            return pods

        return self.memo("pods by namespace", ("Pod",), by_namespace).get(namespace, [])

    def get(self, kind: str, name: str, namespace: str = "") -> Resource | None:
        resources = self._resources.get(kind)
        return resources.get((namespace, name)) if resources else None

    def find(self, kind: str, name: str, namespace: str = "") -> KubeObject | None:
        if kind == "Pod":
            return self.pods.get(f"{namespace}/{name}")
        return self.nodes.get(name) if kind == "Node" else self.get(kind, name, namespace)

    def all(self, kind: str, namespace: str | None = None) -> list[Resource]:
        """Returns the objects of a kind, in one namespace or in all, sorted by namespace and name."""

        def by_namespace() -> dict[str | None, list[Resource]]:
            ordered = [resource for _, resource in sorted(self._resources.get(kind, {}).items())]
            groups: dict[str | None, list[Resource]] = {None: ordered}
            for resource in ordered:
                groups.setdefault(resource.namespace, []).append(resource)
            return groups

        return self.memo(("all", kind), (kind,), by_namespace).get(namespace, [])

    def namespace_labels(self, name: str) -> dict[str, str]:
        namespace = self.get("Namespace", name)
        return namespace.labels if namespace else {_NAMESPACE_NAME_LABEL: name}

    def tally(self, tally: Tally) -> Ints:
        return self.placed.tally(tally)

    def pods_counted_by(self, tally: Tally) -> list[Pod]:
        shapes = set(self.placed.counted_by(tally))
        hosts = sorted({name for shape in shapes for name in self.placed.hosts(shape)})
        return [pod for name in hosts for _, pod in sorted(self._pods_on[name].items()) if pod.shape in shapes]

    def memo(self, key: Hashable, kinds: tuple[str, ...], build: Callable[[], T]) -> T:
        """Returns `build()`, cached under the key until an object of one of those kinds changes."""
        return self._memo.get(key, build, [self._kind_versions.get(kind) for kind in kinds])

    def index(self, of_type: type[Index]) -> Index:
        """Returns the snapshot's index of this type, which is built on first use and kept current from then on."""
        indexes = self._indexes.setdefault(of_type.kind, {})
        index: Index | None = indexes.get(of_type)
        if index is None:
            index = of_type()
            for resource in self._resources.get(of_type.kind, {}).values():
                index.change(None, resource)
            indexes[of_type] = index
        return index

    def shared(self, plugin: Hashable, key: Hashable, build: Callable[[], T]) -> T:
        """Caches a plugin's work for pods that give it the same inputs. Entries hold arrays, so few are kept."""
        # By type, since a worker makes new plugins for every slice, and a snapshot outlives them.
        kept = self.memo(("shared", type(plugin)), ("Namespace", "Node", "Pod"), lambda: Memo(16))
        return kept.get((plugin, key), build)

    def preemption_index(self) -> PreemptionIndex:
        preemption_index = self._preemption_index
        # It remembers every pod and shape that it has seen, so it starts afresh once most have gone.
        if (
            len(preemption_index.shapes) > 2 * len(self.placed.shapes) + 1000
            or len(preemption_index.keys) > 2 * len(self.pods) + 1000
        ):
            preemption_index = self._preemption_index = PreemptionIndex()
        with collector_paused():
            preemption_index.refresh(self.nodes, self.pods_on)
        return preemption_index

    def update(self, put: Iterable[KubeObject] = (), remove: Iterable[KubeObject] = ()) -> None:
        """Removes objects by name, then adds or replaces others. Batch node changes: each call rebuilds the table.

        The pods of a removed node stay, uncounted, until they are removed too.
        """
        changed_nodes: dict[str, Node | None] = {}
        for objects, keep in ((list(remove), False), (list(put), True)):
            for obj in objects:
                if isinstance(obj, Pod):
                    is_finished = obj.shape.finished
                    self._set_pod(obj.key, obj if keep and not is_finished else None)
                    if is_finished or obj.key in self.rejected:
                        self._set_rejected(obj.key, obj if keep and obj.is_rejected else None)
                elif isinstance(obj, Node):
                    changed_nodes[obj.name] = obj if keep else None
                else:
                    self._set_resource(obj.kind, (obj.namespace, obj.name), obj if keep else None)
        if changed_nodes:
            self._change_nodes(changed_nodes)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes, on exit, every change made inside the block. Trials can nest."""
        outer, version, kind_versions = self._undo, self.version, dict(self._kind_versions)
        steps = self._undo = []
        try:
            yield
        finally:
            self._undo = None
            for step in reversed(steps):
                step()
            self._undo, self.version, self._kind_versions = outer, version, kind_versions

    def _set_pod(self, key: str, pod: Pod | None) -> None:
        old = self.pods.pop(key, None)
        if old:
            self.pending.pop(key, None)
            self.nominations.discard(key)
            if old.node_name:
                del self._pods_on[old.node_name][key]
                if not self._pods_on[old.node_name]:
                    del self._pods_on[old.node_name]
                self._recount(old, self.placed.remove)
        if pod:
            self.pods[key] = pod
            self._file(pod)
            self._recount(pod, self.placed.add)
        self._record("Pod", lambda: self._set_pod(key, old))

    def _set_rejected(self, key: str, pod: Pod | None) -> None:
        old = self.rejected.pop(key, None)
        if pod:
            self.rejected[key] = pod
        self._record("Pod", lambda: self._set_rejected(key, old))

    def _file(self, pod: Pod) -> None:
        if pod.node_name:
            self._pods_on.setdefault(pod.node_name, {})[pod.key] = pod
        else:
            self.pending[pod.key] = pod
            if pod.nominated_node:
                self.nominations.add(pod)

    def _recount(self, pod: Pod, change: Callable[[Pod], None]) -> None:
        if pod.node_name in self.nodes.row_of:
            change(pod)
            self._preemption_index.outdate(pod.node_name)

    def _set_resource(self, kind: str, key: tuple[str, str], resource: Resource | None) -> None:
        resources = self._resources.setdefault(kind, {})
        old = resources.pop(key, None)
        if resource:
            resources[key] = resource
        for index in self._indexes.get(kind, {}).values():
            index.change(old, resource)
        self._record(kind, lambda: self._set_resource(kind, key, old))

    def _change_nodes(self, changes: dict[str, Node | None]) -> None:
        kept, removed = [node for node in changes.values() if node], [name for name in changes if not changes[name]]
        self._set_nodes(*self.nodes.changed(kept, removed))

    def _set_nodes(self, table: NodeTable, sources: Rows) -> None:
        old, self.nodes = self.nodes, table
        targets = _inverse(sources, old.size)
        if table.names is not old.names:
            for row in (targets < 0).nonzero()[0]:
                for pod in self.pods_on(old.names[row]):
                    self.placed.remove(pod)
            self.placed.move_to(table.row_of, sources)
            for row in (sources < 0).nonzero()[0]:
                self._preemption_index.outdate(table.names[row])
                for pod in self.pods_on(table.names[row]):
                    self.placed.add(pod)
        self._record("Node", lambda: self._set_nodes(old, targets))

    def _record(self, kind: str, undo: Callable[[], object]) -> None:
        self.version = self._kind_versions[kind] = next(self._versions)
        if self._undo is not None:
            self._undo.append(undo)


def _inverse(sources: Rows, size: int) -> Rows:
    """Inverts `sources`: returns the new row of each row of the old table, or -1 if it was removed."""
    rows, kept = np.full(size, -1), np.flatnonzero(sources >= 0)
    rows[sources[kept]] = kept
    return rows
