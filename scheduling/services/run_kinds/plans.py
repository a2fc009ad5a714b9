"""The plans for routine work as runs. Like any what-if, they read one revision and never write to the history."""

from functools import partial
from typing import Any, TypeVar

from msgspec import Struct, structs

from scheduling.autoscale.groups_file import read_groups
from scheduling.intake import read_document
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, Run
from scheduling.plans.make_room import RoomResult, make_room_steps
from scheduling.plans.scale_down import ScaleDownOptions, ScaleDownResult, scale_down_steps
from scheduling.plans.upgrade import UpgradeOptions, UpgradeResult, upgrade_steps
from scheduling.plans.wanted import RoomOptions
from scheduling.services.imports.caveats import has_holds_at
from scheduling.services.run_kinds.planning import (
    GROUPS_SOURCE,
    MOST_LISTED,
    WhatIfParameters,
    stored_answer,
    trimmed_groups,
    what_if_parameters,
)
from scheduling.services.runs import queue
from scheduling.services.runs.context import RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.services.stored_question import QuestionCheckpoint, StoredQuestion
from scheduling.steps import Steps

T = TypeVar("T", bound=Struct)
_MOST_OBSTACLES = 5  # of one node that must stay


class UpgradeParameters(WhatIfParameters, kw_only=True):
    options: UpgradeOptions


class ScaleDownParameters(WhatIfParameters, kw_only=True):
    options: ScaleDownOptions
    node_groups: str


class RoomParameters(WhatIfParameters, kw_only=True):
    options: RoomOptions


def submit_upgrade(cluster: Cluster, *, user: str = "", **question: Any) -> Run:
    """Takes the fields of the plan's options, and the arguments of a what-if. So do the next two."""
    (options := _take(UpgradeOptions, question)).check()
    shared = structs.asdict(_plan_parameters(cluster, question))
    return queue.submit(UPGRADE, cluster, UpgradeParameters(**shared, options=options), user=user)


def submit_scale_down(cluster: Cluster, *, node_groups: str = "", user: str = "", **question: Any) -> Run:
    (options := _take(ScaleDownOptions, question)).check()
    shared = _plan_parameters(cluster, question)
    groups = trimmed_groups(node_groups, shared.warnings.append)
    asked = ScaleDownParameters(**structs.asdict(shared), options=options, node_groups=groups)
    return queue.submit(SCALE_DOWN, cluster, asked, user=user)


def submit_make_room(cluster: Cluster, *, user: str = "", **question: Any) -> Run:
    (options := _take(RoomOptions, question)).check()
    if not (options.gpus or options.workload or options.pod or question.get("manifests", "").strip()):
        raise InputError("say what to make room for: a number of GPUs, a workload, a pod, or a manifest")
    shared = structs.asdict(_plan_parameters(cluster, question))
    return queue.submit(MAKE_ROOM, cluster, RoomParameters(**shared, options=options), user=user)


def _plan_parameters(cluster: Cluster, question: dict[str, Any]) -> WhatIfParameters:
    asked = what_if_parameters(cluster, **question)
    if not has_holds_at(cluster, asked.revision):
        raise InputError(
            "an earlier release stored this cluster without the annotations and hostPath volumes that keep a node "
            "in place, so a plan could evict what must stay; import a whole export again"
        )
    return asked


def _take(options: type[T], question: dict[str, Any]) -> T:
    return options(**{name: question.pop(name) for name in options.__struct_fields__ if name in question})


def _upgrade(run: RunContext[QuestionCheckpoint], asked: UpgradeParameters) -> Steps[UpgradeResult]:
    question = StoredQuestion(run, asked, asked.manifests, asked.typos)
    result = yield from upgrade_steps(question, asked.changes, asked.options)
    del result.waiting[MOST_LISTED:], result.preempted[MOST_LISTED:]
    for stall in result.stalls:
        del stall.obstacles[MOST_LISTED:]
    return stored_answer(run, asked, result)


def _scale_down(run: RunContext[QuestionCheckpoint], asked: ScaleDownParameters) -> Steps[ScaleDownResult]:
    question, text = StoredQuestion(run, asked, asked.manifests, asked.typos), asked.node_groups
    groups = read_groups(read_document(text.encode(), GROUPS_SOURCE), GROUPS_SOURCE) if text.strip() else ()
    result = yield from scale_down_steps(question, asked.changes, asked.options, groups)
    if longer := [node for node in result.kept if len(node.obstacles) > _MOST_OBSTACLES]:
        for node in longer:
            del node.obstacles[_MOST_OBSTACLES:]
        result.notes.append(
            f"Only {_MOST_OBSTACLES} reasons are kept for a node; the command schedviz scale-down gives them all."
        )
    return stored_answer(run, asked, result)


def _make_room(run: RunContext[QuestionCheckpoint], asked: RoomParameters) -> Steps[RoomResult]:
    question = StoredQuestion(run, asked, asked.manifests, asked.typos)
    return stored_answer(run, asked, (yield from make_room_steps(question, asked.changes, asked.options)))


_kind = partial(RunKind[Any, Any], checkpoint=QuestionCheckpoint)
UPGRADE = _kind("upgrade-pool", UpgradeParameters, UpgradeResult, _upgrade, routes=("upgrade-pool", "api:upgrade-pool"))
SCALE_DOWN = _kind(
    "scale-down", ScaleDownParameters, ScaleDownResult, _scale_down, routes=("scale-down", "api:scale-down")
)
MAKE_ROOM = _kind("make-room", RoomParameters, RoomResult, _make_room, routes=("make-room", "api:make-room"))
