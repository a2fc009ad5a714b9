"""A recorded change that may have caused a backlog, with the way to undo it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef
from scheduling.replay.root_causes.documents import Change
from scheduling.text.references import ObjectRef, Piece, Text

T = TypeVar("T")
Edited = TypeVar("Edited")


@dataclass(frozen=True)
class Edit(Generic[Edited]):
    """One object's change. `by` says that it happened at some time before `at`."""

    at: datetime
    revision: int
    by: bool
    before: Edited | None
    after: Edited | None

    def told(self, text: Piece, objects: Iterable[KubeObject]) -> Change:
        refs = [ObjectRef(each.kind, each.namespace, each.name) for each in objects]
        return Change(Text(text), refs, self.at, self.revision, self.by)


class RecentHistory(NamedTuple):
    """What happened after `since`. Each list has its oldest first."""

    since: datetime
    nodes: Sequence[Edit[Node]]
    resources: Sequence[Edit[Resource]]  # those that were created, were deleted, or got another spec
    resizes: Sequence[Edit[Pod]]
    departures: Mapping[WorkloadRef, Sequence[datetime]]
    lost_daemons: Sequence[Pod]  # of the nodes that left
    first_revision: Callable[[Pod], int]


@dataclass(frozen=True, eq=False)
class Suspect:
    change: Change
    nodes: Mapping[str, Callable[[Manifest], Manifest]] = field(default_factory=dict)
    put: Sequence[KubeObject] = ()
    remove: Sequence[KubeObject] = ()
    remade: Mapping[str, Pod | None] = field(default_factory=dict)  # waiting pods as they would be, if at all
    grown: Collection[WorkloadRef] = ()  # their own pods would take the room back, so they are left out of its trial
    surplus: int = 0  # how many pods of its own it added to a workload that was there before
    is_arrival: bool = False
    first_pod: Pod | None = None  # if its revision is yet to be looked up
    narrowed: "Callable[[Collection[str]], Suspect | None] | None" = None  # to the nodes that matter


def in_bursts(items: Iterable[T], time_of: Callable[[T], datetime], longest_pause: timedelta) -> Iterator[list[T]]:
    """Groups things that followed one another closely, the oldest first."""
    burst: list[T] = []
    for item in sorted(items, key=time_of):
        if burst and time_of(item) - time_of(burst[-1]) > longest_pause:
            yield burst
            burst = []
        burst.append(item)
    if burst:
        yield burst
