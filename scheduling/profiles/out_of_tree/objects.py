"""Read-only views of pods, nodes and the cluster, so that no plugin can change what another attempt sees."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from copy import deepcopy
from types import MappingProxyType
from typing import Any

from scheduling.engine.demand import demand_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.release import Accounting
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.tally import ShapeIndex
from scheduling.kube import node as kube_node
from scheduling.kube import pod as kube_pod
from scheduling.kube.shape import Shape

_FAILED = object()


class PodTemplate:
    """What the replicas of a workload share. Requests are in millicores for cpu, else in bytes or units."""

    def __init__(self, shape: Shape, accounting: Accounting) -> None:
        self._shape, self._accounting = shape, accounting

    @property
    def namespace(self) -> str:
        return self._shape.namespace

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._shape.labels)

    @property
    def priority(self) -> int:
        return self._shape.priority

    @property
    def requests(self) -> Mapping[str, int]:
        return MappingProxyType(demand_of(self._shape, self._accounting).requests)


class Pod(PodTemplate):
    def __init__(self, pod: kube_pod.Pod, accounting: Accounting) -> None:
        super().__init__(pod.shape, accounting)
        self._pod = pod

    @property
    def name(self) -> str:
        return self._pod.name

    @property
    def node_name(self) -> str:
        """Returns the name of the pod's node, or "" for the pod that is being scheduled."""
        return self._pod.node_name

    def manifest(self) -> dict[str, Any]:
        """Returns a copy of the pod's scheduling fields."""
        return deepcopy(self._pod.manifest)


class Node:
    def __init__(
        self, node: kube_node.Node, pods: Callable[[], Collection[kube_pod.Pod]], accounting: Accounting
    ) -> None:
        self._node, self._pods, self._accounting = node, pods, accounting

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def labels(self) -> Mapping[str, str]:
        return MappingProxyType(self._node.labels)

    @property
    def allocatable(self) -> Mapping[str, int]:
        return MappingProxyType(self._node.allocatable)

    @property
    def pods(self) -> list[Pod]:
        """Returns the node's pods by name, including nominated pods and excluding preemption's trial victims."""
        return [Pod(pod, self._accounting) for pod in sorted(self._pods(), key=lambda pod: pod.key)]

    def manifest(self) -> dict[str, Any]:
        """Returns a copy of the node's scheduling fields."""
        return deepcopy(self._node.manifest)


class ByPluginIndex(ShapeIndex, frozen=True):
    """A plugin's index. The snapshot calls it outside any attempt, so its errors surface at the next look-up."""

    index: Callable[[PodTemplate], Iterable[str]]
    accounting: Accounting

    def values(self, shape: Shape) -> Iterable[Hashable]:
        try:
            return self.strict_values(shape)
        except (Exception, SystemExit):
            return (_FAILED,)

    def strict_values(self, shape: Shape) -> list[str]:
        values = self.index(PodTemplate(shape, self.accounting))
        listed = list(values)
        if isinstance(values, str) or not all(isinstance(value, str) for value in listed):
            raise SchedulingError("an index must return a list of strings")
        return listed


class Cluster:
    """A read-only view of the cluster, valid for one attempt."""

    def __init__(self, snapshot: Snapshot, indexes: Mapping[str, ByPluginIndex], accounting: Accounting) -> None:
        self._snapshot, self._indexes, self._accounting = snapshot, indexes, accounting
        self._found: dict[tuple[str, str], tuple[Pod, ...]] = {}

    def node(self, name: str) -> Node | None:
        node = self._snapshot.nodes.get(name)
        return Node(node, lambda: self._snapshot.pods_on(name), self._accounting) if node else None

    def indexed(self, index: str, value: str) -> tuple[Pod, ...]:
        """Returns the placed pods that the index has under that value, sorted by node and then by name."""
        if (index, value) not in self._found:
            self._found[index, value] = self._look_up(index, value)
        return self._found[index, value]

    def _look_up(self, index: str, value: str) -> tuple[Pod, ...]:
        if index not in self._indexes:
            raise SchedulingError(f"Index with name {index} does not exist")
        facet, placed = self._indexes[index], self._snapshot.placed
        for shape in sorted(placed.shapes_under(facet, [_FAILED]), key=lambda shape: shape.digest):
            facet.strict_values(shape)
        shapes = placed.shapes_under(facet, [value])
        hosts = {name for shape in shapes for name in placed.hosts(shape)}
        pods = [pod for name in hosts for pod in self._snapshot.pods_on(name) if pod.shape in shapes]
        return tuple(Pod(pod, self._accounting) for pod in sorted(pods, key=lambda pod: (pod.node_name, pod.key)))
