"""Gangs that cannot start: what their scheduler says, what we count, and where the two differ."""

import re
from collections.abc import Iterator
from types import MappingProxyType

from msgspec import Struct

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl, with_group
from scheduling.engine.gangs.gang import Gang
from scheduling.engine.gangs.verdict import QUEUE_OBSTACLES, GangVerdict, Obstacle
from scheduling.engine.gangs.volcano_queues import QueueUse
from scheduling.kube.pod_groups import COSCHEDULING_GROUP, VOLCANO_GROUP
from scheduling.text.references import ObjectRef, Piece, Text, quoted, with_command
from scheduling.text.words import agreeing, amount_of, counted, listing, show_amount

GANG, GANG_QUEUE = "gang", "gang-queue"
GANG_CATEGORIES = MappingProxyType({GANG: "Its gang cannot start", GANG_QUEUE: "Held by a Volcano queue"})
_TITLES = MappingProxyType(
    {
        "no-group": "Its pod group does not exist",
        "no-queue": "Its Volcano queue does not exist",
        "closed-queue": "Its Volcano queue is closed",
        "full-queue": "Its Volcano queue is full",
        "too-few": "Its gang has too few members",
        "no-room": "No room for its whole gang",
        "resource-gap": "No room for its gang's minResources",
    }
)
_COUNTED_BY_VOLCANO = re.compile(r"[:,] (\d{1,9}) Schedulable")
_NODES_LISTED = 50


class QueueLimit(Struct):
    resource: str
    limit: int
    used: int
    wanted: int
    text: str


class GangFact(Struct, kw_only=True):
    """A pod's gang. `phase`, `queue_state` and `reported` are its scheduler's; the rest is counted here."""

    kind: str
    name: str
    scheduler: str
    minimum: int
    started: int
    waiting: int
    room: int | None  # for how many of the waiting members at once; None once it has its minimum
    nodes: list[str]  # some of the nodes with that room
    obstacle: Obstacle | None
    phase: str
    queue: str
    queue_state: str
    queue_limits: list[QueueLimit]
    reported: Text
    reported_at: str
    text: Text


def gang_cause(verdict: GangVerdict, *more: Piece) -> Cause:
    """Returns the cause of a verdict that has an obstacle. `more` are details on the nodes."""
    gang, obstacle, refusal = verdict.gang, verdict.obstacle or "no-room", verdict.gang.refusal
    who, name = _scheduler_of(gang), _named(gang)
    if refusal:
        headline = Text(f"{who} reports gang ", name, " unschedulable; by our count ", finding(verdict, "it"))
    else:
        headline = finding(verdict, Text("gang ", name)).capitalised()
    lacks_room = verdict.room and verdict.room.left and not gang.is_whole_with(verdict.with_room)
    is_short_too = lacks_room and obstacle not in ("no-room", "no-group")
    return Cause.of(
        (GANG_QUEUE if obstacle in QUEUE_OBSTACLES else GANG, obstacle),
        _TITLES[obstacle],
        headline,
        (refusal and Text(f"{who} said{f' at {refusal.at}' if refusal.at else ''}: ", quoted(refusal.message))) or "",
        _difference(verdict),
        Text("Besides, ", _room(verdict, "it")) if is_short_too else "",
        *more,
        _origin_of_minimum(gang),
        "Our verdict is approximate, since Volcano has rules of its own" if gang.ref.kind == VOLCANO_GROUP else "",
    )


def with_gang(cause: Cause, verdict: GangVerdict) -> Cause:
    """Adds to the cause of a member that has a node that the rest of its gang has room too."""
    if not verdict.room:
        return cause
    return cause.saying(cause.headline, *cause.details, _room(verdict, Text("Gang ", _named(verdict.gang))))


def finding(verdict: GangVerdict, subject: Piece) -> Text:
    """Says in a clause why the gang cannot start."""
    gang = verdict.gang
    match verdict.obstacle:
        case "no-group":
            part = f" with a pod group {gang.ref.part}" if gang.ref.part else ""
            return Text(subject, f" has no {gang.ref.kind.partition('.')[0]} of that name{part}")
        case "no-queue":
            return Text(subject, f" is in queue {gang.queue}, which does not exist")
        case "closed-queue":
            return Text(subject, f" is in queue {gang.queue}, which is {_queue_state(verdict).lower()}")
        case "full-queue":
            use = next(use for use in verdict.queue_use if use.shortfall)
            left = show_amount(use.resource, max(use.limit - use.used, 0))
            return Text(
                subject, f" needs {amount_of(use.resource, use.wanted)}, and queue {gang.queue} has {left} left"
            )
        case "too-few":
            return Text(subject, _too_few(gang))
        case "resource-gap":
            gaps = listing([amount_of(name, amount) for name, amount in verdict.resource_gaps.items()])
            if gang.ref.kind == VOLCANO_GROUP:
                return Text(subject, f" has minResources of {gaps} more than the whole cluster can admit")
            return Text(subject, f" has minResources of which all nodes together lack {gaps}")
    return _room(verdict, subject)


def gang_fact(verdict: GangVerdict) -> GangFact:
    gang, room, refusal = verdict.gang, verdict.room, verdict.gang.refusal
    limits = [QueueLimit(*use[:4], _limit(use)) for use in verdict.queue_use]
    minimum = "unknown" if gang.source == "missing" else f"{gang.minimum:,}"
    counts = f"minimum {minimum}, {gang.started:,} started, {len(gang.waiting):,} waiting"
    nodes = sorted(set(room.nodes.values())) if room else []
    state = _queue_state(verdict)
    return GangFact(
        kind=gang.ref.kind,
        name=gang.ref.name,
        scheduler=_scheduler_of(gang),
        minimum=gang.minimum,
        started=gang.started,
        waiting=len(gang.waiting),
        room=room.count if room else None,
        nodes=nodes[:_NODES_LISTED],
        obstacle=verdict.obstacle,
        phase=gang.phase,
        queue=gang.queue,
        queue_state=state,
        queue_limits=limits,
        reported=quoted(refusal.message if refusal else ""),
        reported_at=refusal.at if refusal else "",
        text=Text.sentences(
            Text(
                "Gang ",
                _named(gang),
                f": {counts}",
                f", and room for {room.count:,} on {listing(nodes)}" if room and nodes else "",
            ),
            gang.phase and f"Its phase is {gang.phase}",
            gang.queue and f"Its queue is {gang.queue}, {f'which is {state}' if state else 'whose state is not known'}",
            *(limit.text for limit in limits),
        ),
    )


def gang_steps(verdict: GangVerdict) -> Iterator[Piece]:
    gang, ref = verdict.gang, verdict.gang.ref
    reading = kubectl("describe", with_group(ref.kind), ref.name, namespace=ref.namespace)
    match verdict.obstacle:
        case "no-group":
            yield f"Create the {ref.kind.partition('.')[0]} {ref.name}, or see why the job's controller has not."
        case "no-queue":
            yield f"Create the queue {gang.queue}, or submit the job to one that exists."
        case "too-few":
            yield "See why its other members are not created, or are gated. None starts until enough of them wait."
        case "resource-gap":
            yield "Free that much or add nodes by hand, or lower minResources if it asks for more than the job needs."
        case "full-queue":
            yield f"Or wait for other jobs of queue {gang.queue} to finish."
        case "no-room" if verdict.with_room and gang.needed > 1:
            idle = counted(len(verdict.with_room), "member")
            yield f"Do not hand the pods to another scheduler or drop the gang: {idle} would start and hold room idle."
    if gang.group is None and verdict.obstacle != "no-group":
        export = kubectl("get", with_group(ref.kind), ref.name, "-o", "yaml", namespace=ref.namespace)
        yield with_command(
            "Add the gang's group to the input, which lacks it, to see if a lower minimum would do: ", export
        )
    elif gang.group and verdict.obstacle in QUEUE_OBSTACLES:
        yield with_command("Read the group's events: ", reading)


def _named(gang: Gang) -> Text:
    ref = gang.ref
    part = "/".join(filter(None, (ref.part, ref.replica)))
    return Text(ObjectRef(ref.kind, ref.namespace, ref.name), part and f" ({part})")


def _scheduler_of(gang: Gang) -> str:
    return {VOLCANO_GROUP: "Volcano", COSCHEDULING_GROUP: "Coscheduling"}.get(gang.ref.kind, "The scheduler")


def _queue_state(verdict: GangVerdict) -> str:
    return str(verdict.queue.status.get("state", "")) if verdict.queue else ""


def _room(verdict: GangVerdict, subject: Piece) -> Text:
    gang, fitting = verdict.gang, verdict.with_room
    if gang.started + len(fitting) >= gang.minimum and (short := gang.short_tasks(fitting)):
        task = min(short)
        needed = gang.short_tasks(())[task]
        return Text(
            subject, f" needs {needed:,} of task {task} at once, and there is room for {needed - short[task]:,}"
        )
    more = " more" if gang.started else ""
    return Text(subject, f" needs {gang.needed:,}{more} at once, and there is room for {len(fitting) or 'none'}")


def _too_few(gang: Gang) -> str:
    present = gang.started + len(gang.waiting)
    if present >= gang.minimum:
        task, short = min(gang.short_tasks(gang.waiting).items())
        return f" needs {gang.task_minimums[task]:,} of task {task}, and lacks {short:,} of them"
    gated = f", besides {gang.gated:,} gated" if gang.gated else ""
    exist = f"only {present:,} {agreeing(present, 'exists', 'exist')}" if present else "none exists"
    return f" needs {counted(gang.minimum, 'member')}, and {exist}{gated}"


def _difference(verdict: GangVerdict) -> str:
    refusal = verdict.gang.refusal
    theirs = _COUNTED_BY_VOLCANO.search(refusal.message) if refusal else None
    if not (theirs and verdict.room) or int(theirs[1]) == verdict.room.count:
        return ""
    counts = f"Volcano found room for {int(theirs[1]):,}, and we for {verdict.room.count:,}"
    return f"{counts}: the cluster has changed since, or its rules differ from the default filters"


def _origin_of_minimum(gang: Gang) -> str:
    return "The input lacks the group, so its minimum is read from that message" if gang.source == "message" else ""


def _limit(use: QueueUse) -> str:
    origin = " that other queues' guarantees leave" if use.by_guarantees else ""
    used, wanted = (show_amount(use.resource, amount) for amount in (use.used, use.wanted))
    return f"The queue uses {used} of {amount_of(use.resource, use.limit)}{origin}, and this asks for {wanted}"
