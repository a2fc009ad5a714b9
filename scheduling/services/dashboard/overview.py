"""What triage shows, on its page and in the API: each cause with its lead, and whether all is known to be well."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from operator import or_
from types import MappingProxyType
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.functions import Cast
from msgspec.json import decode

from scheduling.diagnosis.autoscalers.documents import NODE_COMING, AutoscalerOutlook
from scheduling.diagnosis.documents import Advice
from scheduling.diagnosis.fixes.report import Fix
from scheduling.diagnosis.node_outages import is_down, nodes_down
from scheduling.diagnosis.workloads.documents import WorkloadState
from scheduling.kube.taints import Taint
from scheduling.models import Cluster, NodeUsage, NodeVersion, StoredAttempt, Watch
from scheduling.services import attempts, backlog, bulk, inventory
from scheduling.services.archive import restore, select
from scheduling.services.attempts.outdated import naming_what_is_gone
from scheduling.services.dashboard.triage import CauseGroup, causes_at
from scheduling.services.history import known_times
from scheduling.services.imports.caveats import Caveats
from scheduling.services.workloads.reading import coverage_at, states_of, versions
from scheduling.text.references import Text

# The headings of pending pods that no filter is holding back.
NOT_BLOCKED = MappingProxyType(
    {
        NODE_COMING: "Waiting for a node",
        "waiting": "Waiting for victims",
        "preempting": "Waiting for victims",
        "gated": "Gated",
        "suspended": "Gated",
        "ignored": "Never attempted",
        backlog.UNATTEMPTED: "Never attempted",
        "scheduled": "Would fit now",
    }
)


class CauseEntry(NamedTuple):
    """A cause, told through the workload that it hurts most: by a pod's attempt, or else by its state."""

    group: CauseGroup
    lead: StoredAttempt | None
    state: WorkloadState | None
    fix: Fix | None
    next_step: Text | None
    as_of: datetime | None = None  # when the lead's cause was last known to hold
    is_outdated: bool = False  # it named a pod or a node that has gone since, and is being worked out again
    autoscaler: AutoscalerOutlook | None = None

    @property
    def cause(self) -> Text | None:
        if self.is_outdated:
            return None
        return self.lead.cause if self.lead else self.state.cause if self.state else None


def down_with_pods(nodes: QuerySet[NodeVersion], usage: QuerySet[NodeUsage]) -> Counter[int]:
    """Counts, by cluster, those of one moment's nodes that are down and hold pods."""
    holding = Exists(usage.filter(cluster=OuterRef("cluster"), name=OuterRef("name")))
    tainted = nodes.alias(text=Cast("taints", TextField())).filter(text__contains="node.kubernetes.io/")
    rows = bulk.fetch(tainted.filter(holding), "cluster", "taints")
    return Counter(cluster for cluster, taints in rows if is_down(decode(taints, type=list[Taint])))


class Overview:
    def __init__(self, cluster: Cluster, revision: int, time: datetime, caveats: Caveats) -> None:
        self._cluster, self._revision, self._time = cluster, revision, time
        self.groups = causes_at(cluster, revision)
        self.pending = sum(group.pods for group in self.groups if not group.stage)
        self.coverage = coverage_at(cluster, revision, time)
        self.gaps = [*filter(None, [caveats.partial]), *self.coverage.gaps]
        if not self.groups:
            restore(cluster, select(NodeUsage, cluster).at(revision))
            down = down_with_pods(inventory.nodes(cluster, revision), NodeUsage.objects.at(revision))
            self.gaps += filter(None, [nodes_down(down[cluster.id])])
        self.is_all_clear = not (self.groups or self.gaps or self.coverage.blocked)

    def entries(self, groups: Sequence[CauseGroup]) -> dict[str, CauseEntry]:
        ids = [group.workloads[0].attempt_id or 0 for group in groups]
        leads = attempts.stored().select_related("diagnosis", "shape").in_bulk(ids or [0])
        worst = (group.workloads[0] for group in groups if group.stage)
        named = reduce(or_, (Q(namespace=each.namespace, name=each.name, kind=each.kind) for each in worst), Q(id=0))
        rows = list(versions(self._cluster).at(self._revision).filter(named))
        states, entries = {state.ref: state for state in states_of(self._cluster, self._revision, rows)}, {}
        for group, lead in zip(groups, map(leads.get, ids), strict=True):
            state = states.get(group.workloads[0].ref) if group.stage else None
            advice = attempts.diagnosis_of(lead).advice if lead else state or Advice()
            firsts = next(iter(advice.fixes), None), next(iter(advice.next_steps), None)
            outlook = advice.autoscaler if isinstance(advice, Advice) else None
            entries[group.key] = CauseEntry(group, lead, state, *firsts, lead.at if lead else None, autoscaler=outlook)
        return self._checked(entries) if self._cluster.watched else entries

    def _checked(self, entries: dict[str, CauseEntry]) -> dict[str, CauseEntry]:
        """Dates the causes of a watched cluster by their last check, and withholds those that no longer hold."""
        leads = {entry.lead.id: entry for entry in entries.values() if entry.lead}
        said = {id_: [part for part in (each.cause, each.fix, each.next_step) if part] for id_, each in leads.items()}
        outdated = naming_what_is_gone(self._cluster, self._revision, said)
        refreshed = Watch.objects.filter(cluster=self._cluster, refreshed_revision__lte=self._revision)
        checks = known_times(self._cluster, refreshed.values_list("refreshed_revision", flat=True))
        number, at = next(iter(checks.items()), (0, self._time))
        for id_, entry in leads.items():
            if id_ in outdated:
                entries[entry.group.key] = entry._replace(fix=None, next_step=None, is_outdated=True)
            elif entry.lead and entry.as_of and number >= entry.lead.revision:
                as_of = self._time if number == self._revision else at
                entries[entry.group.key] = entry._replace(as_of=max(as_of, entry.as_of))
        return entries
