"""Learns a cluster's scoring from its recorded bindings, and checks it with the engine on some that were held back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import yaml
from django.db.models import prefetch_related_objects
from msgspec import Struct

from scheduling.engine.attempt import APPROXIMATION, DecidedBy
from scheduling.engine.demand import NATIVE_RESOURCES
from scheduling.engine.registry import default_configuration
from scheduling.engine.release import release_for
from scheduling.engine.sampling import nodes_to_find
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run, StoredAttempt
from scheduling.observation import Decision
from scheduling.observation.agreement import Referee
from scheduling.profiles import SchedulerSpec
from scheduling.replay.inference.evidence import Choice, ChoiceReader, Evidence
from scheduling.replay.inference.scoring import Scoring
from scheduling.replay.inference.search import infer
from scheduling.services import attempts
from scheduling.services.archive import select
from scheduling.services.history.warm import Cache
from scheduling.services.profiles import spec_for
from scheduling.services.runs import queue
from scheduling.services.runs.context import Checkpoint, RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.services.watching.referees import referee_for
from scheduling.steps import Progress, Steps
from scheduling.text.words import capitalised, counted

FEWEST_DECISIONS, _MOST_DECISIONS = 40, 800
_HELD_BACK = 4  # one in so many
_FITS, _MOST_EXTENDED = 0.9, 3


class InferenceParameters(Struct):
    last: int  # the revision of the newest decision
    first: int
    newest_attempt: int


class InferenceResult(Struct, kw_only=True):
    """The search did not see the `decisions`. `text` explains `explained`, and the current profile `explained_now`.

    `text` is null if nothing fits. The record cannot tell it from the `alternatives`, and says nothing of `untested`.
    """

    summary: str
    fits: bool
    is_better: bool
    scoring: str
    text: str | None
    decisions: int
    explained: int
    explained_now: int
    learnt_from: int
    alternatives: list[str]
    untested: list[str]


def submit_inference(cluster: Cluster, *, user: str = "") -> Run:
    newest = _bindings(cluster)[:_MOST_DECISIONS]
    if len(newest) < FEWEST_DECISIONS:
        raise InputError(
            f"{cluster.name} has {counted(len(newest), 'recorded binding')} with a choice of nodes, and learning its "
            f"profile takes {FEWEST_DECISIONS}. Watch it for longer: about 150 give a reliable answer."
        )
    revisions = [row.revision for row in newest]
    return queue.submit(
        INFERENCE, cluster, InferenceParameters(max(revisions), min(revisions), newest[0].id), user=user
    )


def _bindings(cluster: Cluster) -> attempts.AttemptListing:
    observed = attempts.stored().filter(cluster=cluster, origin=StoredAttempt.Origin.OBSERVED, feasible_count__gt=1)
    scored = observed.exclude(observed_node="").exclude(decided_by="nomination").exclude(profile=APPROXIMATION)
    archived = select(StoredAttempt, cluster).between("feasible_count", 2)
    chosen = archived.among(decided_by=set(get_args(DecidedBy)) - {"nomination"})
    whole = attempts.stored().select_related("cluster", "shape")
    return attempts.AttemptListing(scored.filter(outcome="scheduled"), chosen, whole)


def _steps(run: RunContext[Checkpoint], asked: InferenceParameters) -> Steps[InferenceResult]:
    rows, current = _decisions(run.cluster, asked), spec_for(run.cluster)
    name, release = rows[0].profile, release_for(rows[-1].setup.release)
    held_back, seen = rows[_HELD_BACK - 1 :: _HELD_BACK], [row for n, row in enumerate(rows, 1) if n % _HELD_BACK]
    requested = Counter(resource for row in seen for resource in row.shape.requests if resource not in NATIVE_RESOURCES)
    extended = [resource for resource, _ in requested.most_common() if resource != "pods"][:_MOST_EXTENDED]

    def spec_with(scoring: Scoring) -> SchedulerSpec:
        return replace(current, document=scoring.applied_to(current.document, name), algorithm=None)

    plain = referee_for(spec_with(Scoring()), release)
    reader = ChoiceReader(
        plain.scheduler, default_configuration(release).profiles[0].weights, ["cpu", "memory", *extended]
    )
    choices: list[Choice] = []
    for done, row in enumerate(seen):
        with attempts.state_seen(row, run.cache) as (snapshot, pod):
            sample = nodes_to_find(snapshot.nodes.size, plain.percentages.get(name, 0))
            choices += filter(None, [reader.read(pod, row.observed_node, snapshot, sample)])
        yield Progress(done / len(seen) / 2, "Reading the decisions")
    if not choices:
        raise InputError("No recorded binding went to a node that fits here, so the filters differ and not the scores.")
    evidence = Evidence(reader, choices)
    scoring, rivals = yield from infer(evidence, extended)
    referees = referee_for(spec := spec_with(scoring), release), referee_for(current, release)
    explained, explained_now = yield from _explained(held_back, referees, run.cache)
    is_telling = evidence.beats_chance(scoring)
    fits, gain = is_telling and explained >= _FITS * len(held_back), explained - explained_now
    if fits and not gain:  # a small difference may not show in so few
        among_seen, among_seen_now = yield from _explained(seen, referees, run.cache)
        gain = among_seen - among_seen_now
    result = InferenceResult(
        summary="",
        fits=fits,
        is_better=fits and gain > 0,
        scoring=str(scoring),
        text=yaml.safe_dump(spec.document, sort_keys=False) if fits else None,
        decisions=len(held_back),
        explained=explained,
        explained_now=explained_now,
        learnt_from=len(choices),
        alternatives=list(map(str, rivals)) if fits else [],
        untested=[plugin for plugin in evidence.weights if plugin not in evidence.telling],
    )
    result.summary = _summary(result, is_telling)
    return result


def _decisions(cluster: Cluster, asked: InferenceParameters) -> list[StoredAttempt]:
    """Returns those of the busiest profile, oldest first. Uncertain ones are used only for want of others."""
    newest = _bindings(cluster).between("id", most=asked.newest_attempt).between("revision", asked.first)
    rows = newest[:_MOST_DECISIONS][::-1]
    prefetch_related_objects(rows, "setup")
    if not rows:
        raise InputError("Retention has removed those decisions. Ask again.")
    ((name, _),) = Counter(row.profile for row in rows).most_common(1)
    rows = [row for row in rows if row.profile == name]
    certain = [row for row in rows if not ((observed := attempts.details_of(row).observed) and observed.uncertain)]
    return certain if len(certain) >= 2 * FEWEST_DECISIONS else rows


def _explained(rows: Sequence[StoredAttempt], referees: Sequence[Referee], cache: Cache) -> Steps[list[int]]:
    counts = [0] * len(referees)
    for done, row in enumerate(rows):
        with attempts.state_seen(row, cache) as (snapshot, pod):
            for place, referee in enumerate(referees):
                attempt = referee.scheduler.schedule(pod, snapshot)
                counts[place] += referee.compare(attempt, Decision(pod, row.observed_node), snapshot).is_explained
        yield Progress(0.8 + done / len(rows) / 5, "Checking it on the other decisions")
    return counts


def _summary(result: InferenceResult, is_telling: bool) -> str:
    share, now = (
        f"{result.explained:,} of {result.decisions:,}",
        f"the current profile explains {result.explained_now:,}",
    )
    if not result.is_better and result.explained_now >= _FITS * result.decisions:
        return f"{capitalised(now)} of {result.decisions:,}, and nothing that was tried explains more."
    if not result.fits:
        closest = (
            f"the closest, {result.scoring}, explains only {share}" if is_telling else "none does better than chance"
        )
        return f"No configuration fits: {closest}. The scheduler may have a plugin or an extender of its own."
    if result.explained == result.explained_now:
        now += " too, but fewer of the other decisions"
    unsure = f" These decisions cannot tell it from {result.alternatives[0]}." if result.alternatives else ""
    return f"{capitalised(result.scoring)} explains {share}, where {now}.{unsure}"


_ROUTES = ("infer", "api:inferences")
INFERENCE = RunKind("profile-inference", InferenceParameters, InferenceResult, _steps, routes=_ROUTES)
