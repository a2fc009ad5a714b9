"""An attempt's table of nodes: filtered and sorted on the matrix, with sentences only for the page that is shown."""

from collections.abc import Callable, Iterable

import numpy as np

from scheduling.diagnosis import names_any_pod, node_entry, ranked_rows
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import Attempt, Failure, Matrix
from scheduling.engine.release import release_for
from scheduling.engine.verdict import Fault
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.models import StoredAttempt
from scheduling.models.visibility import shown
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
    """`rank` puts the best score first, then the closest misses. `plugin` and `reason` keep the nodes so rejected."""
    kept = np.ones(len(matrix.names), np.bool_) if feasible is None else matrix.feasible == feasible
    if wanted := search.lower():
        kept &= np.fromiter((wanted in name.lower() for name in matrix.names), np.bool_, len(kept))
    if plugin or reason:
        kept &= _rejected(matrix, lambda by, fault: plugin in ("", by) and reason.lower() in fault.reason.lower())
    rows = _sorted(matrix, sort)
    return rows[kept[rows]]


def node_entries(row: StoredAttempt, attempt: Attempt, rows: Iterable[int]) -> list[Manifest]:
    """The entries of `nodes` for these rows of the matrix."""
    matrix, release = attempt.matrix, release_for(row.setup.release)
    names = {int(number): matrix.names[number] for number in rows}
    rejected = {name: list(matrix.failures(number)) for number, name in names.items() if not matrix.feasible[number]}
    holders_of = {
        name: _lacking(failures) for name, failures in rejected.items() if not any(map(names_any_pod, failures))
    }
    hosts = nodes_seen(row, rejected, holders_of)
    entries = []
    for number, name in names.items():
        node, pods, unlisted = hosts.get(name, (None, [], {}))
        entries.append(shown(node_entry(matrix, number, attempt.pod, node, pods, release, unlisted)))
    return entries


def _lacking(failures: list[Failure]) -> set[str]:
    resources = (failure.fault.data.get("resource") for failure in failures)
    return {resource for resource in resources if isinstance(resource, str)}  # a custom plugin's data may be anything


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
