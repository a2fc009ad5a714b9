"""ServiceAffinity, ServiceAntiAffinity and ServiceSpreadingPriority.

A pod's peers are the placed pods of its namespace that the first Service to select it, by name, selects too.
"""

from collections.abc import Sequence

import numpy as np

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.plugin import Check, Cycle
from scheduling.engine.plugins.classic.base import TOP_SCORE, Predicate, Priority
from scheduling.engine.plugins.classic.labels import having_labels
from scheduling.engine.tally import MatchingPods, NoPods, Tally
from scheduling.kube.manifest import section
from scheduling.kube.selectors import Selector


def service_affinity(labels: Sequence[str]) -> Predicate:
    def predicate(cycle: Cycle, reason: str) -> Check | None:
        table, known = cycle.snapshot.nodes, section(cycle.pod.shape.spec, "nodeSelector")
        if not known.keys() >= set(labels) and (peers := cycle.snapshot.pods_counted_by(_peers(cycle))):
            first = min(peers, key=lambda peer: peer.name)
            known = table.nodes[table.row_of[first.node_name]].labels | known
        return having_labels(table, {label: known[label] for label in labels if label in known}, reason)

    return predicate


def service_spreading(cycle: Cycle, rows: Rows) -> Ints:
    counts = cycle.snapshot.tally(_peers(cycle))
    return _share_elsewhere(counts.take(rows), int(counts.max()), TOP_SCORE)


def service_anti_affinity(label: str, top_score: int = TOP_SCORE) -> Priority:
    def priority(cycle: Cycle, rows: Rows) -> Ints:
        counts, topology = cycle.snapshot.tally(_peers(cycle)), cycle.snapshot.nodes.topology(label)
        on_feasible = np.zeros_like(counts)
        on_feasible[rows] = counts.take(rows)
        same = topology.shared(on_feasible).take(rows)
        return _share_elsewhere(same, int(counts.sum()), top_score) * topology.present.take(rows)

    return priority


def _share_elsewhere(here: Ints, whole: int, top_score: int) -> Ints:
    return top_score * (whole - here) // whole if whole else np.full(len(here), top_score, np.int64)


def _peers(cycle: Cycle) -> Tally:
    shape = cycle.pod.shape
    for service in cycle.snapshot.all("Service", shape.namespace):
        selector = section(service.spec, "selector")
        if selector and selector.items() <= shape.labels.items():
            return MatchingPods(Selector.of_labels(selector), frozenset([shape.namespace]))
    return NoPods()
