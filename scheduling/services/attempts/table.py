"""An attempt's table of nodes: filtered and sorted on the matrix, with sentences only for the page that is shown."""

from collections.abc import Callable, Iterable

import numpy as np

from scheduling.diagnosis.funnel import ranked_rows
from scheduling.diagnosis.node_entries import NodeEntry, node_entry
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.topics import STAGES
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import Attempt, Matrix
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.engine.release import release_for
from scheduling.engine.verdict import Fault
from scheduling.kube.errors import InputError
from scheduling.models import StoredAttempt
from scheduling.models.visibility import redact_for_viewer
from scheduling.services.attempts.seen import nodes_seen

SORTS = ("rank", "name", "-name", "total", "-total")


def select_rows(
    matrix: Matrix,
    *,
    search: str = "",
    feasible: bool | None = None,
    plugin: str = "",
    reason: str = "",
    sort: str = "rank",
) -> Rows:
    """Filters and sorts a matrix's rows. `rank` puts the best score first, then the closest misses."""
    kept = np.ones(len(matrix.names), np.bool_) if feasible is None else matrix.feasible == feasible
    if wanted := search.lower():
        kept &= np.fromiter((wanted in name.lower() for name in matrix.names), np.bool_, len(kept))
    if plugin or reason:
        kept &= _rejected(matrix, lambda by, fault: plugin in ("", by) and reason.lower() in fault.reason.lower())
    rows = _sorted(matrix, sort)
    return rows[kept[rows]]


def node_entries(row: StoredAttempt, attempt: Attempt, rows: Iterable[int]) -> list[NodeEntry]:
    """Returns the entries for these rows of the matrix, as far as the viewer may see them."""
    matrix, release = attempt.matrix, release_for(row.setup.release)
    names = {int(number): matrix.names[number] for number in rows}
    rejected = {name: [f.fault for f in matrix.failures(at)] for at, name in names.items() if not matrix.feasible[at]}
    holders_of = {
        name: {fault.resource for fault in faults if isinstance(fault, Insufficient)}
        for name, faults in rejected.items()
        if not any(STAGES.of_fault(fault).reads_every_pod(fault) for fault in faults)
    }
    seen, entries = nodes_seen(row, rejected, holders_of), []
    for number, name in names.items():
        node, pods, unlisted = seen.get(name, (None, [], {}))
        entries.append(node_entry(matrix, number, attempt.pod, NodeWithPods(node, pods, release, unlisted)))
    return redact_for_viewer(entries)


def _rejected(matrix: Matrix, matches: Callable[[str, Fault], bool]) -> Mask:
    mask = np.zeros(len(matrix.names), np.bool_)
    for column in matrix.filters:
        for finding in column.findings:
            mask |= np.array([False, *(matches(column.plugin, fault) for fault in finding.faults)]).take(finding.codes)
    return mask


def _sorted(matrix: Matrix, sort: str) -> Rows:
    if sort not in SORTS:
        raise InputError(f"Nodes cannot be sorted by {sort[:40]!r}. Choose from {', '.join(SORTS)}.")
    if sort == "rank":
        return ranked_rows(matrix)
    by_name = np.arange(len(matrix.names))
    if sort.endswith("name"):
        return by_name if sort == "name" else by_name[::-1]
    by_total = matrix.scored[np.argsort(matrix.totals if sort == "total" else -matrix.totals, kind="stable")]
    return np.concatenate([by_total, np.setdiff1d(by_name, matrix.scored)])
