"""A workload's state, as the commands print it and the server stores it."""

from collections.abc import Collection
from types import MappingProxyType
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, structs

from scheduling.controllers.admission.refusal import Refusal
from scheduling.controllers.kueue.verdict import Verdict
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.fixes.report import Fix
from scheduling.diagnosis.workloads.queue_documents import QueueStanding
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import SERVICE_KINDS, WorkloadRef
from scheduling.text.redaction import Redactable, redact
from scheduling.text.references import Piece, Text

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
Health = Literal["blocked", "progressing", "unknown", "ready", "idle"]
HEALTHS: tuple[Health, ...] = get_args(Health)  # the worst first


class Stop(NamedTuple):
    """Where some of a workload's pods stop, and what a search for fixes needs to know of it."""

    stage: WorkloadStage
    cause: Cause
    pods: int
    reported: str = ""  # the cluster's own words
    reported_at: str = ""
    next_steps: tuple[Piece, ...] = ()
    pod: Pod | None = None  # one that stops there
    controller: Resource | None = None  # that lacks pods
    refusal: Refusal | None = None
    verdict: Verdict | None = None  # on the Workload that Kueue holds
    standing: QueueStanding | None = None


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


class WorkloadState(Redactable, kw_only=True):
    """The counts leave out finished and terminating pods. `admitted` are those that no scheduling gate holds.

    It is stored, so its names are fixed.
    """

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
    attempt: int | None = None  # that pod's latest, if it is stored
    priority: int = 0
    fixes: list[Fix] = []
    next_steps: list[Text] = []
    rollout: RolloutProgress | None = None
    queue: QueueStanding | None = None  # where Kueue holds it

    def redacted(self, visible: Collection[str]) -> "WorkloadState":
        """Only its cause, its advice and what the cluster reports can name another namespace."""
        fixes = [fix for fix in self.fixes if fix.is_within(visible)]
        told = {"cause": self.cause, "reported": self.reported, "fixes": fixes, "next_steps": self.next_steps}
        return structs.replace(self, queue=redact(self.queue, visible), **redact(told, visible))

    @property
    def funnel(self) -> list[tuple[str, int]]:
        counts = ((name, getattr(self, name)) for name in ("desired", "created", "admitted", "placed", "ready"))
        return [(name, count) for name, count in counts if count is not None]

    @property
    def readiness(self) -> str:
        return f"{self.ready:,} of {self.created if self.desired is None else self.desired:,} ready"

    @property
    def is_down(self) -> bool:
        return bool(self.stage) and self.ref.qualified_kind in SERVICE_KINDS and not self.ready

    @property
    def impact(self) -> tuple[bool, int, bool, int]:
        """Ranks as triage does: a service that is down, then priority, services before batch, and size."""
        return self.is_down, self.priority, self.ref.qualified_kind in SERVICE_KINDS, self.stopped
