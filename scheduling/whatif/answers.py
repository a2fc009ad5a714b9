"""What a what-if, a count and a scale-up plan have in common, whether a command or a worker works them out."""

from collections.abc import Sequence

from msgspec import Struct

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import KubeObject


class Answer(Struct, kw_only=True, omit_defaults=True):
    """Only a stored run's has a `revision` and `caveats`."""

    summary: str
    notes: list[str]
    revision: int | None = None
    caveats: list[str] | None = None


class Question:
    """A cluster and the manifests to apply to it. A stored run's subclass also keeps the attempts."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, manifests: Sequence[KubeObject]) -> None:
        self.scheduler, self.snapshot, self.manifests = scheduler, snapshot, manifests
        self.diagnoser = Diagnoser(scheduler, snapshot)

    def keep(self, attempt: Attempt) -> str:
        """Takes an attempt that the answer may refer to, before it takes effect, and returns a cause to show."""
        return str(self.diagnoser.cause(attempt).text) if needs_a_cause(attempt) else ""

    def pass_over(self, attempt: Attempt) -> None:
        """Takes an attempt that the answer will not refer to."""

    def changed(self, put: Sequence[KubeObject], remove: Sequence[KubeObject]) -> None:
        """Notes a change that is not the effect of an attempt."""

    def kept_ids(self) -> Sequence[int] | None:
        """Returns the ids of the kept attempts in order, if they are stored."""
        return None


def needs_a_cause(attempt: Attempt) -> bool:
    return not attempt.node or attempt.decided_by == "algorithm"
