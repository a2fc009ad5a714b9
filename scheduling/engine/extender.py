"""Extenders as the engine sees them. The wire format lives with the HTTP client."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import FilterColumn, ScoreColumn
from scheduling.engine.errors import SchedulingError
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, from_faults
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod

# kube-scheduler has no words for this, and leaves such nodes out of its message.
DROPPED = Fault("", detail="left out of the extender's reply, with no reason given")
_SCORE_SCALE = 10


class NotAskedError(SchedulingError):
    """The extender may not be called from here. The attempt goes on without it, and says so."""


class Victims(NamedTuple):
    pods: Sequence[Pod]
    budget_violations: int


class Extender(Protocol):
    """A scheduler extender. Each call raises SchedulingError when it fails."""

    name: str
    ignorable: bool
    weight: int
    verbs: frozenset[str]  # of "filter", "prioritize" and "preempt"
    node_cache_capable: bool

    def is_interested(self, pod: Pod) -> bool: ...

    def filter(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, Fault]:
        """Returns a fault for each node that it refuses."""

    def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> Mapping[str, int]: ...

    def preempt(self, pod: Pod, candidates: Mapping[str, Victims], snapshot: Snapshot) -> Mapping[str, Victims]:
        """Returns the candidates to use instead: nodes of the snapshot, each with victims among its own pods."""


def with_verb(extenders: Sequence[Extender], verb: str) -> list[Extender]:
    return sorted((extender for extender in extenders if verb in extender.verbs), key=lambda e: e.ignorable)


def skipped_call_note(extender: Extender, verb: str, error: SchedulingError) -> str:
    """Returns why the attempt goes on without this call. Raises the error if the call is required."""
    if isinstance(error, NotAskedError):
        return f"Extender {extender.name} was not asked to {verb}: {error}."
    if verb == "prioritize":
        return f"Extender {extender.name} gave no scores: {error}"
    if not extender.ignorable:
        raise error
    return f"Extender {extender.name} is ignorable, and its {verb} call failed: {error}"


def filter_columns(
    extenders: Sequence[Extender], pod: Pod, table: NodeTable, survivors: Mask, not_evaluated: list[str]
) -> list[FilterColumn]:
    """Runs the filter extenders in turn, each on the nodes that passed everything before it."""
    columns = []
    for extender in with_verb(extenders, "filter"):
        faults: Mapping[str, Fault] = {}
        asked = survivors
        try:
            if asked.any():
                faults = extender.filter(pod, [table.nodes[row] for row in np.flatnonzero(asked)])
        except SchedulingError as error:
            not_evaluated.append(skipped_call_note(extender, "filter", error))
            asked = np.zeros_like(asked)
        columns.append(FilterColumn(extender.name, from_faults(map(faults.get, table.names)), asked=asked))
        survivors = survivors & ~table.named(faults)
    return columns


def score_columns(
    extenders: Sequence[Extender], pod: Pod, table: NodeTable, rows: Rows, not_evaluated: list[str]
) -> list[ScoreColumn]:
    columns = []
    for extender in with_verb(extenders, "prioritize"):
        nodes = [table.nodes[row] for row in rows]
        try:
            scores = extender.prioritize(pod, nodes)
        except SchedulingError as error:
            not_evaluated.append(skipped_call_note(extender, "prioritize", error))
            continue
        raw = np.array([scores.get(node.name, 0) for node in nodes], np.int64)
        columns.append(ScoreColumn(extender.name, extender.weight, raw, raw * _SCORE_SCALE))
    return columns
