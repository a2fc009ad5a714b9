"""Finds the simplest scoring that makes the real choices likely, one setting at a time from several starts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from scheduling.replay.inference.evidence import Evidence
from scheduling.replay.inference.scoring import BALANCED, FIT, STRATEGIES, Scoring
from scheduling.steps import Progress, Steps

_WEIGHTS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 50, 100)
_RATIOS = tuple(
    (cpu, memory)
    for cpu in (0, 1, 2, 3, 4, 5, 10)
    for memory in (0, 1, 2, 3, 4, 5, 10)
    if math.gcd(cpu, memory) == 1 and (1 in (cpu, memory) or max(cpu, memory) <= 5)
)
# In log-likelihood. A setting must explain more than one stray choice, and a rival is about as likely as the best.
_PRICE_OF_A_SETTING, _AS_LIKELY = 5.0, 1.0
_STARTS, _MOST_RIVALS = 4, 3


class Inferred(NamedTuple):
    scoring: Scoring
    rivals: list[Scoring]  # about as simple, and the choices cannot tell them from it


def infer(evidence: Evidence, extended: Sequence[str]) -> Steps[Inferred]:
    """`extended` are the resources beyond CPU and memory that pods request."""
    search = _Search(evidence, extended)
    starts = []
    for done, strategy in enumerate(STRATEGIES):
        plain = Scoring(strategy)
        for weight in (0, 1) if BALANCED in evidence.telling else (1,):
            base = plain.with_weight(BALANCED, weight, evidence.weights)
            starts.append(
                search.best(heavy for each in _ratios(base) for heavy in search.weighted(each, FIT, (1, 3, 10)))
            )
            yield Progress(0.5 + done / len(STRATEGIES) / 4, "Trying configurations")
    for start in [Scoring(), *sorted(starts, key=search.merit, reverse=True)[:_STARTS]]:
        yield from search.climb(start)
    best = search.best(list(search.likelihoods))
    rivals = [
        other
        for other, likelihood in search.likelihoods.items()
        if other != best
        and other.departures < best.departures + 1
        and likelihood > search.likelihoods[best] - _AS_LIKELY
    ]
    return Inferred(best, sorted(rivals, key=search.merit, reverse=True)[:_MOST_RIVALS])


class _Search:
    def __init__(self, evidence: Evidence, extended: Sequence[str]) -> None:
        self._evidence, self._extended = evidence, extended
        self.likelihoods: dict[Scoring, float] = {}

    def merit(self, scoring: Scoring) -> float:
        if scoring not in self.likelihoods:
            self.likelihoods[scoring] = self._evidence.log_likelihood(scoring)
        size = sum(weight for _, weight in (*scoring.resources, *scoring.reweighted))
        return self.likelihoods[scoring] - _PRICE_OF_A_SETTING * scoring.departures - math.log(size) / 10

    def best(self, scorings: Iterable[Scoring]) -> Scoring:
        return max(scorings, key=self.merit)

    def weighted(self, scoring: Scoring, plugin: str, weights: Sequence[int] = _WEIGHTS) -> Iterator[Scoring]:
        return (scoring.with_weight(plugin, weight, self._evidence.weights) for weight in weights)

    def climb(self, scoring: Scoring) -> Iterator[Progress]:
        while (better := self.best([scoring, *self._neighbours(scoring)])) != scoring:
            scoring = better
            yield Progress()

    def _neighbours(self, scoring: Scoring) -> Iterator[Scoring]:
        for plugin in self._evidence.telling:
            yield from self.weighted(scoring, plugin)
        if BALANCED in self._evidence.telling:  # the two pull against each other, so they move together
            for each in self.weighted(scoring, BALANCED, (0, 1, 2, 3, 5)):
                yield from self.weighted(each, FIT, (1, 2, 3, 5, 10))
        yield from _ratios(scoring)
        yield from (scoring._replace(strategy=strategy) for strategy in STRATEGIES)
        yield from (scoring.with_resources(**{name: weight}) for name in self._extended for weight in _WEIGHTS)


def _ratios(scoring: Scoring) -> Iterator[Scoring]:
    return (scoring.with_resources(cpu=cpu, memory=memory) for cpu, memory in _RATIOS)
