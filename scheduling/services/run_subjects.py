"""What each run in a list was about, from its parameters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from django.db.models.fields.json import KT
from msgspec import Struct, ValidationError

from scheduling.models import Cluster, Import, Run, Setup, StoredAttempt
from scheduling.services import attempts
from scheduling.services.archive import select
from scheduling.services.replaying.options import scheduler_used
from scheduling.services.run_basis import RunBasis
from scheduling.services.run_kinds.explain import ExplanationParameters
from scheduling.services.run_kinds.importing import IMPORT, ImportParameters
from scheduling.services.run_kinds.planning import CapacityParameters, ScaleUpParameters, WhatIfParameters
from scheduling.services.run_kinds.plans import RoomParameters, ScaleDownParameters, UpgradeParameters
from scheduling.services.run_kinds.profile_inference import InferenceParameters
from scheduling.services.run_kinds.replay import ReplayParameters
from scheduling.services.run_kinds.simulate import SimulationParameters
from scheduling.services.run_kinds.state import StateParameters
from scheduling.services.run_kinds.undo_import import UNDO
from scheduling.services.run_kinds.window import WindowParameters
from scheduling.services.runs.kinds import run_kinds
from scheduling.text.words import counted, listing

_WITH_SETUP = (RunBasis, ReplayParameters, WindowParameters)
_LONGEST_PART = 120


def subjects_of(runs: Sequence[Run]) -> dict[int, str]:
    """Returns one line for each run, by its id. The number of runs does not add to its queries."""
    stored = Run.objects.filter(id__in=[run.id for run in runs]).only("kind", "parameters")
    asked = {run.id: _parameters_of(run) for run in stored}
    setups = Setup.objects.in_bulk({each.setup for each in asked.values() if isinstance(each, _WITH_SETUP)})
    replayed = {each.attempt for each in asked.values() if isinstance(each, ReplayParameters | StateParameters)}
    named = attempts.stored().filter(id__in=replayed).values_list("id", "namespace", "name")
    pods = {number: f"{namespace}/{name}" for number, namespace, name in named}
    if missing := replayed - pods.keys():
        archived = select(StoredAttempt, *Cluster.objects.filter(watched=True)).visible().among(id=missing)
        pods |= {number: f"{space}/{name}" for number, space, name in archived.archived("id", "namespace", "name")}
    files = dict(
        Import.objects.filter(run__in=[r.id for r in runs if r.kind == IMPORT.name]).values_list("run", "files")
    )
    undoings = Run.objects.filter(id__in=[run.id for run in runs if run.kind == UNDO.name])
    files |= undoings.values_list("id", KT("result__files"))

    def parts(run: Run) -> Iterator[str]:
        own = asked.get(run.id)
        yield files.get(run.id, "")
        yield from _question(own, pods)
        if isinstance(own, WhatIfParameters):
            yield listing([str(change) for change in own.changes])
            yield listing([f"{each['kind']} {each['metadata']['name']}" for each in own.manifests])
        if isinstance(own, RunBasis | ReplayParameters) and own.revision:
            yield f"at revision {own.revision}"
        if isinstance(own, _WITH_SETUP) and (setup := setups.get(own.setup)):
            used = scheduler_used(setup)
            yield f"{used.scheduler} on {used.kube_version}{f', seed {used.seed}' if used.seed else ''}"

    return {run.id: " · ".join(map(_shortened, filter(None, parts(run)))) for run in runs}


def _parameters_of(run: Run) -> Struct | None:
    with suppress(KeyError, ValidationError):  # one row that cannot be read must not take the list with it
        asked: Struct = run_kinds()[run.kind].parameters_of(run)
        return asked
    return None


def _question(asked: Struct | None, pods: dict[int, str]) -> Iterator[str]:
    match asked:
        case ImportParameters(mode=mode) if mode:
            yield f"mode {mode}"
        case ExplanationParameters(pod=pod):
            yield pod or "each pending pod"
        case SimulationParameters():
            yield "the pending pods"
        case CapacityParameters():
            yield asked.pod or asked.workload
        case ScaleUpParameters():
            yield "nodes for the pending pods"
            yield ", ".join(asked.expanders)
        case UpgradeParameters(options=upgrade):
            yield f"{upgrade.nodes}, surge {upgrade.surge}"
        case ScaleDownParameters(options=scale_down):
            yield f"among {scale_down.nodes or 'all nodes'}"
        case RoomParameters(options=room):
            yield f"{counted(room.gpus, 'GPU')} on one node" if room.gpus else room.workload or room.pod
        case WindowParameters():
            yield _window(asked.since, asked.until)
        case ReplayParameters(attempt=number) | StateParameters(attempt=number):
            yield f"attempt {number} of {pods[number]}" if number in pods else f"attempt {number}"
        case InferenceParameters():
            yield f"the decisions of revisions {asked.first} to {asked.last}"


def _window(since: datetime, until: datetime) -> str:
    day = "" if since.date() == until.date() else f"{until:%Y-%m-%d} "
    return f"{since:%Y-%m-%d %H:%M:%S} to {day}{until:%H:%M:%S} UTC"


def _shortened(part: str) -> str:
    return part if len(part) <= _LONGEST_PART else f"{part[: _LONGEST_PART - 1]}…"
