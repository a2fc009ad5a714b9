"""What-ifs, counts and scale-up plans as runs. They read one revision, and never write to the history."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar

from django.conf import settings
from msgspec import structs

from scheduling.autoscale.document import ScaleUpResult, plan_result
from scheduling.autoscale.expanders.chain import check_names
from scheduling.autoscale.groups_file import groups_document, read_groups
from scheduling.autoscale.limits import Limits
from scheduling.autoscale.plan import Planner, Settings
from scheduling.engine.release import release_for
from scheduling.intake import Source, load, read_document
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.gc_pause import existing_objects_frozen
from scheduling.kube.manifest import Manifest
from scheduling.kube.objections import Objection
from scheduling.models import Cluster, Run, Setup
from scheduling.remote.grpc_expander import grpc_expander_if_in
from scheduling.services import inventory
from scheduling.services.imports.caveats import caveats_at
from scheduling.services.run_basis import RunBasis, RunOptions, basis_for
from scheduling.services.runs import queue
from scheduling.services.runs.context import RunContext
from scheduling.services.runs.kinds import RunKind
from scheduling.services.stored_question import QuestionCheckpoint, StoredQuestion
from scheduling.services.stored_text import stored_text
from scheduling.steps import Steps
from scheduling.whatif.answers import Answer
from scheduling.whatif.capacity import DEFAULT_LIMIT, CapacityResult, capacity_steps
from scheduling.whatif.changes import Change, checked_changes
from scheduling.whatif.comparison import WhatIfResult, what_if_steps

A = TypeVar("A", bound=Answer)
GROUPS_SOURCE = "the node groups"
_MOST_MANIFESTS = 5000
# A result is one JSON value. The counts in it stay whole, and a what-if's attempts can all be listed by their run.
MOST_LISTED = 1000
_MOST_REASONS = 20_000


class WhatIfParameters(RunBasis):
    """Manifests are kept trimmed, so their environment values and Secrets never reach the database."""

    changes: list[Change]
    manifests: list[Manifest]
    warnings: list[str]
    typos: list[Objection] = []


class CapacityParameters(WhatIfParameters, kw_only=True):
    pod: str
    workload: str
    limit: int


class ScaleUpParameters(WhatIfParameters, kw_only=True):
    expanders: list[str]
    node_groups: str
    limits: Limits


def submit_what_if(cluster: Cluster, *, user: str = "", **question: Any) -> Run:
    """Checks a what-if as far as that needs no snapshot, and queues it. `what_if_parameters` names the arguments."""
    if not question.get("manifests", "").strip() and not question.get("changes"):
        raise InputError("a what-if needs a change or a manifest")
    return queue.submit(WHAT_IF, cluster, what_if_parameters(cluster, **question), user=user)


def submit_capacity(
    cluster: Cluster, *, pod: str = "", workload: str = "", limit: int = DEFAULT_LIMIT, user: str = "", **question: Any
) -> Run:
    if not (pod or workload or question.get("manifests", "").strip()):
        raise InputError("say which pod or workload to count, or give its manifest")
    shared = structs.asdict(what_if_parameters(cluster, **question))
    return queue.submit(
        CAPACITY, cluster, CapacityParameters(**shared, pod=pod, workload=workload, limit=limit), user=user
    )


def submit_scale_up(
    cluster: Cluster, *, expanders: Sequence[str] = (), node_groups: str = "", user: str = "", **question: Any
) -> Run:
    check_names(expanders)
    if "grpc" in expanders and not settings.GRPC_EXPANDER_URL:
        raise InputError("this server allows no grpc expander; its operator names one in SCHEDVIZ_GRPC_EXPANDER_URL")
    limits, shared = question.pop("limits", Limits()), what_if_parameters(cluster, **question)
    groups = trimmed_groups(node_groups, shared.warnings.append)
    asked = ScaleUpParameters(**structs.asdict(shared), expanders=list(expanders), node_groups=groups, limits=limits)
    return queue.submit(SCALE_UP, cluster, asked, user=user)


def with_trimmed_groups(parameters: dict[str, Any]) -> dict[str, Any]:
    """Trims the node groups in a stored scale-up's parameters. Formats 1 and 2 hold them as they were typed."""
    try:
        return parameters | {"node_groups": trimmed_groups(parameters["node_groups"])}
    except InputError:  # this release is stricter than the one that took it
        return parameters | {"node_groups": "groups: []\n"}


def trimmed_groups(text: str, warn: Warn | None = None) -> str:
    """Returns a node-groups file without its comments, and without the fields that a plan does not read."""
    if not text.strip():
        return ""
    groups = read_groups(read_document(text.encode(), GROUPS_SOURCE, warn), GROUPS_SOURCE)
    return stored_text(groups_document(groups), text)


def what_if_parameters(
    cluster: Cluster, manifests: str = "", changes: Sequence[Change] = (), **options: Any
) -> WhatIfParameters:
    basis = basis_for(cluster, RunOptions(**options))
    asked = WhatIfParameters(basis.revision, basis.setup, basis.triage, checked_changes(changes), [], [])
    if manifests.strip():
        export = load(
            [Source.of_bytes("the manifests", manifests.encode())],
            known=lambda kind: inventory.resources(cluster, basis.revision, kind),
            label_keys=lambda _: release_for(Setup.objects.get(id=basis.setup).release).affinity_label_keys,
        )
        if len(objects := [*export.objects, *export.custom]) > _MOST_MANIFESTS:
            raise InputError(f"the manifests hold more than {_MOST_MANIFESTS:,} objects; import an export instead")
        asked.manifests, asked.warnings, asked.typos = (
            [each.manifest for each in objects],
            export.warnings,
            export.typos,
        )
    return asked


def _what_if(run: RunContext[QuestionCheckpoint], asked: WhatIfParameters) -> Steps[WhatIfResult]:
    result = yield from what_if_steps(StoredQuestion(run, asked, asked.manifests, asked.typos), asked.changes)
    for name in result.counts:
        del getattr(result, name)[MOST_LISTED:]
    return stored_answer(run, asked, result)


def _capacity(run: RunContext[QuestionCheckpoint], asked: CapacityParameters) -> Steps[CapacityResult]:
    question = StoredQuestion(run, asked, asked.manifests, asked.typos)
    result = yield from capacity_steps(question, asked.changes, asked.pod, asked.workload, asked.limit)
    return stored_answer(run, asked, result)


def _scale_up(run: RunContext[QuestionCheckpoint], asked: ScaleUpParameters) -> Steps[ScaleUpResult]:
    question, text = StoredQuestion(run, asked, asked.manifests), asked.node_groups
    groups = read_groups(read_document(text.encode(), GROUPS_SOURCE), GROUPS_SOURCE) if text.strip() else ()
    # The address comes from settings alone, so no request can point the server elsewhere.
    grpc = settings.GRPC_EXPANDER_URL, settings.GRPC_EXPANDER_CERT
    chosen = Settings(asked.expanders, groups, asked.limits, grpc_expander_if_in(asked.expanders, *grpc), asked.changes)
    with existing_objects_frozen():
        plan = yield from Planner(question.scheduler, question.snapshot, chosen, question.manifests).steps()
    result = plan_result(plan, asked.typos)
    del result.preempted[MOST_LISTED:], result.lost[MOST_LISTED:], result.blockers[MOST_LISTED:]
    if len(result.not_helped) > (most := max(_MOST_REASONS // max(len(result.groups), 1), 20)):
        del result.not_helped[most:]
        kept = f"Reasons are kept for the first {most:,} pods that are not helped"
        result.notes.append(f"{kept}; the command schedviz scale-up gives them all.")
    return stored_answer(run, asked, result)


def stored_answer(run: RunContext[QuestionCheckpoint], asked: WhatIfParameters, answer: A) -> A:
    del answer.blocked[MOST_LISTED:], answer.refused[MOST_LISTED:]
    caveats, notes = caveats_at(run.cluster, asked.revision).notices, [*asked.warnings, *answer.notes]
    return structs.replace(answer, revision=asked.revision, caveats=caveats, notes=notes)


_kind = partial(RunKind[Any, Any], checkpoint=QuestionCheckpoint)
WHAT_IF = _kind("what-if", WhatIfParameters, WhatIfResult, _what_if, routes=("what-if", "api:what-if"))
CAPACITY = _kind("capacity", CapacityParameters, CapacityResult, _capacity, routes=("how-many", "api:capacity"))
SCALE_UP = _kind("scale-up", ScaleUpParameters, ScaleUpResult, _scale_up, routes=("scale-up", "api:scale-up"))
