"""Failures as data. Sentences are made from these later, for the nodes that someone looks at."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, to_builtins

from scheduling.engine.arrays import Array, Ints, Mask, Rows
from scheduling.engine.node_table import Categories

T = TypeVar("T", bound=Hashable)


class Fault(Struct, frozen=True, rename="camel"):
    """One way to fail, shared by every node that fails that way.

    A plugin's subclass adds the facts behind the reason. Stored attempts hold the names of the class and its fields.
    """

    reason: str  # kube-scheduler's own words
    unresolvable: bool = True  # whether preemption cannot help
    detail: str = ""  # a ready sentence, for plugins that the diagnosis does not know

    @property
    def data(self) -> dict[str, Any]:
        """The subclass's fields, as JSON."""
        fields: dict[str, Any] = to_builtins(self)
        del fields["reason"], fields["unresolvable"], fields["detail"]
        return fields


class OnlyNodes(Fault, frozen=True, kw_only=True):
    """A pre-filter allows only some nodes, of which these are the first."""

    only: list[str]


class Finding(Struct, frozen=True):
    """The nodes that fail one check, with at most one fault for each. Its arrays are never modified."""

    failed: Mask
    codes: Array  # unsigned: 0 passes, and n is `faults[n - 1]`
    faults: tuple[Fault, ...]
    operands: Mapping[str, Ints] = {}  # numbers that differ by node; meaningless where the node passes

    def take(self, rows: Rows | None) -> "Finding":
        if rows is None:
            return self
        operands = {name: values.take(rows) for name, values in self.operands.items()}
        return Finding(self.failed.take(rows), self.codes.take(rows), self.faults, operands)

    def only(self, mask: Mask) -> "Finding":
        return Finding(self.failed & mask, self.codes * mask, self.faults, self.operands)

    def unresolvable(self) -> Mask:
        return np.array([False, *(fault.unresolvable for fault in self.faults)]).take(self.codes)


def where(failed: Mask, fault: Fault, **operands: Ints) -> list[Finding]:
    return [Finding(failed, failed.view(np.uint8), (fault,), operands)] if np.count_nonzero(failed) else []


def everywhere(size: int, fault: Fault) -> list[Finding]:
    return where(np.ones(size, np.bool_), fault)


def coded(codes: Array, faults: Sequence[Fault], **operands: Ints) -> list[Finding]:
    failed = codes != 0
    narrow = codes.astype(np.min_scalar_type(len(faults)), copy=False)
    return [Finding(failed, narrow, tuple(faults), operands)] if np.count_nonzero(failed) else []


def from_faults(faults: Iterable[Fault | None]) -> list[Finding]:
    """Builds findings from a fault or None for each node. Reuse Fault objects to keep the record small."""
    table: dict[int, tuple[int, Fault]] = {}
    codes = [table.setdefault(id(fault), (len(table) + 1, fault))[0] if fault else 0 for fault in faults]
    return coded(np.array(codes, np.int64), [fault for _, fault in table.values()])


def by_category(
    column: Categories[T], cause_of: Callable[[T], Hashable], fault_of: Callable[[Any], Fault]
) -> list[Finding]:
    """Builds findings with a fault for each distinct cause among the column's values. A cause of None passes."""
    codes: dict[Hashable, int] = {None: 0}
    per_node = column.map(lambda value: codes.setdefault(cause_of(value), len(codes)))
    return coded(per_node, [fault_of(cause) for cause in codes if cause is not None])


def restricted(findings: Iterable[Finding], mask: Mask) -> list[Finding]:
    return [kept for finding in findings if np.count_nonzero((kept := finding.only(mask)).failed)]


def first_of(*checks: Sequence[Finding]) -> list[Finding]:
    """Returns the findings of each check, limited to the nodes that passed all the checks before it."""
    kept: list[Finding] = []
    for findings in checks:
        earlier = any_failed(kept) if findings else None
        kept += findings if earlier is None else restricted(findings, ~earlier)
    return kept


def any_failed(findings: Iterable[Finding]) -> Mask | None:
    """Returns the nodes that fail any of the findings, or None if there are no findings."""
    failed = None
    for finding in findings:
        failed = finding.failed if failed is None else failed | finding.failed
    return failed
