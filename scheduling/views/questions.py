"""The questions that the What-if page asks, and how each becomes a run."""

from collections.abc import Callable
from dataclasses import fields
from types import MappingProxyType
from typing import Any, NamedTuple

from scheduling.autoscale.limits import Limits
from scheduling.models import Cluster, Run
from scheduling.services.run_kinds import planning, plans
from scheduling.services.run_kinds.simulate import submit_simulation
from scheduling.services.runs.kinds import RunKind

_LIMITS = tuple(each.name for each in fields(Limits))


class QuestionKind(NamedTuple):
    kind: RunKind[Any, Any]
    submit: Callable[..., Run]  # gets the cluster, what all questions share, and its own fields
    title: str
    about: str
    hint: str
    verb: str
    fields: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Also the route that opens the form with this question chosen."""
        return self.kind.routes[0]


def _submit_scheduling(cluster: Cluster, *, changes: list[Any], manifests: str, **options: Any) -> Run:
    if changes or manifests.strip():
        return planning.submit_what_if(cluster, changes=changes, manifests=manifests, **options)
    return submit_simulation(cluster, **options)


def _submit_scale_up(cluster: Cluster, *, expanders: str, **asked: Any) -> Run:
    limits = Limits(**{name: asked.pop(name) for name in _LIMITS if name in asked})
    names = [name.strip() for name in expanders.split(",") if name.strip()]
    return planning.submit_scale_up(cluster, expanders=names, limits=limits, **asked)


_QUESTIONS = (
    QuestionKind(
        planning.WHAT_IF,
        _submit_scheduling,
        "Where do the pods go?",
        "Will it fit? Can I drain this?",
        "With no change and no manifest, the pending pods are scheduled in queue order, and their attempts are stored.",
        "Schedule the pods",
    ),
    QuestionKind(
        planning.CAPACITY,
        planning.submit_capacity,
        "How many more fit?",
        "Copies of a pod, until one finds no node.",
        "Name a pod or a workload, or paste its manifest below. Nothing is preempted.",
        "Count",
        ("pod", "workload", "limit"),
    ),
    QuestionKind(
        planning.SCALE_UP,
        _submit_scale_up,
        "Which nodes do I add?",
        "A scale-up for the pods that do not fit.",
        "Nodes are chosen as cluster-autoscaler chooses them. Every field may stay empty.",
        "Plan the scale-up",
        ("expanders", *_LIMITS, "node_groups"),
    ),
    QuestionKind(
        plans.SCALE_DOWN,
        plans.submit_scale_down,
        "Which nodes can go?",
        "Those whose pods all fit elsewhere.",
        "It also says what keeps each of the others. Without a pool, every node is considered.",
        "Find the nodes",
        ("nodes", "max_moves", "delete_local_data", "node_groups"),
    ),
    QuestionKind(
        plans.UPGRADE,
        plans.submit_upgrade,
        "Can I upgrade a pool?",
        "Where replacing its nodes would stall.",
        "Each node is replaced by its like in the same zone, and drained.",
        "Play the upgrade",
        ("nodes", "surge", "delete_emptydir_data"),
    ),
    QuestionKind(
        plans.MAKE_ROOM,
        plans.submit_make_room,
        "How do I make room?",
        "The fewest safe moves for a pod or GPUs.",
        "Name one of a pod, a workload or a number of GPUs, or paste a manifest below.",
        "Find the moves",
        ("pod", "workload", "gpus", "resource", "count"),
    ),
)
QUESTIONS = MappingProxyType({question.name: question for question in _QUESTIONS})
