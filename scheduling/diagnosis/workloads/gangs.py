"""Volcano's gangs that have no pods yet. A job's controller makes them only once its queue admits the group."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl, with_group
from scheduling.diagnosis.topics.gangs import gang_cause, gang_fact, gang_steps
from scheduling.diagnosis.workloads.documents import Stop
from scheduling.engine.gangs.gang import Gang, gang_in, ref_to
from scheduling.engine.gangs.verdict import QUEUE_OBSTACLES, GangVerdict, judge
from scheduling.engine.placing_together import place_together
from scheduling.engine.release import Release
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod_groups import VOLCANO_GROUP
from scheduling.kube.shape import controller_of
from scheduling.kube.workloads import WorkloadRef
from scheduling.text.references import Text, quoted, with_command
from scheduling.text.words import counted

_UNADMITTED = "gang-admission"  # a category of its own, since no attempt tells of these


def unadmitted_gangs(snapshot: Snapshot, release: Release) -> Iterator[tuple[WorkloadRef, Stop]]:
    """Yields the stop of each such gang, under its group's owner, or under the group if it has none."""
    for group in snapshot.all(VOLCANO_GROUP):
        if group.status.get("phase", "") not in ("", "Pending", "Inqueue") or group.terminating:
            continue
        gang, owner = gang_in(snapshot, ref_to(group)), controller_of(group.metadata)
        if gang.started or gang.waiting or gang.gated or not gang.minimum:
            continue
        ref = WorkloadRef.of(owner.kind, group.namespace, owner.name) if owner else WorkloadRef.to(group)
        # A built-in controller makes its pods without waiting, and so does one that has Volcano make its group.
        awaits_admission = bool(owner and ref.group and gang.phase and not gang.is_automatic)
        if gang.is_admitted:
            if awaits_admission:
                yield ref, _not_created(gang, ref)
            continue
        verdict = judge(gang, None, snapshot, release.accounting, partial(place_together, Scheduler(release), snapshot))
        if verdict.obstacle not in QUEUE_OBSTACLES and verdict.resource_gaps and awaits_admission:
            verdict = replace(verdict, obstacle="resource-gap")
        said = gang.refusal[:2] if gang.refusal else ("", "")
        if verdict.obstacle in (*QUEUE_OBSTACLES, "resource-gap"):
            cause = gang_cause(verdict, "It has no pods until Volcano admits it", gang_fact(verdict).text)
            steps = tuple(gang_steps(verdict))
            yield ref, Stop("queue", cause._replace(category=_UNADMITTED), gang.minimum, *said, next_steps=steps)
        elif awaits_admission:
            reading = kubectl("describe", with_group(group.kind), group.name, namespace=group.namespace)
            steps = (with_command("Volcano gives its reason in the group's events: ", reading),)
            yield ref, Stop("queue", _unexplained(verdict), gang.minimum, *said, next_steps=steps)


def _not_created(gang: Gang, owner: WorkloadRef) -> Stop:
    assert gang.group is not None
    cause = Cause.of(
        (_UNADMITTED, "no-pods"),
        "Admitted by Volcano, but has no pods",
        Text(
            "Volcano has admitted gang ",
            gang.group,
            f", which needs {counted(gang.minimum, 'member')}, and none exists",
        ),
        "If that lasts, its controller is down or its pods are refused, as by a ResourceQuota or a webhook",
    )
    reading = kubectl("describe", with_group(owner.qualified_kind), owner.name, namespace=owner.namespace)
    return Stop("admission", cause, gang.minimum, next_steps=(with_command("Read its events: ", reading),))


def _unexplained(verdict: GangVerdict) -> Cause:
    gang = verdict.gang
    assert gang.group is not None
    ours = (
        "By our count the queue's own limits and the cluster's size allow it"
        if verdict.queue
        else "The input lacks the queue"
    )
    return Cause.of(
        (_UNADMITTED,),
        "Not admitted by Volcano yet",
        Text("Volcano has not admitted gang ", gang.group, f" from queue {gang.queue}, so it has no pods yet"),
        Text("Volcano said: ", quoted(gang.refusal.message)) if gang.refusal else "",
        f"{ours}. A parent queue's limits and Volcano's own settings are not evaluated",
    )
