"""One profile's plugins, and the scheduling cycle that runs them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from scheduling.engine import extender, message, sampling
from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.attempt import Attempt, BreakTie, DecidedBy, FilterColumn, Matrix, ScoreColumn
from scheduling.engine.errors import PluginError, guarded
from scheduling.engine.filtering import FilterResults, first_failures, run_filters
from scheduling.engine.plugin import Cycle, Handle, PostFilterResult, Registry
from scheduling.engine.pre_filtering import PreFiltered, run_pre_filters
from scheduling.engine.profile import Profile
from scheduling.engine.seeded_random import draw, pick
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import any_failed
from scheduling.engine.view import View, WithNominees
from scheduling.kube.errors import InputError
from scheduling.kube.pod import Pod


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The filter results and scores of one pod, before a node is chosen. Pods of one shape can share it."""

    cycle: Cycle
    pre_filtered: PreFiltered
    verdicts: FilterResults
    extender_columns: Sequence[FilterColumn]
    matrix: Matrix
    cursor: int
    next_cursor: int


class Framework:
    def __init__(self, profile: Profile, registry: Registry, handle: Handle) -> None:
        self.profile, self._handle = profile, handle
        names = dict.fromkeys(name for at_point in profile.points.values() for name in at_point)
        if unknown := [name for name in names if name not in registry]:
            raise InputError(f'plugin "{unknown[0]}" does not exist')
        self.plugins = {name: registry[name](profile.args.get(name, {}), handle) for name in names}
        self.reads_shape_only = all(plugin.reads_shape_only for plugin in self.plugins.values())
        self._pre_filters, self._filters = self._at("preFilter"), self._at("filter")
        self._pre_filters_only = [name for name in self._pre_filters if name not in self._filters]
        self._skipped = {name: FilterColumn(name, skipped=True) for name in self._filters}
        self._narrowed: dict[frozenset[str], Framework] = {}

    def with_only(self, filters: frozenset[str]) -> "Framework":
        """Returns a copy that runs none of its other filters, for a caller that knows what those say."""
        if filters not in self._narrowed:
            narrowed = self._narrowed[filters] = copy(self)
            narrowed._narrowed = {}
            narrowed._pre_filters, narrowed._filters, narrowed._pre_filters_only = (
                [name for name in names if name in filters]
                for names in (self._pre_filters, self._filters, self._pre_filters_only)
            )
        return self._narrowed[filters]

    def gate(self, pod: Pod, snapshot: Snapshot) -> tuple[str, str] | None:
        """Returns the plugin that keeps the pod out of the queue and its reason, if any."""
        for name in self._at("preEnqueue"):
            if reason := guarded(name, "preEnqueue", self.plugins[name].pre_enqueue, pod, snapshot):
                return name, reason
        return None

    def evaluate(self, cycle: Cycle, cursor: int, scoring: bool = True) -> Evaluation:
        table = cycle.snapshot.nodes
        cycle.not_evaluated += [f"Plugin {name} is not available." for name in self.profile.missing_plugins]
        pre_filtered = run_pre_filters(self.plugins, self._pre_filters, self._filters, cycle)
        view = View(cycle.snapshot)
        verdicts = run_filters(cycle.checks, view, WithNominees(view, cycle.nominees) if cycle.nominees else None)
        spoke = verdicts.without.keys() | pre_filtered.rejections.keys() | pre_filtered.node_names.keys()
        columns = [
            pre_filtered.column(name, verdicts, table) if name in spoke else self._skipped[name]
            for name in self._filters
        ]
        columns += [c for name in self._pre_filters_only if (c := pre_filtered.column(name, verdicts, table)).findings]
        if pre_filtered.rejection is None:
            _raise_errors_reached(cycle, columns)
        feasible = _passing(np.ones(table.size, np.bool_), columns)
        sampled, next_cursor = self._sample(cycle, pre_filtered, feasible, cursor) if scoring else (None, cursor)
        extender_columns = []
        if cycle.extenders:
            survivors = feasible if sampled is None else feasible & sampled
            extender_columns = extender.filter_columns(
                cycle.extenders, cycle.pod, table, survivors, cycle.not_evaluated
            )
            feasible = _passing(feasible, extender_columns)
        columns += extender_columns
        columns += [FilterColumn(name, asked=np.zeros_like(feasible)) for name in self.profile.missing_plugins]
        scored = np.flatnonzero(feasible if sampled is None else feasible & sampled)
        scores = self._score(cycle, scored) if scoring and len(scored) else ()
        matrix = Matrix(table.names, tuple(columns), feasible, sampled, scored, scores)
        return Evaluation(cycle, pre_filtered, verdicts, extender_columns, matrix, cursor, next_cursor)

    def filter_rows(self, cycle: Cycle, rows: Rows) -> list[FilterColumn]:
        """Runs the filters on some nodes only, so that findings have an entry for each of `rows`.

        It is for filters that reject no pod in their pre-filter, narrow no nodes and have no errors by node.
        """
        run_pre_filters(self.plugins, self._pre_filters, self._filters, cycle)
        view = View(cycle.snapshot, rows)
        verdicts = run_filters(cycle.checks, view, WithNominees(view, cycle.nominees) if cycle.nominees else None)
        return [FilterColumn(name, verdicts.of(name)) for name in cycle.checks]

    def place(self, pod: Pod, evaluation: Evaluation, break_tie: BreakTie | None = None) -> Attempt | None:
        """Chooses a node and returns the scheduled attempt, or None if there is no node to choose."""
        matrix, cycle, next_cursor = evaluation.matrix, evaluation.cycle, evaluation.next_cursor
        row = cycle.snapshot.nodes.row_of.get(pod.nominated_node)
        decided_by: DecidedBy
        if self.profile.chooser:
            row, next_cursor = self.profile.chooser(matrix, draw(self._handle.seed, pod.key), evaluation.cursor)
            decided_by = "algorithm"
        elif row is not None and matrix.feasible[row]:
            decided_by, next_cursor = "nomination", evaluation.cursor
        elif len(best := matrix.best):
            row = break_tie(best) if break_tie else pick(self._handle.seed, pod.key, best)
            decided_by = "only-node" if len(matrix.scored) == 1 else "tie" if len(best) > 1 else "score"
        else:
            return None
        if row is None:
            return None
        checks = cycle.checks.items() if matrix.feasible[row] else ()
        changed = [obj for name, check in checks for obj in guarded(name, "reserve", check.reserve, row)]
        return Attempt(
            pod,
            self.profile.scheduler_name,
            "scheduled",
            matrix,
            node=matrix.names[row],
            decided_by=decided_by,
            not_evaluated=tuple(cycle.not_evaluated),
            changed=tuple(changed),
            cursor=evaluation.cursor,
            next_cursor=next_cursor,
        )

    def fail(self, pod: Pod, evaluation: Evaluation) -> Attempt:
        """Returns the attempt of a pod that fits nowhere, with kube-scheduler's message and any preemption."""
        matrix, cycle = evaluation.matrix, evaluation.cycle
        body, resolvable, rejected_by = self._first_failures(evaluation)
        results = self._post_filter(cycle, resolvable)
        reasons = ", ".join(result.reason for result in results if result.reason)
        if self.profile.no_fit_message:
            text = self.profile.no_fit_message(pod, matrix)
        else:
            text = message.no_fit(len(matrix.names), body, reasons) if matrix.names else message.NO_NODES
        return Attempt(
            pod,
            self.profile.scheduler_name,
            "unschedulable",
            matrix,
            message=text,
            preemption=next((result.preemption for result in results if result.preemption), None),
            no_preemption=next((result.no_preemption for result in results if result.no_preemption), None),
            not_evaluated=tuple(cycle.not_evaluated),
            rejected_by=rejected_by,
            changed=tuple(obj for result in results for obj in result.changed),
            clears_nomination=any(result.clears_nomination for result in results),
            cursor=evaluation.cursor,
            next_cursor=evaluation.next_cursor,
        )

    def _at(self, point: str) -> Sequence[str]:
        return self.profile.points.get(point, ())

    def _sample(self, cycle: Cycle, pre_filtered: PreFiltered, feasible: Mask, cursor: int) -> tuple[Mask | None, int]:
        percentage, table = self.profile.percentage_of_nodes_to_score, cycle.snapshot.nodes
        if percentage is None or pre_filtered.rejection is not None or not table.size:
            return None, cursor
        eligible = None if pre_filtered.eligible is None else table.named(pre_filtered.eligible)
        ranks = self._at("score") or any(other.verbs - {"preempt"} for other in cycle.extenders)
        count = table.size if eligible is None else int(eligible.sum())
        wanted = sampling.nodes_to_find(count, percentage) if ranks else 1
        sampled, next_cursor = sampling.sample(table, eligible, feasible, wanted, cursor)
        sampled |= table.named([cycle.pod.nominated_node])
        if eligible is not None:
            sampled |= ~eligible  # a pre-filter evaluated these
        return None if sampled.all() else sampled, next_cursor

    def _score(self, cycle: Cycle, rows: Rows) -> tuple[ScoreColumn, ...]:
        filters = extender.with_verb(cycle.extenders, "filter")
        cycle.scores_empty_nodes = self._handle.release.extender_nodes_arrive_empty and any(
            not other.node_cache_capable for other in filters
        )
        columns = [
            ScoreColumn(name, self.profile.weights[name], *scores)
            for name in self._at("score")
            if (scores := guarded(name, "score", self.plugins[name].score, cycle, rows)) is not None
        ]
        if cycle.extenders and len(rows) > 1:
            table = cycle.snapshot.nodes
            columns += extender.score_columns(cycle.extenders, cycle.pod, table, rows, cycle.not_evaluated)
        return tuple(columns)

    def _first_failures(self, evaluation: Evaluation) -> tuple[str, Mask, tuple[str, ...]]:
        """Returns the message's body, the nodes where preemption might help, and the rejecting plugins."""
        pre_filtered, table = evaluation.pre_filtered, evaluation.cycle.snapshot.nodes
        if pre_filtered.rejection is not None:
            return pre_filtered.rejection, np.zeros(table.size, np.bool_), pre_filtered.rejected_by
        eligible = np.ones(table.size, np.bool_)
        if pre_filtered.eligible is not None:
            eligible = table.named(pre_filtered.eligible)
        by_extenders = [(column.plugin, column.findings) for column in evaluation.extender_columns]
        first = first_failures(evaluation.verdicts.in_order() + by_extenders, eligible)
        if pre_filtered.eligible is not None and (reason := self._handle.release.narrowed_reason):
            first.reasons[reason.format(plugins=" ".join(sorted(pre_filtered.node_names)))] += int((~eligible).sum())
        resolvable = eligible & ~first.unresolvable & ~evaluation.matrix.feasible
        return message.histogram(first.reasons), resolvable, (*pre_filtered.node_names, *first.plugins)

    def _post_filter(self, cycle: Cycle, resolvable: Mask) -> list[PostFilterResult]:
        results = []
        for name in self._at("postFilter"):
            result = guarded(name, "postFilter", self.plugins[name].post_filter, cycle, resolvable)
            if result.final:
                return [result]
            results.append(result)
        return results


def _raise_errors_reached(cycle: Cycle, columns: Sequence[FilterColumn]) -> None:
    for name, check in cycle.checks.items():
        if check.errors:
            earlier = columns[: [column.plugin for column in columns].index(name)]
            reached = _passing(np.ones(cycle.snapshot.nodes.size, np.bool_), earlier)
            if error := next((error for row, error in check.errors.items() if reached[row]), None):
                raise PluginError(name, "filter", error)


def _passing(nodes: Mask, columns: Sequence[FilterColumn]) -> Mask:
    failed = any_failed(finding for column in columns for finding in column.findings)
    return nodes if failed is None else nodes & ~failed
