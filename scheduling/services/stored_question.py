"""A what-if's question as a run asks it: of one stored revision, and with its attempts kept."""

from collections.abc import Sequence

from scheduling.engine.attempt import Attempt
from scheduling.engine.simulation import effects_of
from scheduling.kube.manifest import Manifest
from scheduling.kube.objections import Objection
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.models import Setup
from scheduling.profiles import ReplyRecorder
from scheduling.services import attempts, history
from scheduling.services.profiles import connect_allowed
from scheduling.services.run_basis import RunBasis
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.text.references import Text
from scheduling.whatif.answers import Question, needs_a_cause

_MOST_WITH_FIXES = 20


class QuestionCheckpoint(Checkpoint, kw_only=True):
    stored: int = 0  # attempts; steps that are taken again pass over as many


class StoredQuestion(Question):
    def __init__(
        self,
        run: RunContext[QuestionCheckpoint],
        basis: RunBasis,
        manifests: Sequence[Manifest],
        typos: Sequence[Objection] = (),
    ) -> None:
        setup, self._run, self._recorder = Setup.objects.get(id=basis.setup), run, ReplyRecorder(connect_allowed)
        snapshot = history.take_snapshot(run.cache, run.cluster, basis.revision)
        objects = [parse_object(each, history.parser_of(run.cache)) for each in manifests]
        super().__init__(attempts.scheduler_of(setup, self._recorder), snapshot, objects, typos)
        self._log = attempts.AttemptLog(run.cluster, setup, purpose="what-if", revision=basis.revision, run=run.run)
        self._diagnosed, self._kept = set[str](), 0
        run.on_save = self._save

    def keep(self, attempt: Attempt) -> Text:
        """Logs the attempt, and returns its cause. The first failure of each shape gets its fixes too."""
        replies, cause, digest = (
            self._recorder.take(attempt.pod),
            self.diagnoser.cause(attempt),
            attempt.pod.shape.digest,
        )
        if in_full := not attempt.node and digest not in self._diagnosed and len(self._diagnosed) < _MOST_WITH_FIXES:
            self._diagnosed.add(digest)
        self._kept += 1
        if self._kept > self._run.checkpoint.stored:
            self._log.add(attempt, cause, self.diagnoser.diagnose(attempt).advice if in_full else None, replies=replies)
        self.pass_over(attempt)
        return cause.text if needs_a_cause(attempt) else Text()

    def pass_over(self, attempt: Attempt) -> None:
        self._recorder.take(attempt.pod)  # or the extenders' replies would pile up
        effects = effects_of(attempt, self.snapshot)
        self.changed(effects.put, effects.remove)

    def changed(self, put: Sequence[KubeObject], remove: Sequence[KubeObject]) -> None:
        self._log.overlays.change(put, remove)

    def kept_ids(self) -> list[int]:
        self._run.save()
        return list(attempts.stored().filter(run=self._run.run).order_by("id").values_list("id", flat=True))

    def _save(self) -> None:
        self._log.flush()
        self._run.checkpoint.stored = max(self._kept, self._run.checkpoint.stored)
