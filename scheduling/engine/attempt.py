"""The record of one scheduling attempt. It holds no reference to the snapshot, which may change afterwards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.verdict import Fault, Finding, any_failed
from scheduling.kube.manifest import Resource
from scheduling.kube.pod import Pod

if TYPE_CHECKING:  # it holds attempts
    from scheduling.engine.gangs.verdict import GangVerdict

APPROXIMATION = "(approximation)"  # an attempt's profile, where the real scheduler's rules are not all known
Outcome = Literal["scheduled", "unschedulable", "gated", "ignored", "error"]
DecidedBy = Literal["score", "tie", "only-node", "nomination", "algorithm"]
BreakTie = Callable[[Rows], int]  # picks one of the rows that have the best score, in place of the seed
F = TypeVar("F", bound=Fault, covariant=True)


class FilterColumn(NamedTuple):
    """One filter's result on every node, as if it ran alone. No findings means that every node passes."""

    plugin: str
    findings: Sequence[Finding] = ()
    skipped: bool = False  # it has nothing to check for this pod
    asked: Mask | None = None  # the nodes that it was asked about, if not all; the rest were not evaluated

    @property
    def failed(self) -> Mask | None:
        return any_failed(self.findings)

    def failures(self, row: int) -> "Iterator[Failure[Fault]]":
        for finding in self.findings:
            if code := finding.codes[row]:
                operands = {name: int(values[row]) for name, values in finding.operands.items()}
                yield Failure(self.plugin, finding.faults[code - 1], operands)


class ScoreColumn(NamedTuple):
    """One plugin's scores. `raw` and `normalized` have an entry for each row in `Matrix.scored`."""

    plugin: str
    weight: int
    raw: Ints
    normalized: Ints


class Failure(NamedTuple, Generic[F]):
    plugin: str
    fault: F
    operands: dict[str, int]


@dataclass(frozen=True, eq=False)
class Matrix:
    """Every filter result and score of an attempt. Pods of one shape may share a matrix."""

    names: tuple[str, ...]
    filters: tuple[FilterColumn, ...]
    feasible: Mask
    sampled: Mask | None  # the nodes that kube-scheduler would have looked at, if it samples
    scored: Rows  # ascending: the feasible nodes among those
    scores: tuple[ScoreColumn, ...]  # without the plugins that skipped

    @cached_property
    def totals(self) -> Ints:
        """Returns the weighted total score of each row in `scored`."""
        totals = np.zeros(len(self.scored), np.int64)
        for column in self.scores:
            totals += column.normalized if column.weight == 1 else column.normalized * column.weight
        return totals

    @cached_property
    def best(self) -> Rows:
        """Returns the rows with the highest total score."""
        return self.scored[self.totals == self.totals.max()] if len(self.scored) else self.scored

    def failures(self, row: int) -> Iterator[Failure[Fault]]:
        for column in self.filters:
            if column.findings:
                yield from column.failures(row)

    def score_position(self, row: int) -> int | None:
        """Returns the row's index in `totals` and the score columns, or None if it was not scored."""
        position = int(np.searchsorted(self.scored, row))
        return position if position < len(self.scored) and self.scored[position] == row else None


@dataclass(frozen=True, eq=False)
class Preemption:
    """The chosen node and every candidate's victims. Victims are `namespace/name`, the most important first."""

    node: str
    rule: str  # what decided between the candidates
    candidate_nodes: Sequence[str]
    victim_counts: Ints  # this and the next have an entry for each candidate node
    budget_violations: Ints
    all_victims: Sequence[str]  # the victims of each candidate, one after another

    @cached_property
    def candidates(self) -> dict[str, list[str]]:
        victims, counts = iter(self.all_victims), self.victim_counts.tolist()
        return {node: list(islice(victims, count)) for node, count in zip(self.candidate_nodes, counts, strict=True)}

    @cached_property
    def victims(self) -> list[str]:
        position = self.candidate_nodes.index(self.node)
        start = self.victim_counts[:position].sum()
        return list(self.all_victims[start : start + self.victim_counts[position]])


class NoPreemption(NamedTuple):
    """Why DefaultPreemption nominated no node."""

    why: Literal["policy", "victims-leaving", "no-candidate"]
    unhelpful: int = 0  # nodes on which evicting pods changes nothing
    without_victims: int = 0  # nodes that hold no pod of lower priority


@dataclass(frozen=True, slots=True, eq=False)
class Attempt:
    """The result of one attempt. A gated or ignored pod is still evaluated on every node, to show where it fits."""

    pod: Pod
    profile: str
    outcome: Outcome
    matrix: Matrix
    node: str | None = None
    message: str | None = None
    decided_by: DecidedBy | None = None
    preemption: Preemption | None = None
    not_evaluated: tuple[str, ...] = ()
    rejected_by: tuple[str, ...] = ()  # the plugins behind the message
    changed: tuple[Resource, ...] = ()  # volumes and claims, as this attempt leaves them
    clears_nomination: bool = False
    cursor: int = 0  # where sampling or round-robin started; a replay needs it
    next_cursor: int = 0
    # For the diagnosis, and not stored:
    no_preemption: NoPreemption | None = None
    gated_by: str = ""  # the plugin that keeps the pod out of the queue
    gang: "GangVerdict | None" = None

    @property
    def is_approximate(self) -> bool:
        return self.profile == APPROXIMATION

    def with_tie_for(self, node: str) -> "Attempt":
        """Returns the attempt with this node as its choice, if it is among those that tie for the best score."""
        tied = self.decided_by == "tie" and node in map(self.matrix.names.__getitem__, self.matrix.best)
        return replace(self, node=node) if tied else self
