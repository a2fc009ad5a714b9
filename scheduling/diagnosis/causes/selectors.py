"""Node selectors and node affinity: which requirement fails, and what was probably meant."""

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.near_misses import label_values, near_misses
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugins.node_affinity import ENFORCED_REASON, REASON
from scheduling.kube.manifest import Manifest
from scheduling.kube.placement import NodeRules
from scheduling.kube.selectors import NODE_NAME_FIELD, NodeTerm, Requirement
from scheduling.text.words import agreeing, counted, first_sentence, listing, sentences

_MOST_FACTS = 12


def pin_cause(case: Case, among: Mask, row: int) -> Cause:
    data = case.failures(row, Stage.PIN)[0].fault.data
    names = data.get("only") or [data["nodeName"]]
    text = f"It is tied to {listing(names, joint='or')}, which {agreeing(len(names), 'is', 'are')} not in the cluster."
    return Cause.of(text, "selector", "absent-node", title="Tied to a node that does not exist")


def selector_cause(case: Case, among: Mask, row: int) -> Cause:
    failure, name = case.failures(row, Stage.SELECTOR)[0], case.matrix.names[row]
    if failure.fault.reason != REASON:
        kind = "profile" if failure.fault.reason == ENFORCED_REASON else "conflict"
        title = "The profile's node affinity" if kind == "profile" else "Node affinity terms conflict"
        text = f"No node qualifies: {case.detail(failure, row)}."
        return Cause.of(text, "selector", kind, title=title)
    facts = selector_facts(case)
    unmet = {*failure.fault.data["nodeSelector"], *(text for term in failure.fault.data["terms"] for text in term)}
    hopeless = [fact for fact in facts if not fact["matches"] and fact["requirement"] in unmet]
    if not hopeless:
        counts = listing([f"{fact['requirement']} matches {fact['matches']:,}" for fact in facts], 4)
        closest = f"{name}, {case.detail(failure, row)}."
        text = f"On {closest}"
        if among.all() and facts:
            text = f"No node meets all of its node selector and affinity, though {counts}. On the closest, {closest}"
        return Cause.of(text, "selector", "combination", title="No node matches the whole node selector")
    worst = max(hopeless, key=lambda fact: bool(fact["near_misses"]))
    met = [fact for fact in facts if fact["matches"] and fact["source"] == worst["source"]]
    text = f"In its {worst['source']}, {first_sentence(worst['text'])}"
    if met:
        text += "; " + listing([first_sentence(fact["text"]) for fact in met], 2)
    if others := [fact["requirement"] for fact in hopeless if fact is not worst]:
        text = sentences(text, f"No node matches {listing(list(dict.fromkeys(others)), joint='or')} either")
    title = f"No node matches the selector on {worst['key']}"
    return Cause.of(sentences(text), "selector", worst["key"], title=title)


def selector_facts(case: Case) -> list[Manifest]:
    if Stage.SELECTOR not in case.survey.failed:
        return []
    rules, table = case.pod.shape.node_rules, case.table
    return table.memo(("selector facts", rules), lambda: _facts(rules, table))


def _facts(rules: NodeRules, table: NodeTable) -> list[Manifest]:
    listed = [("nodeSelector", requirement) for requirement in rules.selector.requirements]
    for number, term in enumerate(rules.terms or (), 1):
        source = f"node affinity term {number}" if len(rules.terms or ()) > 1 else "node affinity"
        listed += [(source, requirement) for requirement in term.expressions + term.fields]
    return [{"source": source, **_fact(requirement, table)} for source, requirement in listed[:_MOST_FACTS]]


def _fact(requirement: Requirement, table: NodeTable) -> Manifest:
    by_name = requirement.key == NODE_NAME_FIELD
    term = NodeTerm(fields=(requirement,)) if by_name else NodeTerm((requirement,))
    matches = int(np.count_nonzero(table.matching_term(term)))
    near = [] if by_name else near_misses(requirement, table)
    text = f"{requirement} matches {counted(matches, 'node') if matches else 'no node'}"
    if near:
        has = near[0].example + (" has" if near[0].nodes == 1 else f" and {near[0].nodes - 1:,} more have")
        text += f", though {has} {near[0].meant}"
    elif not matches and not by_name:
        values = label_values(requirement.key, table)
        text += f": nodes have {listing(values, 4)}" if values else ": none has that label"
    misses = [{"label": str(miss.meant), "nodes": miss.nodes, "example": miss.example} for miss in near]
    fact = {"requirement": str(requirement), "key": requirement.key, "matches": matches, "near_misses": misses}
    return fact | {"text": sentences(text)}
