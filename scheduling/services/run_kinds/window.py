"""Replaying a window of history under another scheduler."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import chain

from msgspec import Struct

from scheduling.kube.errors import InputError
from scheduling.kube.objects import KubeObject, Update
from scheduling.kube.pod import PodParser
from scheduling.models import Cluster, PodVersion, Revision, Run, Setup, StoredAttempt
from scheduling.replay.window import RealCourse, WindowReplay, WindowResult
from scheduling.services import attempts, bulk, history
from scheduling.services.archive import select
from scheduling.services.history.reading import read_objects, tables
from scheduling.services.history.revisions import times_of
from scheduling.services.history.warm import Cache
from scheduling.services.replaying.options import Moment, Variation, scheduler_used, span_of
from scheduling.services.replaying.preemptions import preemptions_between
from scheduling.services.runs import queue
from scheduling.services.runs.kinds import RunKind
from scheduling.services.upkeep import usable_setup
from scheduling.services.watching.status import gaps_between
from scheduling.steps import Progress, Steps
from scheduling.text.words import listing

_REVISIONS_AT_ONCE = 200
_POD = ("namespace", "name", "uid")
_CATCH_UP = timedelta(seconds=2)


class WindowParameters(Struct):
    since: datetime
    until: datetime
    first: int  # the revisions before and after all that happened in it
    last: int
    setup: int


def window_parameters(cluster: Cluster, since: Moment, until: Moment, variation: Variation) -> WindowParameters:
    span = span_of(cluster, since, until)
    if span.first == span.last:
        raise InputError(
            f"Nothing changed in {cluster.name} from {span.since.isoformat()} to {span.until.isoformat()}. "
            "Choose a longer window, or simulate that one moment."
        )
    setup = variation.applied_to(attempts.setup_for(cluster, revision=span.first))
    return WindowParameters(*span, setup.id)


def submit_window(cluster: Cluster, since: Moment, until: Moment, variation: Variation, *, user: str = "") -> Run:
    return queue.submit(WINDOW, cluster, window_parameters(cluster, since, until, variation), user=user)


def window_steps(cluster: Cluster, asked: WindowParameters, cache: Cache) -> Steps[WindowResult]:
    """Replays the window. Each step makes an attempt or reads a revision."""
    setup, parser, first, last = Setup.objects.get(id=asked.setup), history.parser_of(cache), asked.first, asked.last
    scheduler, real = attempts.scheduler_of(setup), _real_course(cluster, asked)
    # A profile of another name is tried on the pods that the cluster's own scheduler takes.
    own = attempts.scheduler_of(usable_setup(cluster)).frameworks.keys()
    adopted = [] if scheduler.configuration.takes_every_pod or own & scheduler.frameworks.keys() else sorted(own)
    snapshot = history.take_snapshot(cache, cluster, first)
    replay = WindowReplay(scheduler.also_for(adopted), snapshot, asked.since, real, parser)
    gaps = list(gaps_between(cluster, asked.since, asked.until).values_list("started", "ended"))
    revisions = Revision.objects.filter(cluster=cluster, number__range=(first + 1, last))
    exported = set(revisions.filter(source="import").values_list("number", flat=True))
    turns = sorted(revision for revision, _ in real.turns.values())
    decided = range(turns[0], turns[-1] + 2) if turns else range(0)
    spans = bulk.chunks(range(first + 1, last + 1), _REVISIONS_AT_ONCE)
    batches = chain([(asked.since, Update())], *(_batches(cluster, numbers, parser) for numbers in spans))
    for done, (at, batch) in enumerate(batches):
        yield (progress := Progress(done / (last - first + 1), "Replaying arrivals and departures"))
        is_missed = any(started <= at <= (ended or at) + _CATCH_UP for started, ended in gaps)
        # A saved stream is an import too, but has decisions.
        is_followed = first + done in decided if first + done in exported else cluster.watched
        is_whole = is_followed and not is_missed
        yield from (progress for _ in replay.play(at, batch, first + done, is_whole))
    result = replay.result(asked.until, scheduler_used(setup))
    result.notes[:0] = setup.warnings
    if adopted:
        name = next(iter(scheduler.frameworks))
        result.notes.append(f"The profile is named {name}, so here it was given the pods of {listing(adopted)}.")
    if gaps:
        result.notes.append("The record has a gap in this window, so some pods are missing from both sides, or late.")
    if exported:
        result.notes.append(
            "Part of this window comes from exports, so its times are only as fine as they are frequent."
        )
    return result


def _real_course(cluster: Cluster, asked: WindowParameters) -> RealCourse:
    victims = {victim for each in preemptions_between(cluster, asked.since, asked.until) for victim in each.victims}
    begun = select(PodVersion, cluster).between("from_revision", asked.first + 1, asked.last)
    nodes = {(f"{space}/{name}", uid): node for space, name, uid, node in begun.rows(*_POD, "node_name") if node}
    observed = select(StoredAttempt, cluster).between("revision", asked.first, asked.last).with_value(origin="observed")
    tried = sorted(observed.rows("id", "revision", *_POD), reverse=True)
    return RealCourse(
        victims, nodes, {(f"{space}/{name}", uid): (revision, id_) for id_, revision, space, name, uid in tried}
    )


def _batches(cluster: Cluster, numbers: list[int], parser: PodParser) -> Iterator[tuple[datetime, Update]]:
    begun, ended = (_versions(cluster, column, numbers, parser) for column in ("from_revision", "to_revision"))
    times = times_of(cluster, numbers)  # last, since retention removes a revision's own row first
    for number in numbers:
        put, gone = begun[number], ended[number]
        removed = [gone[name] for name in sorted(gone.keys() - put.keys())]
        yield times[number], Update([put[name] for name in sorted(put)], removed)


def _versions(
    cluster: Cluster, column: str, numbers: list[int], parser: PodParser
) -> dict[int, dict[tuple[str, str], KubeObject]]:
    """Returns the objects whose versions begin, or end, at each revision."""
    found: dict[int, dict[tuple[str, str], KubeObject]] = defaultdict(dict)
    for table in tables(cluster):
        within = table.between(column, numbers[0], numbers[-1])
        for number, obj in zip(*read_objects(within, parser, column), strict=True):
            found[number][obj.kind, obj.key] = obj
    return found


WINDOW = RunKind(
    "replay-window",
    WindowParameters,
    WindowResult,
    lambda run, asked: window_steps(run.cluster, asked, run.cache),
    routes=("replay-window", "api:replay-window"),
)
