"""Follows a live cluster into the database for as long as it holds the lease."""

import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import Q

from scheduling.intake import SchedulerEvent
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Watch
from scheduling.observation import BufferTiming
from scheduling.remote.apiserver import ApiServer
from scheduling.remote.catching_up import backdated
from scheduling.remote.feed import Feed
from scheduling.remote.listing import COLLECTIONS
from scheduling.remote.reflector import Changed, EventReceived, Listed, WatchReport
from scheduling.services import backlog, clusters, history, inventory, pod_events
from scheduling.services.run_kinds import explain
from scheduling.services.run_kinds.refresh import REFRESH
from scheduling.services.run_kinds.root_causes import ROOT_CAUSES
from scheduling.services.run_kinds.survey import SURVEY
from scheduling.services.runs.kinds import RunKind
from scheduling.services.upkeep import request_upkeep
from scheduling.services.watching.archiver import Archiver
from scheduling.services.watching.health import FeedHealth, open_gap
from scheduling.services.watching.lease import Lease, LeaseLost
from scheduling.services.watching.recorder import ObservationRecorder

log = logging.getLogger(__name__)

_TICK, _BEAT, _CHORES, _RETRY = 0.2, 2.0, 5.0, 2.0  # seconds
_CATCH_UP, _LONGEST_CATCH_UP = 1.0, 15.0
_MOST_HELD, _LEAST_TAKEN = 5000, 500  # reports


def watch_cluster(name: str, server: ApiServer, stop: threading.Event) -> None:
    """Returns once `stop` is set. While another watcher has the cluster, it waits."""
    cluster = clusters.ensure(name)
    if cluster.demo:
        raise InputError(f"{name} is the demo cluster; choose another name with --cluster")
    lease, waiting_for = Lease(cluster), ""
    try:
        while not stop.is_set():
            try:
                if not Cluster.objects.filter(id=cluster.id).exists():
                    raise InputError(f"the cluster {name} was deleted")
                if not (holder := lease.acquire()):
                    with Feed(server, _followed_until(Watch.objects.get(cluster=cluster))) as feed:
                        WatchSession(cluster, server.url, feed, lease).run(stop)
                elif holder != waiting_for:
                    log.info("Waiting: %s is watching %s", holder, name)
                waiting_for = holder
            except LeaseLost:
                log.warning("Another watcher has taken over %s", name)
            except (DatabaseError, InterfaceError) as error:
                log.warning("Cannot use the database, and will list %s again when it is back: %s", name, error)
                connection.close()
            stop.wait(_RETRY)
    finally:
        with suppress(DatabaseError, InterfaceError):
            lease.release()


def _followed_until(last: Watch) -> float | None:
    return last.last_contact.timestamp() - last.lag_seconds if last.last_contact else None


class WatchSession:
    """From a fresh list of everything, until it is stopped or the store can no longer be trusted to match it."""

    def __init__(self, cluster: Cluster, url: str, feed: Feed, lease: Lease) -> None:
        self._cluster, self._url, self._feed, self._lease = cluster, url, feed, lease
        self._health, self._archiver = FeedHealth(cluster), Archiver(cluster)
        self._events: list[SchedulerEvent] = []
        self._next_beat = self._next_chores = 0.0
        self._late: list[WatchReport] = []  # those that have come since a gap, until every kind has caught up
        self._calm_since = 0.0
        self._backlog_changed = True
        self._wanted: list[RunKind[Any, Any]] = []

    def run(self, stop: threading.Event) -> None:
        self._note_absence()
        reports: list[WatchReport] = []
        while not (self._health.has_heard_all and self._feed.version):
            if stop.wait(_TICK / 4):
                return
            reports += self._take(_MOST_HELD)
            self._beat()
        recorder = self._begin(reports)
        while not stop.is_set():
            began = time.monotonic()
            if not self._tick(recorder):
                stop.wait(_TICK - (time.monotonic() - began))
        self._pass_on(self._in_order(self._take(_MOST_HELD), math.inf), recorder)
        while recorder.settle(float("inf")):
            pass
        self._next_beat = self._next_chores = 0
        self._beat(recorder)
        self._do_chores(recorder)
        self._archiver.finish()

    def _tick(self, recorder: ObservationRecorder) -> bool:
        """Records the reports that have arrived, and returns whether more are waiting."""
        now, room = time.time(), max(_MOST_HELD - len(recorder.window.steps), _LEAST_TAKEN)
        reports = self._take(room)
        behind = len(reports) == room
        self._pass_on(self._in_order(reports, 0 if behind else now), recorder)
        if behind:
            now = min(now, reports[-1].time)  # later changes have landed, but the window has not had them
        settled = recorder.settle(now)
        explained = recorder.explain_unattempted(now)
        self._backlog_changed |= bool(settled or explained)
        self._beat(recorder)
        self._do_chores(recorder)
        self._archiver.keep_up()
        return behind or bool(explained) or bool(settled and recorder.window.is_due(now))

    def _in_order(self, reports: list[WatchReport], now: float) -> list[WatchReport]:
        """Holds the reports back after a gap, since each kind tells of it in its own time."""
        if (gap_began := self._health.gap_began) is None:
            return reports
        self._late += (report for report in reports if isinstance(report, Changed | Listed | EventReceived))
        if self._health.is_reconnecting:
            self._calm_since = time.time()
        is_overdue = bool(self._late) and time.time() > self._late[0].time + _LONGEST_CATCH_UP
        if not (is_overdue or now > self._calm_since + _CATCH_UP):
            return []
        late, self._late, self._health.gap_began = self._late, [], None
        return backdated(late, gap_began)

    def _note_absence(self) -> None:
        last = Watch.objects.get(cluster=self._cluster)
        if until := _followed_until(last):
            moved = f", and the next one followed {self._url}, not {last.server}" if last.server != self._url else ""
            self._health.gap_began = open_gap(self._cluster, until, f"no watcher was recording{moved}")
        self._lease.renew(server=self._url, problems={})
        Cluster.objects.filter(id=self._cluster.id).update(watched=True)

    def _begin(self, reports: list[WatchReport]) -> ObservationRecorder:
        """Stores the lists as one revision, which closes whatever was deleted while no one watched."""
        cluster = self._cluster
        lists: dict[object, Listed] = {}
        for report in reports:
            if isinstance(report, Listed):
                lists.setdefault(report.collection, report)
        kinds = {listed.collection.kind for listed in lists.values()}
        objects = [obj for listed in lists.values() for obj in listed.objects]
        began = min((listed.time for listed in lists.values() if listed.collection.kind == "Pod"), default=time.time())
        self._note_version()
        with transaction.atomic():
            before = clusters.lock(cluster).revision
            self._lease.renew()  # a large list can take longer to store than the lease lasts
            at = datetime.fromtimestamp(began, UTC)
            whole = history.Batch(objects, at=at, covers=lambda kind, _: kind in kinds)
            history.record_all(cluster, [*self._missed(list(lists.values()), began), whole], source="watch")
            self._lease.renew()
        if unlisted := {collection.kind for collection in COLLECTIONS} - kinds:
            objects += history.objects_at(cluster, cluster.revision, unlisted)  # an import may have supplied them
        recorder = ObservationRecorder(cluster, objects, BufferTiming(), "watch", self._lease.renew)
        recorder.explains = "Node" in kinds or any(obj.kind == "Node" for obj in objects)
        fresh = backlog.pending_with_attempts(cluster).filter(Q(attempt_id=None) | Q(from_revision__gt=before))
        for pod in inventory.pods_of(fresh):
            recorder.unattempted.add(pod, began)
        self._health.start(began)
        used = {id(listed) for listed in lists.values()}
        self._pass_on((report for report in reports if id(report) not in used), recorder)
        reports.clear()
        log.info("Watching %s at %s: %s objects", cluster.name, self._url, f"{len(objects):,}")
        self._next_beat = 0
        return recorder

    def _missed(self, lists: list[Listed], until: float) -> Iterator[history.Batch]:
        """Yields the objects that changed while no one watched, at their own times."""
        gap_began, self._health.gap_began = self._health.gap_began, None
        changes = (each for each in backdated(lists, gap_began) if isinstance(each, Changed)) if gap_began else ()
        for moment, together in groupby(changes, lambda change: min(change.time, until)):
            yield history.Batch([change.object for change in together], at=datetime.fromtimestamp(moment, UTC))

    def _take(self, most: int) -> list[WatchReport]:
        reports, silence = self._feed.take(most), self._feed.silence
        if silence:  # first, since it is the cause of the broken connections among the reports
            self._health.note_silence(silence, time.time())
        for report in reports:
            if not isinstance(report, Changed | EventReceived):
                self._health.note(report)
        self._health.note_silence(silence, time.time())
        return reports

    def _pass_on(self, reports: Iterable[WatchReport], recorder: ObservationRecorder) -> None:
        for report in reports:
            match report:
                case Changed(is_listed=True):
                    recorder.window.found(report.object, report.time)
                case Changed():
                    recorder.window.change(report.object, report.time, report.deleted)
                case EventReceived(was_missed=True):
                    self._events.append(report.event)
                case EventReceived():
                    recorder.window.add_event(report.event, report.happened, report.time)
                    if report.event.reason != "Scheduled":  # its attempt says the same
                        self._events.append(report.event)
                case Listed():
                    recorder.window.relist(report.objects, report.collection.holds, report.time)
                    recorder.explains |= report.collection.kind == "Node"

    def _note_version(self) -> None:
        if self._feed.version[:64] != self._cluster.server_version:
            self._cluster.server_version = self._feed.version[:64]
            self._cluster.save(update_fields=["server_version"])

    def _beat(self, recorder: ObservationRecorder | None = None) -> None:
        """Renews the lease, with the status."""
        if time.monotonic() < self._next_beat:
            return
        self._next_beat = time.monotonic() + _BEAT
        state = self._health.state
        if recorder is None:
            self._lease.renew(reported_state=state, problems=self._health.problems)
            return
        now = time.time()
        catching_up_since = self._health.gap_began if state == Watch.State.FOLLOWING else None
        lag = now - min(recorder.window.held_since, catching_up_since or now)
        problems = self._health.problems | ({"profile": recorder.profile_problem} if recorder.profile_problem else {})
        status: dict[str, object] = {"reported_state": state, "problems": problems, "lag_seconds": lag}
        if state == Watch.State.FOLLOWING:
            status["last_contact"] = datetime.fromtimestamp(self._feed.last_contact, UTC)
            clusters.confirm(self._cluster, datetime.fromtimestamp(min(self._feed.last_contact, now - lag), UTC))
        self._lease.renew(**status)
        self._note_version()

    def _do_chores(self, recorder: ObservationRecorder) -> None:
        """Stores events, counts the backlog, and asks the workers to keep up, every few seconds."""
        if time.monotonic() < self._next_chores or not (self._events or self._backlog_changed or self._wanted):
            return
        self._next_chores = time.monotonic() + _CHORES
        pod_events.store(self._cluster, self._events)
        self._events.clear()
        if self._backlog_changed and self._cluster.revision:
            backlog.note(self._cluster, self._cluster.revision)
            self._wanted = [REFRESH, SURVEY, ROOT_CAUSES]
        self._wanted = [kind for kind in self._wanted if not request_upkeep(kind, self._cluster)]
        self._backlog_changed = False
        if recorder.failures:
            explain.request_diagnosis(self._cluster)
            recorder.failures = 0
