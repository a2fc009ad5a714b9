"""Surveys a cluster's workloads by itself, for a watcher. An import and an explanation do so as their last step."""

from datetime import timedelta

from django.db.models import Exists, OuterRef

from scheduling.models import Cluster, Run, Survey
from scheduling.services import history
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.upkeep import UpkeepParameters, request_upkeep, usable_setup
from scheduling.services.workloads.surveying import survey
from scheduling.steps import Progress, Steps


def _steps(run: RunContext[Checkpoint], asked: UpkeepParameters) -> Steps[Nothing]:
    yield Progress(stage="Checking workloads")
    if cluster := asked.find_cluster():
        snapshot = history.warm_snapshot(run.cache, cluster, cluster.revision)
        survey(cluster, cluster.revision, snapshot, usable_setup(cluster))
    return Nothing()


def _catch_up(run: RunContext[Checkpoint], _: Nothing) -> Steps[Nothing]:
    """Requests a survey where none is on its way, as after an upgrade or a cancelled import."""
    surveyed = Survey.objects.filter(cluster=OuterRef("id"), from_revision=OuterRef("revision"))
    loading = Run.objects.filter(cluster=OuterRef("id"), kind__in=("import", "demo"), finished_at=None)
    for cluster in Cluster.objects.filter(~Exists(surveyed), ~Exists(loading), revision__gt=0):
        request_upkeep(SURVEY, cluster)
        yield Progress()
    return Nothing()


SURVEY = RunKind("survey", UpkeepParameters, Nothing, _steps)
CATCH_UP = RunKind("missing-surveys", Nothing, Nothing, _catch_up, every=timedelta(minutes=5))
