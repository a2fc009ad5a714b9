"""Searches a revision's recent history for the changes behind its backlog."""

from datetime import datetime, timedelta

from django.db import transaction

from scheduling.diagnosis.held_nodes import has_later_pod, hold_nodes
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.pod import PodParser
from scheduling.models import Cluster, Revision, RootCauseSearch
from scheduling.replay.root_causes.documents import RootCauses
from scheduling.replay.root_causes.policy_suspects import LIMITING_KINDS, NEEDED_KINDS
from scheduling.replay.root_causes.search import BUDGET, find_root_causes
from scheduling.replay.root_causes.suspects import RecentHistory
from scheduling.services import attempts, bulk, clusters, history, inventory
from scheduling.services.history.edits import EditReader
from scheduling.services.history.warm import Cache
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.services.upkeep import UpkeepParameters, usable_setup
from scheduling.services.workloads.reading import versions
from scheduling.steps import Steps

_RECENT, _BEFORE_THE_OLDEST, _LONGEST = timedelta(days=1), timedelta(hours=1), timedelta(days=7)
_SEARCHES_KEPT = 50


def search_steps(cluster: Cluster, revision: int, cache: Cache, budget: float = BUDGET) -> Steps[RootCauses]:
    scheduler = attempts.scheduler_of(usable_setup(cluster))
    with history.borrowed_snapshot(cache, cluster, revision) as snapshot:
        if cluster.watched or has_later_pod(snapshot):
            hold_nodes(scheduler, snapshot)
        recent = _recent_history(cluster, revision, snapshot, history.parser_of(cache))
        return (yield from find_root_causes(scheduler, snapshot, recent, budget))


def store_steps(cluster: Cluster, revision: int, cache: Cache) -> Steps[None]:
    """Searches and stores, if there is a backlog and a history before it."""
    if revision < 2 or not has_backlog(cluster, revision):
        return
    findings = bulk.json_text((yield from search_steps(cluster, revision, cache)))
    with transaction.atomic():
        if clusters.lock(cluster).undone_imports == cluster.undone_imports:
            stored = RootCauseSearch.objects.filter(cluster=cluster)
            stored.filter(from_revision=revision).delete()
            stored.filter(id__in=list(stored.order_by("-id").values_list("id", flat=True)[_SEARCHES_KEPT:])).delete()
            stored.create(cluster=cluster, from_revision=revision, to_revision=revision + 1, findings=findings)


def _recent_history(cluster: Cluster, revision: int, snapshot: Snapshot, parser: PodParser) -> RecentHistory:
    """Goes back a day, or to an hour before the oldest pending pod, within the unbroken history."""
    now = history.revision(cluster, revision).at
    created = (datetime.fromisoformat(pod.created) for pod in snapshot.pending.values() if pod.created)
    since = max(min((now - _RECENT, *(time - _BEFORE_THE_OLDEST for time in created))), now - _LONGEST)
    known = Revision.objects.filter(cluster=cluster, number__lte=revision).order_by("number")
    if resumed := history.resumed_at(cluster, revision):
        known = known.filter(number__gte=resumed.number)
    start = known.filter(at__lte=since).order_by("at", "number").last() or known[0]
    reader = EditReader(cluster, start.number, revision)
    nodes = reader.of_nodes()
    resources = [*reader.of_specs((*WORKLOAD_KINDS, *LIMITING_KINDS)), *reader.deletions(NEEDED_KINDS)]
    resizes, departures = reader.of_pods(snapshot.pods.values(), parser)
    daemons = reader.daemons_on({edit.before.name for edit in nodes if edit.before and not edit.after}, parser)
    return RecentHistory(max(since, start.at), nodes, resources, resizes, departures, daemons, reader.first_revision)


def _steps(run: RunContext[Checkpoint], asked: UpkeepParameters) -> Steps[Nothing]:
    if cluster := asked.find_cluster():
        yield from store_steps(cluster, asked.at_revision or cluster.revision, run.cache)
    return Nothing()


def has_backlog(cluster: Cluster, revision: int) -> bool:
    refused = versions(cluster).at(revision).filter(health="blocked", stage="admission")
    return inventory.pending_pods(cluster, revision).exists() or refused.exists()


ROOT_CAUSES = RunKind("root-causes", UpkeepParameters, Nothing, _steps)
