"""One node's verdicts and scores in an attempt, as commands print them and the API sends them."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, convert

from scheduling.diagnosis.node_with_pods import NodeWithPods, PodEntry
from scheduling.diagnosis.topics import STAGES
from scheduling.engine.attempt import Matrix
from scheduling.kube.pod import Pod
from scheduling.text.redaction import Redactable, redact
from scheduling.text.references import Text

_POD_LISTS = ("holders", "pods")


class FailureEntry(Redactable):
    """One reason why a node rejects the pod. `reason` is kube-scheduler's string, and `data` has the numbers."""

    plugin: str
    reason: str
    detail: Text
    data: dict[str, Any]

    def redacted(self, visible: Collection[str]) -> "FailureEntry":
        pods = {key: convert(self.data[key], list[PodEntry]) for key in _POD_LISTS if key in self.data}
        return FailureEntry(self.plugin, *redact((self.reason, self.detail, self.data | pods), visible))


class Score(Struct):
    raw: int
    normalized: int
    weight: int
    weighted: int


class NodeEntry(Struct, omit_defaults=True):
    """Each plugin's verdict is as if it ran alone. `sampled` is false where kube-scheduler would not have looked."""

    name: str
    feasible: bool
    scores: dict[str, Score]
    total: int | None
    failures: list[FailureEntry]
    sampled: bool = True
    not_evaluated: list[str] = []  # the plugins that were not asked about this node


def node_entry(matrix: Matrix, row: int, pod: Pod, node: NodeWithPods) -> NodeEntry:
    entry = NodeEntry(matrix.names[row], bool(matrix.feasible[row]), {}, None, [])
    if not entry.feasible:
        entry.failures = failure_entries(matrix, row, pod, node)
    elif (position := matrix.score_position(row)) is not None:
        for plugin, weight, raw, normalized in matrix.scores:
            entry.scores[plugin] = Score(raw.item(position), score := normalized.item(position), weight, score * weight)
        entry.total = matrix.totals.item(position)
    entry.sampled = matrix.sampled is None or bool(matrix.sampled[row])
    entry.not_evaluated = [c.plugin for c in matrix.filters if c.asked is not None and not c.asked[row]]
    return entry


def failure_entries(matrix: Matrix, row: int, pod: Pod, node: NodeWithPods) -> list[FailureEntry]:
    entries = []
    for failure in matrix.failures(row):
        described = STAGES.describe(failure, pod, node)
        own = failure.fault.data | failure.operands if described.shows_fault else {}
        entries.append(FailureEntry(failure.plugin, failure.fault.reason, described.text, {**own, **described.data}))
    return entries
