"""Replaying a window of history under another scheduler."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import PodParser
from scheduling.models import Cluster, NodeVersion, ObjectVersion, Revision, Run
from scheduling.replay.window import Batch, WindowReplay
from scheduling.services import attempts, bulk, history, inventory, runs
from scheduling.services.history.reading import parse_manifests
from scheduling.services.history.revisions import times_of
from scheduling.services.history.rows import POD_COLUMNS, build_pods
from scheduling.services.history.warm import Cache
from scheduling.services.judging import setup_in
from scheduling.services.replaying.options import Moment, Variation, scheduler_json, span_of
from scheduling.services.replaying.preemptions import preemptions_between
from scheduling.services.replaying.stepping import step_for_a_slice
from scheduling.services.watching.status import gaps_between

_REVISIONS_AT_ONCE = 200


def plan_window(cluster: Cluster, since: Moment, until: Moment, variation: Variation) -> Manifest:
    """Parameters for a run, which no later change to a profile can alter. Raises InputError."""
    span = span_of(cluster, since, until)
    if span.first == span.last:
        raise InputError(
            f"Nothing changed in {cluster.name} from {span.since.isoformat()} to {span.until.isoformat()}. "
            "Choose a longer window, or simulate that one moment."
        )
    setup = variation.applied_to(attempts.setup_for(cluster, revision=span.first))
    return span._asdict() | {"since": span.since.isoformat(), "until": span.until.isoformat(), "setup": setup.id}


def submit_window(cluster: Cluster, since: Moment, until: Moment, variation: Variation, *, user: str = "") -> Run:
    return runs.submit("replay-window", cluster, plan_window(cluster, since, until, variation), user=user)


def run_window(work: runs.Work) -> runs.Outcome:
    window = step_for_a_slice(work, lambda: Window(work.cluster, work.parameters, work.cache))
    return window.result() if window else runs.Again()


class Window:
    """A planned replay, a step at a time."""

    def __init__(self, cluster: Cluster, plan: Manifest, cache: Cache) -> None:
        self._cluster, self._plan, self._setup = cluster, plan, setup_in(plan)
        self._since, self._until = (datetime.fromisoformat(plan[end]) for end in ("since", "until"))
        self._parser = history.parser_of(cache)
        victims = {
            victim
            for preempted in preemptions_between(cluster, self._since, self._until)
            for victim in preempted.victims
        }
        snapshot = history.take_snapshot(cache, cluster, plan["first"])
        self._replay = WindowReplay(attempts.scheduler_of(self._setup), snapshot, self._since, victims, self._parser)
        self._playing = self._play()
        self.steps, self.progress, self.stage = 0, 0.0, "Replaying arrivals and departures"

    def step(self) -> bool:
        """Makes an attempt or reads a revision. Says whether there was any left."""
        for _ in self._playing:
            self.steps += 1
            return True
        return False

    def result(self) -> Manifest:
        played = self._replay.result(self._until)
        notes = [*self._setup.warnings, *(f"Not evaluated: {text}" for text in played.pop("not_evaluated"))]
        if gaps_between(self._cluster, self._since, self._until).exists():
            notes.append("The record has a gap in this window, so some pods are missing from both sides, or late.")
        revisions = Revision.objects.filter(cluster=self._cluster, source="import")
        if revisions.filter(number__range=(self._plan["first"] + 1, self._plan["last"])).exists():
            notes.append("Part of this window comes from exports, so its times are only as fine as they are frequent.")
        about = {"since": self._plan["since"], "until": self._plan["until"], **scheduler_json(self._setup)}
        return about | played | {"notes": notes}

    def _play(self) -> Iterator[None]:
        first, last = self._plan["first"], self._plan["last"]
        yield from self._replay.play(Batch(self._since, (), ()))
        for start in range(first + 1, last + 1, _REVISIONS_AT_ONCE):
            numbers = range(start, min(start + _REVISIONS_AT_ONCE, last + 1))
            for number, batch in zip(numbers, _batches(self._cluster, numbers, self._parser), strict=True):
                yield from self._replay.play(batch)
                self.progress = (number - first) / (last - first)
                yield


def _batches(cluster: Cluster, numbers: range, parser: PodParser) -> Iterator[Batch]:
    begun, ended = (_versions(cluster, column, numbers, parser) for column in ("from_revision", "to_revision"))
    times = times_of(cluster, numbers)  # last, since retention removes a revision's own row first
    for number in numbers:
        put, gone = begun[number], ended[number]
        yield Batch(
            times[number],
            [put[name] for name in sorted(put)],
            [gone[name] for name in sorted(gone.keys() - put.keys())],
        )


def _versions(
    cluster: Cluster, column: str, numbers: range, parser: PodParser
) -> dict[int, dict[tuple[str, str], KubeObject]]:
    """The objects whose versions begin, or end, at each revision."""
    within: dict[str, Any] = {f"{column}__range": (numbers[0], numbers[-1])}
    rows = bulk.fetch(inventory.pod_versions(cluster).filter(**within), column, *POD_COLUMNS)
    objects: list[KubeObject] = list(build_pods([row[1:] for row in rows], parser))
    for model in (NodeVersion, ObjectVersion):
        more = bulk.fetch(model.objects.filter(cluster=cluster, **within), column, "manifest")
        rows += more
        objects += parse_manifests([row[1:] for row in more])
    found: dict[int, dict[tuple[str, str], KubeObject]] = defaultdict(dict)
    for row, obj in zip(rows, objects, strict=True):
        found[row[0]][obj.kind, obj.key] = obj
    return found
