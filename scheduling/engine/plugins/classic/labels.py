"""The predicates and priorities that read nothing but a node's name and labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Check, Cycle, FixedCheck
from scheduling.engine.plugins.classic.base import TOP_SCORE, Predicate, Priority
from scheduling.engine.verdict import Fault, first_of, where
from scheduling.kube.manifest import section
from scheduling.kube.selectors import Requirement


class OtherHost(Fault, frozen=True, kw_only=True):
    host: str


class LabelPresence(Fault, frozen=True, kw_only=True):
    label: str
    presence: bool


class LabelValue(Fault, frozen=True, kw_only=True):
    label: str
    value: str


def match_node_selector(cycle: Cycle, reason: str) -> Check | None:
    return having_labels(cycle.snapshot.nodes, section(cycle.pod.shape.spec, "nodeSelector"), reason)


def host_name(cycle: Cycle, reason: str) -> Check | None:
    if not (host := cycle.pod.node_name):
        return None
    fault = OtherHost(reason, host=host, detail=f"the pod names the host {host}")
    return FixedCheck(where(~cycle.snapshot.nodes.named([host]), fault))


def labels_presence(wanted: Sequence[tuple[str, bool]]) -> Predicate:
    """Returns a predicate for (label, presence) pairs: a node must have or lack each label accordingly."""

    def predicate(cycle: Cycle, reason: str) -> Check:
        checks = []
        for label, presence in wanted:
            detail = f"lacks the label {label}" if presence else f"has the label {label}"
            fault = LabelPresence(reason, label=label, presence=presence, detail=detail)
            checks.append(where(cycle.snapshot.nodes.topology(label).present != presence, fault))
        return FixedCheck(first_of(*checks))

    return predicate


def label_preference(label: str, presence: bool, top_score: int = TOP_SCORE) -> Priority:
    def priority(cycle: Cycle, rows: Rows) -> Ints:
        return np.where(cycle.snapshot.nodes.topology(label).present.take(rows) == presence, top_score, 0)

    return priority


def equal_priority(cycle: Cycle, rows: Rows) -> Ints:
    return np.ones(len(rows), np.int64)


def having_labels(table: NodeTable, labels: Mapping[str, str], reason: str) -> Check | None:
    checks = []
    for label, value in sorted(labels.items()):
        fault = LabelValue(reason, label=label, value=value, detail=f"lacks the label {label}={value}")
        checks.append(where(~table.meeting(Requirement(label, "In", (value,))), fault))
    return FixedCheck(first_of(*checks)) if checks else None
