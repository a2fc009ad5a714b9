"""Chooses the trials: each suspect alone, by halves where that is too slow, and then several together."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np
from msgspec import structs

from scheduling.engine.demand import demand_of
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import WorkloadRef
from scheduling.replay.root_causes.backlog import Backlog, Trial
from scheduling.replay.root_causes.documents import RootCause, RootCauses, WaitingPods
from scheduling.replay.root_causes.node_suspects import node_suspects
from scheduling.replay.root_causes.policy_suspects import policy_suspects
from scheduling.replay.root_causes.suspects import RecentHistory, Suspect
from scheduling.replay.root_causes.workload_suspects import workload_suspects
from scheduling.steps import Steps

BUDGET = 20_000  # in the units of `Backlog.cost`
_MOST_NEIGHBOURS, _MOST_CAUSES, _MOST_TOGETHER, _NODES_NAMED = 40, 10, 3, 3

Found = tuple[list[Suspect], Trial]


def find_root_causes(
    scheduler: Scheduler, snapshot: Snapshot, history: RecentHistory, budget: float = BUDGET
) -> Steps[RootCauses]:
    """It changes the snapshot, so call it inside a trial."""
    pending, backlog = Counter(pod.namespace for pod in snapshot.pending.values()), Backlog(scheduler, snapshot)
    yield from backlog.settle()
    search = _Search(backlog, budget)
    suspects: list[Suspect] = []
    if backlog.waiting:
        suspects = [*node_suspects(history, snapshot, _label_keys(backlog.pods)), *policy_suspects(history, backlog)]
        suspects += _most_telling(list(workload_suspects(history, backlog)), backlog, scheduler)
        yield from search.run(sorted(suspects, key=lambda suspect: suspect.change.at, reverse=True))
    causes = [_cause(together, trial, history) for together, trial in _without_background(search.found)]
    causes += _own_growth(suspects, causes, backlog, history) if search.is_complete else ()
    causes.sort(key=lambda cause: (cause.pods, max(change.at for change in cause.changes)), reverse=True)
    missing = Counter({ref: len(pods) for ref, pods in backlog.missing.items()})
    blocked = _waiting_pods(backlog.waiting, missing)
    return RootCauses(history.since, blocked, dict(pending), causes[:_MOST_CAUSES], len(suspects), search.is_complete)


class _Search:
    def __init__(self, backlog: Backlog, budget: float) -> None:
        self._backlog, self._budget, self._whole_trial = backlog, budget, backlog.cost + 1
        self.found: list[Found] = []
        self.is_complete = True

    def run(self, suspects: list[Suspect]) -> Steps[None]:
        everyone = set(self._backlog.waiting)
        yield from self._singly([suspect for suspect in suspects if not suspect.grown], everyone)
        yield from self._singly([suspect for suspect in suspects if suspect.grown], everyone)
        left = everyone.difference(*(trial.relieved for _, trial in self.found))
        others = [each for each in suspects if left.isdisjoint(each.grown)]
        partners = [each for each in others if not each.is_arrival]
        arrivals = [each for each in others if each.is_arrival]
        yield from self._together(partners, left)
        # One arrival at a time, since many together are how any cluster fills up.
        if partners and arrivals and self._has_budget_to_spare and (trial := (yield from self._trial(others, left))):
            left = set(trial.relieved)
            for arrival in takewhile(lambda _: self._has_budget_to_spare, arrivals):
                yield from self._together([*partners, arrival], left)

    @property
    def _has_budget_to_spare(self) -> bool:
        return self._backlog.cost < self._budget / 2

    def _together(self, partners: list[Suspect], left: set[WorkloadRef]) -> Steps[None]:
        """Takes the workloads that these can help out of `left`."""
        while left and partners[1:] and (trial := (yield from self._trial(partners, left))) and trial.relieved:
            ((worst, _),) = trial.relieved.most_common(1)
            fewest = yield from self._fewest([], partners, worst)
            if len(fewest) <= _MOST_TOGETHER and (trial := (yield from self._trial(fewest, left))):
                yield from self._note(fewest, trial)
                left -= trial.relieved.keys()
            left.discard(worst)

    def _singly(self, suspects: list[Suspect], among: Collection[WorkloadRef]) -> Steps[None]:
        if len(suspects) == 1 or self._whole_trial * len(suspects) < (self._budget - self._backlog.cost) / 8:
            for suspect in suspects:
                if (trial := (yield from self._trial([suspect], set(among) - set(suspect.grown)))) and trial.relieved:
                    yield from self._note([suspect], trial)
        elif suspects and (trial := (yield from self._trial(suspects, among))) and trial.relieved:
            for half in (suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]):
                yield from self._singly(half, trial.relieved.keys())

    def _fewest(self, given: list[Suspect], others: list[Suspect], workload: WorkloadRef) -> Steps[list[Suspect]]:
        """Returns those of `others` that are needed beside `given` to help the workload. All of them do."""
        if given and (trial := (yield from self._trial(given, [workload]))) and trial.relieved:
            return []
        if len(others) == 1:
            return others
        first, second = others[: len(others) // 2], others[len(others) // 2 :]
        of_second = yield from self._fewest([*given, *first], second, workload)
        return [*(yield from self._fewest([*given, *of_second], first, workload)), *of_second]

    def _note(self, together: list[Suspect], trial: Trial) -> Steps[None]:
        """Leaves out the nodes that changed at about the same time, and do not matter."""
        fewer = [(each.narrowed and each.narrowed(trial.useful)) or each for each in together]
        again = (yield from self._trial(fewer, trial.relieved.keys())) if fewer != together else None
        self.found.append((fewer, again) if again and again.relieved >= trial.relieved else (together, trial))

    def _trial(self, suspects: Sequence[Suspect], among: Collection[WorkloadRef]) -> Steps[Trial | None]:
        self.is_complete &= self._backlog.cost < self._budget
        return (yield from self._backlog.trial(suspects, among)) if self.is_complete and among else None


def _most_telling(suspects: list[Suspect], backlog: Backlog, scheduler: Scheduler) -> list[Suspect]:
    """Keeps the changes of the blocked workloads, and of the neighbours that took most of what those could use."""
    snapshot, table = backlog.snapshot, backlog.snapshot.nodes
    usable, refusing = np.zeros(table.size, np.bool_), {ref.namespace for ref in backlog.missing}
    for rules, tolerations in {(pod.shape.node_rules, pod.shape.tolerations) for pod in backlog.pods}:
        usable |= table.matching(rules) & table.tolerated_by(tolerations)

    def share(pod: Pod) -> float:
        row = table.row_of.get(pod.node_name)
        if row is None or not (usable[row] or pod.namespace in refusing):
            return 0
        requests, room = demand_of(pod.shape, scheduler.release.accounting).requests, table.nodes[row].allocatable
        return max((0.01, *(amount / room[name] for name, amount in requests.items() if room.get(name))))

    def taken(suspect: Suspect) -> float:
        pods = (snapshot.pods.get(each.key) for each in (*suspect.put, *suspect.remove))
        return sum(map(share, filter(None, pods)))

    blocked = {pod.key for pod in backlog.pods}

    def is_own(suspect: Suspect) -> bool:
        waits = any(ref in backlog.waiting for ref in suspect.grown)
        return bool(suspect.surplus and waits) or not blocked.isdisjoint(suspect.remade)

    own = [suspect for suspect in suspects if is_own(suspect)]
    neighbours = [(amount, suspect) for suspect in set(suspects) - set(own) if (amount := taken(suspect))]
    neighbours.sort(key=lambda pair: (pair[0], pair[1].change.at, str(pair[1].change.text)), reverse=True)
    return [*own, *(suspect for _, suspect in neighbours[:_MOST_NEIGHBOURS])]


def _label_keys(pods: Sequence[Pod]) -> set[str]:
    keys = set()
    for shape in {pod.shape for pod in pods}:
        keys |= {requirement.key for term in shape.node_rules.terms or () for requirement in term.expressions}
        keys |= {term.topology_key for term in shape.affinity_terms}
        keys |= {constraint.topology_key for constraint in shape.spread_constraints}
    return keys


def _without_background(found: list[Found]) -> list[Found]:
    """Drops a neighbour whose growth was harmless until a later change, which explains as much."""

    def is_background(together: list[Suspect], trial: Trial) -> bool:
        later = (other for changes, other in found if changes[0].change.at > together[0].change.at)
        return bool(together[0].grown) and not together[1:] and any(other.relieved >= trial.relieved for other in later)

    return [each for each in found if not is_background(*each)]


def _own_growth(
    suspects: list[Suspect], causes: list[RootCause], backlog: Backlog, history: RecentHistory
) -> list[RootCause]:
    """Blames a workload's own scale-up only where no other change explains half of the pods that it added."""
    found = []
    for suspect in (suspect for suspect in suspects if suspect.surplus):
        (ref,) = suspect.grown
        own = (each for cause in causes for each in cause.relieved if each.workload == ref)
        explained = max((each.pending + each.missing for each in own), default=0)
        if (count := min(suspect.surplus, backlog.waiting[ref])) > 2 * explained:
            missing = min(count, len(backlog.missing.get(ref, ())))
            cause = _cause([suspect], Trial(Counter({ref: count}), Counter({ref: missing}), [], set()), history)
            found.append(structs.replace(cause, are_surplus=True))
    return found


def _cause(together: list[Suspect], trial: Trial, history: RecentHistory) -> RootCause:
    changes = [
        structs.replace(each.change, revision=history.first_revision(each.first_pod)) if each.first_pod else each.change
        for each in sorted(together, key=lambda each: each.change.at)
    ]
    return RootCause(changes, _waiting_pods(trial.relieved, trial.admitted), trial.used[:_NODES_NAMED])


def _waiting_pods(pods: Counter[WorkloadRef], missing: Counter[WorkloadRef]) -> list[WaitingPods]:
    return [WaitingPods(ref, count - missing[ref], missing[ref]) for ref, count in pods.most_common()]
