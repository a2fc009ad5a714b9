"""What would stop `kubectl drain`: pods that no controller brings back, local data, and disruption budgets.

The Eviction API asks no budget about a pod that is Pending or being deleted, and refuses any other that two budgets
cover. A ready pod spends one of its budget's disruptions. One that is not ready spends none, and may go if the budget
has the healthy pods that it needs, or says AlwaysAllow.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from scheduling.controllers.rollouts import scaled
from scheduling.engine.memo import Memo
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import Selector
from scheduling.kube.workloads import is_daemon, is_tied_to_node
from scheduling.text.words import counted, listing

BUDGET = "PodDisruptionBudget"
BUDGETS_UNCHECKED = "Disruption budgets were not in the input, so none was checked."
EXPORT_BUDGETS = "The input has no PodDisruptionBudgets. If the cluster has any, export them too."
_SHAPES_KEPT = 1024


class Blocker(Struct):
    """What stops a drain, with the pods that it holds back."""

    kind: str
    name: str
    pods: list[str]
    reason: str


class BudgetStatus(NamedTuple):
    """A PodDisruptionBudget's disruptionsAllowed, currentHealthy and desiredHealthy."""

    allowed: int
    healthy: int
    needed: int


class _BudgetEvictions(NamedTuple):
    standing: BudgetStatus
    always_allows_unready: bool
    pods: list[Pod]


class Drain:
    """Finds what blocks a drain. Call `evicting` before pods leave, and `blockers` once replacements were tried."""

    def __init__(self, snapshot: Snapshot, statuses: Mapping[str, BudgetStatus] | None = None) -> None:
        """`statuses`, by key, are for a series of drains, each of which waits for the budgets to recover."""
        self._snapshot, self._statuses = snapshot, statuses or {}
        self._bare: set[str] = set()
        self._budgets: dict[str, _BudgetEvictions] = {}
        self._others: list[Blocker] = []
        self.lacks_budgets = False

    def evicting(self, residents: Sequence[Pod], deletes_local_data: bool = False) -> list[str]:
        """Takes every pod of the drained nodes, and returns notes on what a drain needs or could not be checked."""
        snapshot, notes = self._snapshot, []
        residents = [pod for pod in residents if not pod.shape.terminating]
        pods = [pod for pod in residents if not is_tied_to_node(pod)]
        if daemons := [pod for pod in residents if is_daemon(pod)]:
            notes.append(f"kubectl drain needs --ignore-daemonsets, for {counted(len(daemons), 'DaemonSet pod')}.")
        if pods and not snapshot.knows(BUDGET):
            self.lacks_budgets = True
            notes.append(EXPORT_BUDGETS)
        self._others += _orphans(daemons, snapshot) + _on_unreachable_nodes(pods, snapshot)
        self._others += [] if deletes_local_data else _with_local_data(pods)
        self._note_budgets(pods)
        return notes

    def _note_budgets(self, pods: Sequence[Pod]) -> None:
        self._bare.update(pod.key for pod in pods if pod.shape.owner is None)
        for pod in (pod for pod in pods if not pod.is_starting):
            for budget in budgets_of(pod, self._snapshot):
                if budget.key not in self._budgets:
                    lenient = budget.spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow"
                    status = self._statuses.get(budget.key) or _budget_status(budget, self._snapshot)
                    self._budgets[budget.key] = _BudgetEvictions(status, lenient, [])
                self._budgets[budget.key].pods.append(pod)

    def blockers(self, pending: Container[str]) -> list[Blocker]:
        found = [
            Blocker("Pod", key, [key], "has no controller, so the drain needs --force and the pod does not come back")
            for key in sorted(self._bare)
        ]
        budgets_of = Counter(pod.key for guarded in self._budgets.values() for pod in guarded.pods)
        for name, guarded in sorted(self._budgets.items()):
            if refusals := dict(self._refusals(guarded, budgets_of, pending)):
                held = sorted(key for keys in refusals.values() for key in keys)
                found.append(Blocker(BUDGET, name, held, ", and ".join(refusals)))
        return found + self._others

    def _refusals(
        self, guarded: _BudgetEvictions, budgets_of: Counter[str], pending: Container[str]
    ) -> Iterator[tuple[str, list[str]]]:
        """Yields each reason for which the budget refuses evictions, with the pods that it holds back."""
        allowed, healthy, needed = guarded.standing
        if shared := [pod.key for pod in guarded.pods if budgets_of[pod.key] > 1]:
            yield "covers a pod that another budget covers too, which the eviction API refuses", shared
        own = [pod for pod in guarded.pods if budgets_of[pod.key] == 1]
        ready, unready = [pod.key for pod in own if pod.is_ready], [pod.key for pod in own if not pod.is_ready]
        # A drain waits for each successor, so a budget stops it only once all its disruptions are stuck.
        stuck = sum(key in pending or key in self._bare for key in ready)
        if ready and not allowed:
            yield "allows no disruption", ready
        elif stuck >= allowed and len(ready) > allowed:
            yield f"allows {allowed} of the {len(ready)} evictions at a time, and {stuck} would not come back", ready
        if unready and not (guarded.always_allows_unready or allowed or healthy >= needed > 0):
            short = f"has {counted(healthy, 'ready pod')} and needs {max(needed, 1)} before an unready one may go"
            yield f"{short} (unhealthyPodEvictionPolicy: AlwaysAllow lifts that)", unready


def _with_local_data(pods: Iterable[Pod]) -> list[Blocker]:
    names = ((pod, [each["name"] for each in pod.shape.spec.get("volumes", ()) if "emptyDir" in each]) for pod in pods)
    needs = "so the drain needs --delete-emptydir-data, and that data is lost"
    return [Blocker("Pod", pod.key, [pod.key], f"has emptyDir {listing(own)}, {needs}") for pod, own in names if own]


def _orphans(daemons: Iterable[Pod], snapshot: Snapshot) -> list[Blocker]:
    return [
        Blocker("Pod", pod.key, [pod.key], "belongs to a DaemonSet that is gone, so the drain needs --force")
        for pod in (daemons if snapshot.all("DaemonSet") else ())
        if (owner := pod.shape.owner) and owner.kind == "DaemonSet" and pod.uid
        if not snapshot.get(owner.kind, owner.name, pod.namespace)
    ]


def _on_unreachable_nodes(pods: Iterable[Pod], snapshot: Snapshot) -> list[Blocker]:
    by_node = defaultdict(list)
    for pod in pods:
        by_node[pod.node_name].append(pod.key)
    reason = "is unreachable, so the drain would wait for ever for its pods to stop"
    return [
        Blocker("Node", node.name, by_node[node.name], reason)
        for node in filter(None, map(snapshot.nodes.get, by_node))
        if any(taint.key == "node.kubernetes.io/unreachable" for taint in node.taints)
    ]


def budgets_of(pod: Pod, snapshot: Snapshot) -> list[Resource]:
    """Returns the disruption budgets that the Eviction API asks about the pod."""
    if not (budgets := snapshot.all(BUDGET, pod.namespace)):
        return []
    selectors, by_shape = snapshot.memo(
        ("budgets of", pod.namespace),
        (BUDGET,),
        lambda: ([(each, Selector.parse(each.spec.get("selector"))) for each in budgets], Memo(_SHAPES_KEPT)),
    )
    return by_shape.get(pod.shape, lambda: [each for each, own in selectors if own and own.matches(pod.labels)])


def disruptions_allowed(budget: Resource, snapshot: Snapshot) -> int:
    return _budget_status(budget, snapshot).allowed


def budget_statuses(snapshot: Snapshot) -> dict[str, BudgetStatus]:
    return {budget.key: _budget_status(budget, snapshot) for budget in snapshot.all(BUDGET)}


def _budget_status(budget: Resource, snapshot: Snapshot) -> BudgetStatus:
    """Returns the budget's status, computing it if it is missing or if no controller has filled it in yet."""

    def computed() -> BudgetStatus:
        selector, pods = Selector.parse(budget.spec.get("selector")) or Selector(), snapshot.pods_in(budget.namespace)
        matching = {shape for shape in {pod.shape for pod in pods} if selector.matches(shape.labels)}
        return _computed_status(budget, [pod for pod in pods if pod.shape in matching and not pod.shape.terminating])

    status = budget.status
    allowed = status.get("disruptionsAllowed")
    is_stated = allowed is not None and (allowed or status.get("expectedPods") or not budget.uid)
    if is_stated and "currentHealthy" in status and "desiredHealthy" in status:
        return BudgetStatus(int(allowed or 0), int(status["currentHealthy"]), int(status["desiredHealthy"]))
    known = snapshot.memo("budget statuses", ("Pod", BUDGET), dict[str, BudgetStatus])
    found = known.get(budget.key) or known.setdefault(budget.key, computed())
    return found._replace(allowed=int(allowed or 0)) if is_stated else found


def _computed_status(budget: Resource, covered: Sequence[Pod]) -> BudgetStatus:
    """Computes a budget's status from the pods that it covers, as the disruption controller would."""
    if "maxUnavailable" in budget.spec:
        needed = max(len(covered) - scaled(budget.spec["maxUnavailable"], len(covered), True), 0)
    else:
        needed = scaled(budget.spec.get("minAvailable", 0), len(covered), True)
    healthy = sum(pod.is_ready for pod in covered)
    return BudgetStatus(max(healthy - needed, 0), healthy, needed)
