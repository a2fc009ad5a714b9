"""The objects, events and warnings that were read from an input."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from scheduling.intake.coverage import Coverage
from scheduling.intake.events import SchedulerEvent
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS, how_to_export, missing_kinds
from scheduling.kube.manifest import Resource
from scheduling.kube.objections import Objection
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod


class WatchEvent(NamedTuple):
    """One event of a watch stream."""

    type: str  # ADDED, MODIFIED or DELETED
    object: KubeObject
    time: str  # the newest timestamp in this version of the object, or empty


@dataclass(frozen=True, slots=True)
class Export:
    objects: list[KubeObject]  # by kind and key, so that the order of the input never matters
    kinds: frozenset[str]  # with those of which it holds an empty list
    warnings: list[str] = field(default_factory=list)
    newest: str = ""  # the latest timestamp in it, which tells its age
    events: list[SchedulerEvent] = field(default_factory=list)
    changes: list[WatchEvent] = field(default_factory=list)
    superseded: list[KubeObject] = field(default_factory=list)  # earlier forms of the objects that were edited
    coverage: Coverage = field(default_factory=Coverage)
    resource_version: int = 0  # the highest in it
    origins: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # kind, key: file
    custom: list[Resource] = field(default_factory=list)  # manifests of custom kinds, which are not among `objects`
    typos: list[Objection] = field(default_factory=list)  # misspelt fields in pods and workloads that were typed

    @property
    def has_nodes(self) -> bool:
        return any(found.kind == "Node" for found in self.objects)

    @property
    def finished_pods(self) -> int:
        return sum(isinstance(found, Pod) and found.shape.finished for found in self.objects)

    def on_top_of(self, cluster: "Export") -> "Export":
        """Returns the cluster with these objects added. Those that they edit become `superseded`."""
        objects = {(found.kind, found.key): found for found in cluster.objects}
        edited = [old for found in self.objects if (old := objects.get((found.kind, found.key)))]
        objects |= {(found.kind, found.key): found for found in self.objects}
        return replace(
            self,
            objects=[objects[key] for key in sorted(objects)],
            kinds=self.kinds | cluster.kinds,
            warnings=[*cluster.warnings, *self.warnings],
            newest=cluster.newest,
            superseded=edited,
            coverage=cluster.coverage,
        )

    def source_of(self, found: KubeObject) -> str:
        return self.origins.get(found.kind, {}).get(found.key, "")

    def require_nodes(self) -> None:
        if not self.has_nodes:
            raise InputError(f"the input has no nodes, so no pod can be evaluated. {how_to_export()}")

    def gaps(self, also_present: Collection[str] = ()) -> list[str]:
        """Returns warnings about the kinds that pending pods refer to but that the input lacks."""
        present = self.kinds.union(also_present)
        pods_by_kind = defaultdict(list)
        for pod in self.objects:
            if isinstance(pod, Pod) and pod.pending:
                for kind in missing_kinds(pod.shape, present):
                    pods_by_kind[kind].append(pod.key)
        lines = [
            f"the input has no {KINDS[kind].plural}, but {_named(pods)} on them, so the answer may be wrong."
            for kind, pods in pods_by_kind.items()
        ]
        if lines:
            lines[-1] += f" {how_to_export({KINDS[kind].group for kind in pods_by_kind})}"
        return lines


def _named(pods: list[str]) -> str:
    return f"pod {pods[0]} depends" if len(pods) == 1 else f"pod {pods[0]} and {len(pods) - 1:,} more depend"
