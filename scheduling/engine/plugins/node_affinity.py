"""NodeAffinity: `nodeSelector`, node affinity, and the affinity that a profile adds."""

import numpy as np

from scheduling.engine.arithmetic import max_normalize
from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugin import Check, Cycle, FixedCheck, Handle, InTreePlugin, Scores
from scheduling.engine.verdict import Fault, Finding, OnlyNodes, coded, first_of, where
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.placement import NodeRules, node_preferences
from scheduling.kube.selectors import NODE_NAME_FIELD, NodeTerm

REASON = "node(s) didn't match Pod's node affinity/selector"
ENFORCED_REASON = "node(s) didn't match scheduler-enforced node affinity"
CONFLICT_REASON = "pod affinity terms conflict"


class UnmetSelector(Fault, frozen=True, kw_only=True):
    """The requirements that a node fails: those of the nodeSelector, and those of each term."""

    node_selector: list[str]
    terms: list[list[str]]


class UnmetTerms(Fault, frozen=True, kw_only=True):
    """The profile's terms do not hold, or the pod's own contradict each other."""

    terms: list[str]


class NotTheNamedNode(OnlyNodes, frozen=True):
    """The pod's node affinity names other nodes."""


class _AffinityCheck(FixedCheck):
    outside_names = NotTheNamedNode


class NodeAffinity(InTreePlugin):
    points = ("preFilter", "filter", "preScore", "score")

    def __init__(self, args: Manifest, handle: Handle) -> None:
        super().__init__(args, handle)
        added = section(args, "addedAffinity")
        self._added_rules, self._added_preferences = NodeRules.parse({}, added), node_preferences(added)

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        table, rules = cycle.snapshot.nodes, cycle.pod.shape.node_rules
        if not rules and not self._added_rules:
            return None
        return table.memo((self.name, rules, self._added_rules), lambda: self._prepare(table, rules))

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        table, preferences = cycle.snapshot.nodes, cycle.pod.shape.node_preferences + self._added_preferences
        if not preferences:
            return None

        def weights() -> Ints:
            total = np.zeros(table.size, np.int64)
            for preference in preferences:
                total += table.matching_term(preference.term) * preference.weight
            return total

        raw = table.memo((self.name, preferences), weights).take(rows)
        return Scores(raw, max_normalize(raw))

    def _prepare(self, table: NodeTable, rules: NodeRules) -> Check | Fault:
        names = _named_nodes(rules.terms or ())
        if names is not None and not names:
            return UnmetTerms(CONFLICT_REASON, terms=[str(term) for term in rules.terms or ()])
        added = UnmetTerms(ENFORCED_REASON, terms=[str(term) for term in self._added_rules.terms or ()])
        return _AffinityCheck(first_of(where(~table.matching(self._added_rules), added), _unmet(table, rules)), names)


def _named_nodes(terms: tuple[NodeTerm, ...]) -> frozenset[str] | None:
    """Returns the only node names that can match, or None unless every term selects nodes by name."""
    names: set[str] = set()
    for term in terms:
        listed = [set(f.values) for f in term.fields if f.key == NODE_NAME_FIELD and f.operator == "In"]
        if not listed:
            return None
        names |= set.intersection(*listed)
    return frozenset(names) if terms else None


def _unmet(table: NodeTable, rules: NodeRules) -> list[Finding]:
    """Returns the failing nodes, with a fault for each distinct set of unmet requirements."""
    failing = np.flatnonzero(~table.matching(rules))
    if not len(failing):
        return []
    no_term = ~table.matching_terms(rules.terms)
    parts: list[tuple[int, str, Mask]] = [(-1, str(r), ~table.meeting(r)) for r in rules.selector.requirements]
    for number, term in enumerate(rules.terms or ()):
        alone = [NodeTerm(expressions=(e,)) for e in term.expressions] + [NodeTerm(fields=(f,)) for f in term.fields]
        parts += [(number, str(part), no_term & ~table.matching_term(part)) for part in alone or [term]]
    kinds = np.zeros(len(failing), np.intp)
    for _, _, unmet in parts:
        kinds = kinds * 2 + unmet[failing]
        kinds = (np.cumsum(np.bincount(kinds) > 0) - 1)[kinds]  # renumbered, so that they stay small
    examples = np.zeros(kinds.max() + 1, np.intp)
    examples[kinds] = failing

    def fault(row: int) -> Fault:
        texts = [
            [text for term, text, unmet in parts if term == n and unmet[row]] for n in range(-1, len(rules.terms or ()))
        ]
        return UnmetSelector(REASON, node_selector=texts[0], terms=texts[1:] if no_term[row] else [])

    codes = np.zeros(table.size, np.intp)
    codes[failing] = kinds + 1
    return coded(codes, [fault(row) for row in examples])
