"""Surveys a cluster's workloads by itself, for a watcher. An import and an explanation do so as their last step."""

from datetime import timedelta

from django.db.models import Exists, OuterRef
from django.utils import timezone
from msgspec import Struct

from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run, Survey
from scheduling.profiles import SchedulerSpec
from scheduling.services import attempts, history
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.workloads.surveying import survey
from scheduling.steps import Progress, Steps

_REST = 3  # times as long as a survey took, so that those of a large cluster leave a worker mostly free


class SurveyParameters(Struct):
    cluster: int


def request_survey(cluster: Cluster) -> bool:
    """Returns whether one was queued. The run belongs to no cluster, so that it stays out of the lists."""
    earlier = Run.objects.filter(kind=SURVEY.name, parameters__cluster=cluster.id)
    for started, finished in earlier.values_list("started_at", "finished_at"):
        if finished is None or timezone.now() < finished + _REST * (finished - (started or finished)):
            return False
    earlier.exclude(finished_at=None).delete()
    queue.submit(SURVEY, None, SurveyParameters(cluster.id), limited=False)
    return True


def _steps(run: RunContext[Checkpoint], asked: SurveyParameters) -> Steps[Nothing]:
    yield Progress(stage="Checking workloads")
    if cluster := Cluster.objects.filter(id=asked.cluster, revision__gt=0).first():
        try:
            setup = attempts.setup_for(cluster)
        except InputError:  # as the watcher does with a profile that cannot be used
            setup = attempts.setup_for(cluster, spec=SchedulerSpec())
        survey(cluster, cluster.revision, history.warm_snapshot(run.cache, cluster, cluster.revision), setup)
    return Nothing()


def _catch_up(run: RunContext[Checkpoint], _: Nothing) -> Steps[Nothing]:
    """Requests a survey where none is on its way, as after an upgrade or a cancelled import."""
    surveyed = Survey.objects.filter(cluster=OuterRef("id"), from_revision=OuterRef("revision"))
    loading = Run.objects.filter(cluster=OuterRef("id"), kind__in=("import", "demo"), finished_at=None)
    for cluster in Cluster.objects.filter(~Exists(surveyed), ~Exists(loading), revision__gt=0):
        request_survey(cluster)
        yield Progress()
    return Nothing()


SURVEY = RunKind("survey", SurveyParameters, Nothing, _steps)
CATCH_UP = RunKind("missing-surveys", Nothing, Nothing, _catch_up, every=timedelta(minutes=5))
