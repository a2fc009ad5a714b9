"""The changes behind a moment's backlog, in words, as far as the viewer may see them."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from msgspec import Struct

from scheduling.kube.workloads import WorkloadRef
from scheduling.models import Cluster, Revision, RootCauseSearch
from scheduling.models.visibility import is_visible, limited_to
from scheduling.replay.root_causes.documents import Change, RootCause, RootCauses, WaitingPods
from scheduling.services import history
from scheduling.services.attempts.packing import unpack_text
from scheduling.services.run_kinds.root_causes import ROOT_CAUSES, has_backlog, search_steps
from scheduling.services.upkeep import request_upkeep
from scheduling.steps import drive
from scheduling.text.references import ObjectRef, Text
from scheduling.text.words import agreeing, counted

_SMALL_NODES, _SMALL_PODS, _WHILE_WAITING = 200, 3000, 1000  # a web request searches such a cluster itself
_LAG_ALLOWED = timedelta(minutes=2)
_WORKLOADS_NAMED = 3


class ChangeEntry(Struct):
    summary: Text
    at: datetime
    revision: int
    objects: list[str]


class RelievedWorkload(Struct):
    workload: str
    ref: WorkloadRef
    pods: int


class RootCauseEntry(Struct):
    """Without all of its `changes`, `pods` would not be waiting. `at` and `revision` are those of the last."""

    summary: Text
    at: datetime
    revision: int
    objects: list[str]
    pods: int
    evidence: Text
    changes: list[ChangeEntry]
    workloads: list[RelievedWorkload]


class RootCauseReport(Struct):
    """`results` come with the most pods first, and hold `as_of` that time. Without any, `summary` says why."""

    state: Literal["explained", "unexplained", "nothing-blocked", "searching"]
    summary: Text
    as_of: datetime | None = None
    results: list[RootCauseEntry] = []


def root_causes_at(cluster: Cluster, revision: int, workload: WorkloadRef | None = None) -> RootCauseReport:
    """With `workload`, it tells only of that one's pods."""
    if not revision or not has_backlog(cluster, revision):
        return RootCauseReport("nothing-blocked", Text("No pod is blocked."))
    if revision == 1:
        return RootCauseReport("unexplained", Text("The record holds only this moment, so it shows no change."))
    if not (found := _findings(cluster, revision)):
        return RootCauseReport("searching", Text("The recent changes are being tried. Ask again in a moment."))
    findings, at = found

    def own(pods: Sequence[WaitingPods]) -> list[WaitingPods]:
        return [each for each in pods if is_visible(each.workload.namespace) and workload in (None, each.workload)]

    if not (blocked := own(findings.blocked)):
        return RootCauseReport("nothing-blocked", Text("No pod is blocked."), at)
    pending = sum(count for namespace, count in findings.pending.items() if is_visible(namespace))
    total = WaitingPods(
        blocked[0].workload, blocked[0].pending if workload else pending, sum(b.missing for b in blocked)
    )
    entries = [_entry(cause, relieved, total, at) for cause in findings.causes if (relieved := own(cause.relieved))]
    entries.sort(key=lambda entry: -entry.pods)
    if entries:
        return RootCauseReport("explained", entries[0].summary, at, entries)
    return RootCauseReport(
        "unexplained", _unexplained(findings, at, "its pods' wait" if workload else "the backlog"), at
    )


def _findings(cluster: Cluster, revision: int) -> tuple[RootCauses, datetime] | None:
    """Returns the stored findings, or for a small cluster fresh ones. Otherwise it has a worker search."""
    state, stored = history.revision(cluster, revision), RootCauseSearch.objects.filter(cluster=cluster)
    is_live = cluster.watched and revision == cluster.revision
    row = stored.filter(from_revision__lte=revision).order_by("-from_revision").first()
    if row and (row.from_revision == revision or is_live):
        span = Revision.objects.filter(cluster=cluster, number__range=(row.from_revision, revision)).order_by("number")
        at, *following = [*span.values_list("at", flat=True)[:2]] or [state.at]
        if not following or (cluster.confirmed_at or state.at) - following[0] < _LAG_ALLOWED:
            return msgspec.json.decode(row.findings, type=RootCauses, dec_hook=unpack_text), at
    with limited_to(None):  # the search needs the whole cluster
        whole = history.revision(cluster, revision)
        if whole.nodes <= _SMALL_NODES and whole.pods <= _SMALL_PODS:
            findings = drive(search_steps(cluster, revision, {}, _WHILE_WAITING))
            if findings.is_complete:
                return findings, state.at
        request_upkeep(ROOT_CAUSES, cluster, revision)
    return None


def _entry(cause: RootCause, relieved: list[WaitingPods], total: WaitingPods, now: datetime) -> RootCauseEntry:
    pending, missing = sum(each.pending for each in relieved), sum(each.missing for each in relieved)
    pods, of = pending + missing, total.pending * bool(pending) + total.missing * bool(missing)
    changes = [_change(change, now) for change in cause.changes]
    share = counted(pods, "pod") if pods == of else f"{pods:,} of {counted(of, 'pod')}"
    state = agreeing(pods, "waits", "wait") if pending else "cannot be created"
    summary = Text(f"{share} {state} because ", Text.join(", and ", (change.summary for change in changes)), ".")
    objects = list(dict.fromkeys(name for change in changes for name in change.objects))
    workloads = [RelievedWorkload(str(each.workload), each.workload, each.pending + each.missing) for each in relieved]
    last = changes[-1]
    return RootCauseEntry(
        summary, last.at, last.revision, objects, pods, _evidence(cause, workloads), changes, workloads
    )


def _change(change: Change, now: datetime) -> ChangeEntry:
    when = f" {'by' if change.by else 'at'} {_clock(change.at, now)}"
    if not all(is_visible(each.namespace) for each in change.objects if each.namespace):
        return ChangeEntry(Text("pods of another namespace changed", when), change.at, change.revision, [])
    return ChangeEntry(change.text + when, change.at, change.revision, list(map(str, change.objects)))


def _evidence(cause: RootCause, workloads: list[RelievedWorkload]) -> Text:
    if cause.are_surplus:
        return Text("They are among the pods that it added, and no other change makes room for most of them.")
    named = [
        Text("pod " if each.ref.kind == "Pod" else f"{counted(each.pods, 'pod')} of ", ObjectRef.to_workload(each.ref))
        for each in workloads[:_WORKLOADS_NAMED]
    ]
    undone = "all of these undone, and with no fewer" if cause.changes[1:] else "that undone"
    outcome = agreeing(sum(each.pods for each in workloads), "no longer waits", "no longer wait")
    return Text(f"In a trial with {undone}, ", Text.listing(named, total=len(workloads)), f" {outcome}.")


def _unexplained(findings: RootCauses, now: datetime, what: str) -> Text:
    since = f"since {_clock(findings.since, now)}"
    if not findings.is_complete:
        return Text(f"No change that was tried explains {what}. There were too many {since} to try them all.")
    tried = f"undoing the {counted(findings.suspects, 'change')} {since} that could matter places no pod"
    reason = tried if findings.suspects else f"no change {since} could matter"
    return Text(f"Nothing in the record explains {what}: {reason}.")


def _clock(time: datetime, now: datetime) -> str:
    time = time.astimezone(UTC)
    return f"{time:%H:%M} UTC" + ("" if time.date() == now.astimezone(UTC).date() else f" on {time.day} {time:%B}")
