"""Why a manifest cannot pass, whatever room the cluster has."""

from msgspec import Struct

from scheduling.kube.workloads import WorkloadRef


class Objection(Struct, frozen=True, order=True):
    """It is stored with a what-if, so its names are fixed."""

    subject: WorkloadRef
    reason: str  # a clause, such as "spec.selector is required"
    evaluated: bool = True  # false where nothing could be said of the manifest

    def __str__(self) -> str:
        return f"{self.subject} {'would be refused' if self.evaluated else 'was not evaluated'}: {self.reason}."
