"""A workload's state, as the commands print it and the server stores it."""

from types import MappingProxyType
from typing import Literal, NamedTuple

from msgspec import Struct

from scheduling.controllers.admission.refusal import Refusal
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.fixes.report import Fix
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import SERVICE_KINDS, WorkloadRef
from scheduling.text.references import Text

WorkloadStage = Literal["admission", "queue", "scheduling", "starting"]
STAGE_WORDS = MappingProxyType(
    {
        "admission": "pods are not created",
        "queue": "pods are held in a queue",
        "scheduling": "pods get no node",
        "starting": "pods do not start",
    }
)
# "unknown" is for one that the input does not show in full.
Health = Literal["blocked", "unknown", "progressing", "ready", "idle"]


class Stop(NamedTuple):
    """Where some of a workload's pods stop, and what a search for fixes needs to know of it."""

    stage: WorkloadStage
    cause: Cause
    pods: int
    reported: str = ""  # the cluster's own words
    reported_at: str = ""
    next_steps: tuple[str, ...] = ()
    pod: Pod | None = None  # one that stops there
    controller: Resource | None = None  # that lacks pods
    refusal: Refusal | None = None


class Helps(Struct):
    """How many of the pods that a fix lets the workload make also get a node."""

    pods: int
    of: int


class WorkloadFix(Fix, kw_only=True):
    helps: Helps | None = None  # None for a fix that was tried on one pod


class RevisionPods(Struct):
    """The pods of one ReplicaSet, or of one revision of a StatefulSet or a DaemonSet."""

    name: str
    images: list[str]
    desired: int | None
    created: int
    ready: int


class RolloutProgress(Struct):
    strategy: str
    revisions: list[RevisionPods]  # the newest first, and of the others only those that have or want pods
    deadline_exceeded: bool


class WorkloadState(Struct, kw_only=True):
    """The counts leave out finished and terminating pods. `admitted` are those that no scheduling gate holds."""

    workload: str
    ref: WorkloadRef
    desired: int | None  # None if nothing in the input says
    created: int
    admitted: int
    placed: int
    ready: int
    health: Health
    stage: WorkloadStage | None
    stopped: int = 0  # how many pods stop at that stage
    category: str = ""
    title: str = ""
    cause: Text
    reported: str | None = None
    reported_at: str | None = None
    pod: str | None = None  # one that stops there
    priority: int = 0
    fixes: list[WorkloadFix] = []
    next_steps: list[str] = []
    rollout: RolloutProgress | None = None

    @property
    def funnel(self) -> list[tuple[str, int]]:
        counts = ((name, getattr(self, name)) for name in ("desired", "created", "admitted", "placed", "ready"))
        return [(name, count) for name, count in counts if count is not None]

    @property
    def readiness(self) -> str:
        return f"{self.ready:,} of {self.created if self.desired is None else self.desired:,} ready"

    @property
    def impact(self) -> tuple[bool, int, bool, int]:
        """Ranks as triage does: a service that is down, then priority, services before batch, and size."""
        is_service = self.ref.qualified_kind in SERVICE_KINDS
        return is_service and not self.ready, self.priority, is_service, self.stopped
