"""Runs prepared filters, and derives each node's first failure, which is all that kube-scheduler reports."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scheduling.engine.arrays import Mask
from scheduling.engine.errors import PluginError, guarded
from scheduling.engine.plugin import Check
from scheduling.engine.verdict import Finding, any_failed, first_of
from scheduling.engine.view import View, WithNominees

Findings = Mapping[str, Sequence[Finding]]
_FEW_FAULTS = 12  # up to here, a mask for each is faster than one pass of counting


@dataclass(frozen=True, slots=True)
class FilterResults:
    """Each plugin's findings with and without nominated pods. A node must pass both ways."""

    with_nominees: Findings  # empty when there are none
    without: Findings

    def of(self, plugin: str) -> Sequence[Finding]:
        own = self.without.get(plugin, ())
        return first_of(self.with_nominees[plugin], own) if plugin in self.with_nominees else own

    def failed(self) -> Mask | None:
        return any_failed(
            f for by_plugin in (self.with_nominees, self.without) for fs in by_plugin.values() for f in fs
        )

    def in_order(self) -> list[tuple[str, Sequence[Finding]]]:
        """Returns (plugin, findings) pairs in the order in which kube-scheduler would run them."""
        first_pass = [(name, self.with_nominees.get(name, findings)) for name, findings in self.without.items()]
        return first_pass + [(name, self.without[name]) for name in self.with_nominees]


@dataclass(frozen=True, slots=True)
class FirstFailures:
    reasons: Counter[str]
    unresolvable: Mask
    plugins: tuple[str, ...]


def run_filters(checks: Mapping[str, Check], view: View, with_nominees: WithNominees | None) -> FilterResults:
    without = {name: guarded(name, "filter", check.filter, view) for name, check in checks.items()}
    if with_nominees is None:
        return FilterResults({}, without)
    return FilterResults(
        {name: guarded(name, "filter", c.filter, with_nominees) for name, c in checks.items() if c.reads_pods}, without
    )


def rejecter(checks: Mapping[str, Check], views: Sequence[View]) -> Callable[[], Mask]:
    """Returns a function that gives the nodes failing any check in any view, without reasons."""
    tests = [(name, check.rejecter(view)) for view in views for name, check in checks.items()]

    def rejected() -> Mask:
        nodes = np.zeros(views[0].size, np.bool_)
        for name, test in tests:
            try:
                if (failed := test()) is not None:
                    nodes |= failed
            except Exception as error:
                raise PluginError(name, "filter", error) from error
        return nodes

    return rejected


def first_failures(in_order: Sequence[tuple[str, Sequence[Finding]]], among: Mask) -> FirstFailures:
    reasons: Counter[str] = Counter()
    unresolvable = np.zeros_like(among)
    plugins: dict[str, None] = {}
    for plugin, findings in in_order:
        for finding in findings:
            here = finding.failed & among
            if not np.count_nonzero(here):
                continue
            plugins[plugin] = None
            if len(finding.faults) > _FEW_FAULTS:
                counts = np.bincount(finding.codes[here], minlength=len(finding.faults) + 1)[1:].tolist()
                for fault, count in zip(finding.faults, counts, strict=True):
                    reasons[fault.reason] += count
                unresolvable |= finding.unresolvable() & here
                continue
            for code, fault in enumerate(finding.faults, 1):
                nodes = here & (finding.codes == code)
                reasons[fault.reason] += int(np.count_nonzero(nodes))
                if fault.unresolvable:
                    unresolvable |= nodes
        if (failed := any_failed(findings)) is not None:
            among = among & ~failed
    return FirstFailures(reasons, unresolvable, tuple(plugins))
