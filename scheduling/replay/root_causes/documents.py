"""What a search for root causes finds. It is stored, so these names are fixed."""

from datetime import datetime

from msgspec import Struct

from scheduling.kube.workloads import WorkloadRef
from scheduling.text.references import ObjectRef, Text


class Change(Struct):
    """`text` is a clause, such as "node a was cordoned". Between two exports, a change is only known `by` a time."""

    text: Text
    objects: list[ObjectRef]
    at: datetime
    revision: int
    by: bool = False


class WaitingPods(Struct):
    """Pods of one workload. Admission has refused the `missing` ones."""

    workload: WorkloadRef
    pending: int
    missing: int


class RootCause(Struct):
    """Without all of `changes`, the `relieved` pods would be placed, or with `are_surplus` would not be wanted."""

    changes: list[Change]
    relieved: list[WaitingPods]
    nodes: list[str] = []  # some that they would go to
    are_surplus: bool = False

    @property
    def pods(self) -> int:
        return sum(each.pending + each.missing for each in self.relieved)


class RootCauses(Struct):
    """`blocked` has the pods that no node takes or that admission refuses. `suspects` changes `since` could matter."""

    since: datetime
    blocked: list[WaitingPods]
    pending: dict[str, int]  # all pending pods, by namespace
    causes: list[RootCause]
    suspects: int
    is_complete: bool
