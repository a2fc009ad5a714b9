"""Real choices of nodes, each with what every plugin and resource says of the nodes that fitted."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduling.engine.arithmetic import broken_line, round_half_away
from scheduling.engine.arrays import Array, Ints
from scheduling.engine.demand import NATIVE_RESOURCES, demand_of
from scheduling.engine.errors import SchedulingError
from scheduling.engine.plugin import Handle
from scheduling.engine.plugins.node_resources_fit import NodeResourcesFit
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.pod import Pod
from scheduling.replay.inference.scoring import FIT, Scoring, Strategy, Weights

_MOST_NODES = 200  # of one choice; each then stands for several
_LEAST_GAIN = 0.15  # in log-likelihood, for each choice
_NOISE = 0.02  # the share of choices that were made from another state than the recorded one


class Choice(NamedTuple):
    """`columns` has a row for each kind of node, the chosen one first. `nodes` says how many each stands for."""

    columns: Ints
    nodes: Array
    missed: float  # the share of the fitting nodes that the scheduler did not look at


class ChoiceReader:
    """The scheduler must score in the default way, and every node."""

    def __init__(self, scheduler: Scheduler, weights: Mapping[str, int], resources: Sequence[str]) -> None:
        self._scheduler, self.weights, self.resources = scheduler, weights, resources
        self.plugins = [name for name in weights if name != FIT]
        handle = Handle(scheduler.release, 0)
        self._alone = [
            NodeResourcesFit({"scoringStrategy": {"type": kind, "resources": [{"name": name}]}}, handle)
            for name in resources
            for kind in ("LeastAllocated", "MostAllocated")
        ]

    def read(self, pod: Pod, node: str, snapshot: Snapshot, sample: int) -> Choice | None:
        """Returns None if scores had no say in it. `sample` is how many nodes the real scheduler scores."""
        cycle, row = self._scheduler.cycle(pod, snapshot), snapshot.nodes.row_of.get(node)
        try:
            matrix = self._scheduler.framework_for(pod).evaluate(cycle, 0).matrix
        except SchedulingError:
            return None
        if row is None or (chosen := matrix.score_position(row)) is None or (fitting := len(matrix.scored)) < 2:
            return None
        scores, none = {column.plugin: column.normalized for column in matrix.scores}, np.zeros(fitting, np.int64)
        requests = demand_of(pod.shape, self._scheduler.release.accounting).scored_incoming
        counts = (
            (snapshot.nodes.allocatable(name)[matrix.scored] > 0) & (name in NATIVE_RESOURCES or name in requests)
            for name in self.resources
        )
        alone = (plugin.score(cycle, matrix.scored).normalized for plugin in self._alone)
        table = np.column_stack([*(scores.get(name, none) for name in self.plugins), *alone, *counts])
        others = np.delete(table, chosen, axis=0)[:: -(-(fitting - 1) // _MOST_NODES)]
        kinds, alike = np.unique(others, axis=0, return_counts=True)
        nodes = np.concatenate(([1], alike * (fitting - 1) / len(others)))
        return Choice(np.vstack((table[chosen], kinds)), nodes, max(1 - sample / fitting, 0))


class Evidence:
    def __init__(self, reader: ChoiceReader, choices: Sequence[Choice]) -> None:
        self.weights, self._resources = reader.weights, list(reader.resources)
        sizes = np.array([len(choice.nodes) for choice in choices])
        self._starts = np.cumsum(sizes) - sizes
        self._chosen = np.repeat(self._starts, sizes)
        self._nodes = np.concatenate([choice.nodes for choice in choices])
        self._missed = np.array([choice.missed for choice in choices])
        self._by_chance = -np.log(np.add.reduceat(self._nodes, self._starts))
        columns = np.vstack([choice.columns for choice in choices]).T.copy()
        self._by_resource = columns[len(reader.plugins) :]
        leads = ((name, column - column[self._chosen]) for name, column in zip(reader.plugins, columns, strict=False))
        self._leads = {name: lead for name, lead in leads if lead.any()}  # of each node over the chosen one
        self._fit: tuple[object, Ints] = None, columns[0]

    @property
    def telling(self) -> list[str]:
        """The plugins that have told two nodes apart. Nothing can be learnt of the others."""
        return [FIT, *self._leads]

    def beats_chance(self, scoring: Scoring) -> bool:
        """With every plugin off all nodes tie, which would explain any scheduler."""
        return self.log_likelihood(scoring) > float((self._by_chance + _LEAST_GAIN).sum())

    def log_likelihood(self, scoring: Scoring) -> float:
        """A scoring under which many nodes tie says little, so it makes each choice less likely."""
        weights = {**self.weights, **dict(scoring.reweighted)}
        if self._fit[0] != (key := (scoring.strategy, scoring.resources)):
            self._fit = key, self._fit_lead(*key)
        lead = self._fit[1] * weights[FIT]
        for name, own in self._leads.items():
            lead += own * weights[name]
        better, tied = (np.add.reduceat(self._nodes * mask, self._starts) for mask in (lead > 0, lead == 0))
        exactly = self._missed**better / (1 + (tied - 1) * (1 - self._missed))
        nearly = 1 / ((better + (tied + 1) / 2) * (1 - self._by_chance))
        return float(np.log((1 - _NOISE) * exactly + _NOISE * nearly).sum())

    def _fit_lead(self, strategy: Strategy, resources: Weights) -> Ints:
        total, weights = np.zeros((2, len(self._nodes)), np.int64)
        for name, weight in resources:
            place = self._resources.index(name)
            scores = self._by_resource[2 * place + (strategy != Strategy())]
            counts = self._by_resource[2 * len(self._resources) + place]
            if strategy.shape:
                scores = broken_line(tuple((use, 10 * score) for use, score in strategy.shape), scores)
                counts = counts * (scores > 0)
            total += scores * counts * weight
            weights += counts * weight
        mean = total / np.maximum(weights, 1)
        fit = round_half_away(mean) if strategy.shape else mean.astype(np.int64)
        lead: Ints = fit - fit[self._chosen]
        return lead
