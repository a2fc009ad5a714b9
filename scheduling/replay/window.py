"""A stretch of history played again: pods come and go as recorded, and another scheduler places them."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Mapping
from datetime import datetime, timedelta
from heapq import heappop, heappush
from typing import NamedTuple

from msgspec import Struct, structs

from scheduling.engine.attempt import Attempt
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import section
from scheduling.kube.objects import Update
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.workloads import is_mirror, template_of
from scheduling.replay.difference import SchedulerSetup
from scheduling.replay.metrics import KeyAndUid, PodRecord, ReplayMetrics, WindowSide
from scheduling.text.words import not_evaluated_notes

_MOST_PODS_LISTED = 50
_SAMPLES = 72


class PodSide(Struct):
    node: str | None
    seconds_pending: float
    preempted: bool


class PodDifference(Struct):
    pod: str
    recorded: PodSide
    replayed: PodSide


class Levels(Struct):
    pending: int
    nodes_used: int


class WindowSample(Struct):
    at: str
    recorded: Levels
    replayed: Levels


class WindowResult(SchedulerSetup):
    since: str
    until: str
    recorded: WindowSide
    replayed: WindowSide
    arrivals: int
    departures: int
    attempts: int
    differing_pods: int
    pods: list[PodDifference]
    series: list[WindowSample]
    notes: list[str]


class RealCourse(NamedTuple):
    """What the record says of the pods in a window."""

    victims: Container[KeyAndUid]
    nodes: Mapping[KeyAndUid, str]  # where each was bound
    turns: Mapping[KeyAndUid, tuple[int, int]]  # the revision at which its scheduler first tried it, and in what order


class WindowReplay:
    """The snapshot shows the window's start, and is changed.

    A real preemption is a decision, not a departure, so its victim stays unless this scheduler evicts it too. The pod
    that its controller made to replace it then takes over its place.
    """

    def __init__(
        self, scheduler: Scheduler, snapshot: Snapshot, start: datetime, real: RealCourse, parser: PodParser
    ) -> None:
        self._scheduler, self._snapshot, self._start, self._parser = scheduler, snapshot, start, parser
        self._real = real
        self._simulation = Simulation(scheduler, snapshot, favourite=lambda pod: real.nodes.get((pod.key, pod.uid), ""))
        self._untried: list[tuple[tuple[int, int], KeyAndUid]] = []  # a heap of the pods whose turn is still to come
        self._self_placed: set[KeyAndUid] = set()  # those that were created with a nodeName
        self._recorded, self._replayed = ReplayMetrics(snapshot.pods.values()), ReplayMetrics(snapshot.pods.values())
        self._spared: dict[tuple[str, object], list[Pod]] = {}
        self._own_claims: set[tuple[str, str]] = set()  # volumes and claims that this scheduler has bound
        self._arrivals = self._departures = self._attempts = 0
        self._not_evaluated: dict[str, None] = {}
        self._levels: list[tuple[float, int, int, int, int]] = []

    def play(self, at: datetime, batch: Update, revision: int, is_whole: bool) -> Iterator[None]:
        """Applies a revision's changes, then schedules until nothing more fits. Yields after each attempt.

        `is_whole` says that no change was missed before it, so that a pod which appears on a node was created there.
        """
        now = max(0.0, (at - self._start).total_seconds())
        self._recorded.advance(now)
        self._replayed.advance(now)
        self._change_surroundings(batch)
        pods = [obj for obj in batch.put if isinstance(obj, Pod)]
        for pod in (obj for obj in batch.remove if isinstance(obj, Pod)):
            self._depart(pod.key)
        # Arrivals come last, since one may replace a victim of the same batch.
        for pod in sorted(pods, key=lambda pod: (pod.key not in self._recorded.pods, pod.key)):
            if pod.node_name and (pod.key, pod.uid) not in self._real.turns and self._is_self_placed(pod, is_whole):
                self._self_placed.add((pod.key, pod.uid))
            self._take(pod)
        self._displace({obj.name for obj in batch.remove if obj.kind == "Node"})
        yield from self._schedule()
        while self._untried and self._untried[0][0][0] <= revision:
            key, uid = heappop(self._untried)[1]
            if (waiting := self._recorded.pods.get(key)) and waiting.uid == uid:
                self._put(self._fresh(waiting))
                yield from self._schedule()
        sides = self._recorded, self._replayed
        self._levels.append((now, sides[0].pending, sides[1].pending, sides[0].nodes_used, sides[1].nodes_used))

    def result(self, end: datetime, setup: SchedulerSetup) -> WindowResult:
        span = (end - self._start).total_seconds()
        recorded, replayed = self._recorded.close(span), self._replayed.close(span)
        old, new = self._recorded.outcomes, self._replayed.outcomes
        pairs = [
            (who[0], old.get(who, PodRecord()), new.get(who, PodRecord())) for who in sorted(old.keys() | new.keys())
        ]
        differing = sorted(
            (pair for pair in pairs if any(_how_different(*pair[1:]))),
            key=lambda p: _how_different(*p[1:]),
            reverse=True,
        )
        pods = [PodDifference(key, _side(ours), _side(theirs)) for key, ours, theirs in differing[:_MOST_PODS_LISTED]]
        counts = self._arrivals, self._departures, self._attempts, len(differing)
        about = setup.scheduler, setup.kube_version, setup.seed, self._start.isoformat(), end.isoformat()
        notes = not_evaluated_notes(self._not_evaluated)
        if not self._attempts:
            notes.append("This scheduler had no pod to place in the window, so the replay says nothing about it.")
        return WindowResult(*about, recorded, replayed, *counts, pods, self._series(span), notes)

    def _change_surroundings(self, batch: Update) -> None:
        remove = [obj for obj in batch.remove if not isinstance(obj, Pod)]
        self._own_claims -= {(obj.kind, obj.key) for obj in remove}
        put = [obj for obj in batch.put if not isinstance(obj, Pod) and (obj.kind, obj.key) not in self._own_claims]
        if put or remove:
            self._simulation.update(put, remove)

    def _take(self, pod: Pod) -> None:
        before = self._recorded.pods.get(pod.key)
        if before and (before.uid != pod.uid or pod.shape.finished):
            self._depart(pod.key, pod if before.uid == pod.uid else None)
            before = None
        if pod.shape.finished:
            return
        self._recorded.put(pod)
        if before is None:
            self._arrive(pod)
        elif self._was_preempted(pod) and pod.shape.terminating:
            self._spare(pod)
        elif not self._is_ours(pod):
            self._put(pod)
        elif (ours := self._snapshot.pods.get(pod.key)) and ours.uid == pod.uid:
            self._revise(ours, pod)

    def _arrive(self, pod: Pod) -> None:
        self._arrivals += 1
        replaced = self._spared.get(_replacement_key(pod))
        if replaced and self._is_ours(pod) and (old := self._snapshot.pods.get(replaced.pop(0).key)):
            self._remove(old)
            self._put(self._fresh(pod).bound_to(old.node_name))
            return
        if old := self._snapshot.pods.get(pod.key):
            self._remove(old)
        if self._is_ours(pod) and (turn := self._real.turns.get((pod.key, pod.uid))):
            heappush(self._untried, (turn, (pod.key, pod.uid)))
            self._replayed.put(self._fresh(pod))
        else:
            self._put(self._fresh(pod) if self._is_ours(pod) else pod)

    def _is_self_placed(self, pod: Pod, is_whole: bool) -> bool:
        if (known := self._recorded.pods.get(pod.key)) and known.uid == pod.uid:
            return False
        controller = (owner := pod.shape.owner) and self._snapshot.get(owner.kind, owner.name, pod.namespace)
        return is_whole or bool(controller and section(template_of(controller), "spec").get("nodeName"))

    def _revise(self, ours: Pod, pod: Pod) -> None:
        if pod.shape.terminating and not ours.node_name:
            self._remove(ours)
        elif _scheduling_fields(ours) != _scheduling_fields(pod):
            placed = structs.replace(pod, node_name=ours.node_name, nominated_node="", started=ours.started)
            self._put(placed if ours.node_name else self._fresh(pod))

    def _depart(self, key: str, last_form: Pod | None = None) -> None:
        pod = self._recorded.drop(key)
        if pod is None:
            return
        self._departures += 1
        if self._was_preempted(pod) or (last_form and self._was_preempted(last_form)):
            self._spare(pod)
        elif (ours := self._snapshot.pods.get(key)) and ours.uid == pod.uid:
            self._remove(ours)
        elif not ours:
            self._replayed.drop(key)  # its turn never came

    def _spare(self, victim: Pod) -> None:
        outcome = self._recorded.outcome_of(victim)
        if not outcome.preempted and victim.key in self._snapshot.pods:
            self._spared.setdefault(_replacement_key(victim), []).append(victim)
        outcome.preempted = True

    def _displace(self, lost_nodes: set[str]) -> None:
        """Requeues the pods that only the replay had put on a lost node. The record covers the others."""
        for pod in [pod for name in sorted(lost_nodes) for pod in self._snapshot.pods_on(name)]:
            real = self._recorded.pods.get(pod.key)
            if real is None:
                self._remove(pod)
            elif real.node_name != pod.node_name:
                self._put(self._fresh(pod))

    def _schedule(self) -> Iterator[None]:
        while True:
            evicted: list[Pod] = []
            for attempt in self._simulation:
                evicted += self._account_for(attempt)
                yield
            # A controller makes a victim again. For a real victim, the record already holds that pod.
            remade = [pod for pod in evicted if pod.shape.owner and self._lives_on(pod)]
            if not remade:
                return
            for pod in remade:
                self._put(self._fresh(pod))

    def _account_for(self, attempt: Attempt) -> list[Pod]:
        self._attempts += 1
        self._not_evaluated |= dict.fromkeys(attempt.not_evaluated)
        self._own_claims.update((obj.kind, obj.key) for obj in attempt.changed)
        if attempt.node:
            self._replayed.put(attempt.pod.bound_to(attempt.node))
        victims = [self._snapshot.pods[key] for key in attempt.preemption.victims] if attempt.preemption else []
        for victim in victims:
            self._replayed.drop(victim.key)
            self._replayed.outcome_of(victim).preempted = True
        return victims

    def _lives_on(self, pod: Pod) -> bool:
        real = self._recorded.pods.get(pod.key)
        return bool(real and real.uid == pod.uid and not real.shape.terminating and not self._was_preempted(real))

    def _was_preempted(self, pod: Pod) -> bool:
        marked = pod.condition("DisruptionTarget").get("reason") == "PreemptionByScheduler"
        return marked or (pod.key, pod.uid) in self._real.victims

    def _is_ours(self, pod: Pod) -> bool:
        """Returns whether the replay places this pod. Any other goes where it really went."""
        return self._scheduler.handles(pod) and not (is_mirror(pod) or (pod.key, pod.uid) in self._self_placed)

    def _fresh(self, pod: Pod) -> Pod:
        if pod.node_name or pod.shape.phase != "Pending":
            return self._parser.parse(pod.unplaced().manifest)
        return pod.nominated_to("")

    def _put(self, pod: Pod) -> None:
        self._simulation.update([pod])
        self._replayed.put(pod)

    def _remove(self, pod: Pod) -> None:
        self._simulation.update(remove=[pod])
        self._replayed.drop(pod.key)

    def _series(self, span: float) -> list[WindowSample]:
        times, series = [level[0] for level in self._levels], []
        for seconds in (span * step / (_SAMPLES - 1) for step in range(_SAMPLES)):
            _, old_pending, new_pending, old_nodes, new_nodes = self._levels[max(0, bisect_right(times, seconds) - 1)]
            at = (self._start + timedelta(seconds=seconds)).isoformat()
            series.append(WindowSample(at, Levels(old_pending, old_nodes), Levels(new_pending, new_nodes)))
        return series


def _replacement_key(pod: Pod) -> tuple[str, object]:
    """Returns what a pod has in common with one that is made to replace it."""
    owner = pod.shape.owner
    return pod.namespace, owner if owner and owner.kind not in ("StatefulSet", "DaemonSet") else pod.name


def _scheduling_fields(pod: Pod) -> tuple[object, ...]:
    """Returns the fields whose change is a reason to retry waiting pods. A kubelet's status notes are not."""
    shape = pod.shape
    held = [container.held or container.requests for container in shape.containers]
    return shape.spec, shape.labels, shape.terminating, held, (pod.extras or {}).get("resourceClaimStatuses")


def _how_different(old: PodRecord, new: PodRecord) -> tuple[bool, bool, int, bool]:
    longer = int(abs(old.waited - new.waited) // 5)  # a real scheduler takes a moment, and this one takes none
    return bool(old.node) != bool(new.node), old.preempted != new.preempted, longer, old.node != new.node


def _side(outcome: PodRecord) -> PodSide:
    return PodSide(outcome.node or None, round(outcome.waited, 3), outcome.preempted)
