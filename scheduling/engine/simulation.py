"""Scheduling pods in queue order, where each attempt's effects count for the next.

A pod is retried only after a placement, an eviction or a released claim. Each of those can happen only so often,
so a simulation always ends. Once a member of a gang that can start has its turn, the others follow at once.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from scheduling.engine.attempt import Attempt, BreakTie
from scheduling.engine.budgets import budgets_spent
from scheduling.engine.memo import Memo
from scheduling.engine.queue import SchedulingQueue
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.seeded_random import pick
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.objects import KubeObject, Update
from scheduling.kube.pod import Pod

# A victim's replacement can block its preemptor again by spread or affinity while that backs off, and so on for ever.
# After this many preemptions a pod does not back off, and so comes before the replacements.
_MOST_PREEMPTIONS = 50


def effects_of(attempt: Attempt, snapshot: Snapshot) -> Update:
    """Returns the changes that an attempt makes to its snapshot. Victims are removed at once."""
    pod = attempt.pod
    put: list[KubeObject] = list(attempt.changed)
    victims = []
    if attempt.node:
        put.append(pod.bound_to(attempt.node))
    elif preemption := attempt.preemption:
        victims = [snapshot.pods[key] for key in preemption.victims]
        put += budgets_spent(snapshot, victims)
        put.append(pod.nominated_to(preemption.node))
        put += [
            other.nominated_to("")
            for other in snapshot.nominations.on(preemption.node)
            if other.shape.priority < pod.shape.priority
        ]
    elif attempt.clears_nomination and pod.nominated_node:
        put.append(pod.nominated_to(""))
    return Update(put, victims)


class Simulation:
    """Yields attempts in queue order. Each is yielded while the snapshot shows what it saw, and is applied when
    the next is requested. This changes the snapshot, so use `Snapshot.trial` to keep it."""

    def __init__(
        self,
        scheduler: Scheduler,
        snapshot: Snapshot,
        pods: Iterable[Pod] | None = None,
        break_tie: BreakTie | None = None,
        on_preemption: Callable[[Pod, Sequence[Pod]], None] | None = None,
        favourite: Callable[[Pod], str] | None = None,
    ) -> None:
        """`pods` defaults to the snapshot's pending pods; any that it lacks are added to it.

        `on_preemption` is given the preemptor and its victims, once they are gone. `favourite` names the node
        that a pod takes if it is among those that tie.
        """
        self._scheduler, self._snapshot = scheduler, snapshot
        self._break_tie, self._on_preemption, self._favourite = break_tie, on_preemption, favourite
        pods = list(snapshot.pending.values() if pods is None else pods)
        snapshot.update(pod for pod in pods if snapshot.pods.get(pod.key) is not pod)
        configuration = scheduler.configuration
        backoff = (configuration.initial_backoff_seconds, configuration.max_backoff_seconds)
        self.queue = SchedulingQueue(pods, *backoff, scheduler.release.early_backoff_exit)
        self._cursor = 0
        self._preemptions = Counter[str]()
        self._shared = Memo(512)
        # What changed from outside since the current attempt began:
        self._overtaken: set[str] = set()
        self._cluster_changed = False

    def __iter__(self) -> Iterator[Attempt]:
        while popped := self.queue.pop():
            for queued in self._with_its_gang(popped) if popped.shape.group else (popped,):
                self._overtaken, self._cluster_changed = set(), False
                pod = self._snapshot.pending[queued.key]  # it may have gained or lost a nomination
                break_tie = self._towards_favourite(pod) if self._favourite else self._break_tie
                attempt = self._scheduler.schedule(pod, self._snapshot, self._cursor, self._shared, break_tie)
                self._cursor, version = attempt.next_cursor, self._snapshot.version
                # Not the attempt's own, which a stored one lacks.
                gang = self._scheduler.gang_verdict(pod, self._snapshot) if pod.shape.group and attempt.node else None
                yield attempt
                is_undisturbed = version == self._snapshot.version
                if pod.key not in self._overtaken:
                    self._conclude(queued, attempt)
                if gang and is_undisturbed:
                    self._scheduler.note_placed(gang, attempt, self._snapshot)

    def update(self, put: Sequence[KubeObject] = (), remove: Sequence[KubeObject] = ()) -> None:
        """Applies changes from outside. A pending pod is queued in its new form; a bound or deleted one is dropped.

        If the pod of the attempt just yielded is among them, that attempt has no effect.
        """
        self._snapshot.update(put, remove)
        for pod in (obj for obj in (*remove, *put) if isinstance(obj, Pod)):
            self._overtaken.add(pod.key)
            if pod.key in self._snapshot.pending:
                self.queue.add(self._snapshot.pending[pod.key])
            else:
                self.queue.forget(pod.key)
        if remove or not all(isinstance(obj, Pod) and obj.pending for obj in put):
            self._cluster_changed = True
            self.queue.wake(lambda _: _always)

    def _with_its_gang(self, popped: Pod) -> Iterator[Pod]:
        """Yields the members that make up the gang's minimum, if it can start, and then the pod if it still waits."""
        pending, tried = self._snapshot.pending, set[str]()
        member: Pod | None = pending[popped.key]
        is_queued = not (popped.shape.terminating or popped.shape.spec.get("schedulingGates"))
        while is_queued and member and (verdict := self._scheduler.gang_verdict(member, self._snapshot)):
            if (key := verdict.next_member) is None or key in tried:
                break
            tried.add(key)
            yield popped if key == popped.key else pending[key]
            member = next((pending[each.key] for each in verdict.gang.waiting if each.key in pending), None)
        if popped.key in pending and popped.key not in tried:
            yield popped

    def _towards_favourite(self, pod: Pod) -> BreakTie:
        row = self._snapshot.nodes.row_of.get(self._favourite(pod) if self._favourite else "", -1)
        return lambda best: row if row in best else pick(self._scheduler.seed, pod.key, best)

    def _conclude(self, queued: Pod, attempt: Attempt) -> None:
        if self._is_outdated(attempt):
            self.queue.add(attempt.pod)
            return
        effects = effects_of(attempt, self._snapshot)
        if effects.put:
            self._snapshot.update(effects.put, effects.remove)
            self._shared = Memo(512)  # every entry is stale now, so free the memory
        left_nomination = attempt.pod.nominated_node not in ("", attempt.node) and bool(effects.put)
        if effects.remove or left_nomination or (attempt.changed and not attempt.node):
            self.queue.wake(lambda rejected_by: _always if rejected_by else None)
        if attempt.node:
            self.queue.forget(queued.key)
            self.queue.wake(lambda rejected_by: self._helped_by(attempt, rejected_by))
            return
        self.queue.park(queued, attempt.rejected_by)
        if effects.remove or attempt.changed or self._cluster_changed:
            self.queue.retry(queued.key)
        if effects.remove and self._on_preemption:
            self._preemptions[queued.key] += 1
            if self._preemptions[queued.key] >= _MOST_PREEMPTIONS:
                self.queue.add(self._snapshot.pending[queued.key])
            self._on_preemption(attempt.pod, [victim for victim in effects.remove if isinstance(victim, Pod)])

    def _is_outdated(self, attempt: Attempt) -> bool:
        """Returns whether a change from outside removed the attempt's node or one of its victims."""
        if attempt.preemption:
            return not all(key in self._snapshot.pods for key in attempt.preemption.victims)
        return attempt.node is not None and attempt.node not in self._snapshot.nodes.row_of

    def _helped_by(self, placement: Attempt, rejected_by: tuple[str, ...]) -> Callable[[Pod], bool] | None:
        tests = [
            test
            for framework in self._scheduler.frameworks.values()
            for name in rejected_by
            if name in framework.plugins and (test := framework.plugins[name].helped_by(placement.pod))
        ]
        return (lambda waiting: any(test(waiting) for test in tests)) if tests else None


def _always(_: Pod) -> bool:
    return True
