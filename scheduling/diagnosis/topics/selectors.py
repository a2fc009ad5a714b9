"""Node selectors and node affinity: which requirement fails, what was probably meant, and what to change."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
from msgspec import Struct, structs

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.near_misses import label_values, near_misses
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.remedy import Edit, Remedy, merging
from scheduling.diagnosis.stages import Description, Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.node_table import NodeTable
from scheduling.engine.plugins.node_affinity import ENFORCED_REASON, NotTheNamedNode, UnmetSelector, UnmetTerms
from scheduling.engine.plugins.node_name import OtherNodeName
from scheduling.engine.verdict import Fault
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.node import Node, is_set_by_provider
from scheduling.kube.placement import REQUIRED, NodeRules
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import NODE_NAME_FIELD, NodeTerm, Requirement
from scheduling.kube.workloads import is_tied_to_node
from scheduling.text.references import ObjectRef, Text
from scheduling.text.words import agreeing, counted, listing

_MOST_FACTS = 12
_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/arch")


class NearMissEntry(Struct):
    label: str
    nodes: int
    example: str


class SelectorFact(Struct):
    """How many nodes meet one requirement."""

    source: str
    requirement: str
    key: str
    matches: int
    near_misses: list[NearMissEntry]
    text: Text


def _describe_pin(failure: Failure[OtherNodeName | NotTheNamedNode], pod: Pod, node: NodeWithPods) -> Description:
    if isinstance(failure.fault, OtherNodeName):
        return Description(f"the pod names the node {failure.fault.node_name}")
    return Description(f"the pod is tied to {listing(failure.fault.only, joint='or')}")


def _describe(failure: Failure[UnmetSelector | UnmetTerms], pod: Pod, host: NodeWithPods) -> Description:
    fault = failure.fault
    if isinstance(fault, UnmetTerms):
        if fault.reason == ENFORCED_REASON:
            return Description(f"the scheduler's profile requires {listing(fault.terms, joint='or')}")
        return Description(f"no node can have two names: {listing(fault.terms)}")
    key_of = {str(requirement): requirement.key for _, requirement in _requirements(pod.shape.node_rules)}

    def unmet(requirement: str) -> str:
        if (key := key_of.get(requirement)) is None:
            return "an empty term, which matches no node"
        if host.node is None or key == NODE_NAME_FIELD:
            return requirement
        return f"{requirement} (has {key}={host.label(key)})" if key in host.node.labels else f"{requirement} (unset)"

    parts = [f"nodeSelector wants {listing(list(map(unmet, fault.node_selector)), 5)}"] if fault.node_selector else []
    if terms := [" and ".join(map(unmet, term)) for term in fault.terms]:
        parts.append(f"node affinity wants {', or '.join(terms[:3])}{', or more' if len(terms) > 3 else ''}")
    keys = (key_of[text] for text in chain(fault.node_selector, *fault.terms) if text in key_of)
    labels = {key: host.label(key) for key in keys if key != NODE_NAME_FIELD} if host.node else {}
    summary, *rest = parts or ["the pod's node affinity has no terms, so it matches no node"]
    return Description(summary, "".join(rest), {"labels": labels})


def _pin_cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    fault = context.failures(row, PIN)[0].fault
    names = [fault.node_name] if isinstance(fault, OtherNodeName) else fault.only
    text = f"It is tied to {listing(names, joint='or')}, which {agreeing(len(names), 'is', 'are')} not in the cluster"
    return Cause.of(("selector", "absent-node"), "Tied to a node that does not exist", text)


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    failure = context.failures(row, SELECTOR)[0]
    fault, described = failure.fault, context.describe(failure, row).text
    if isinstance(fault, UnmetTerms):
        text = Text("No node qualifies: ", described)
        if fault.reason == ENFORCED_REASON:
            return Cause.of(("selector", "profile"), "The profile's node affinity", text)
        return Cause.of(("selector", "conflict"), "Node affinity terms conflict", text)
    findings, unmet = _findings(context), set(chain(fault.node_selector, *fault.terms))
    hopeless = [fact for fact in findings if not fact.matches and fact.requirement in unmet]
    if not hopeless:
        counts = listing([f"{fact.requirement} matches {fact.matches:,}" for fact in findings], 4)
        key, title = ("selector", "combination"), "No node matches the whole node selector"
        closest = Text(context.node(row), ", ", described)
        if among.all() and findings:
            overall = "No node meets all of its node selector and affinity at once"
            return Cause.of(key, title, overall, f"Taken alone, {counts}", Text("On the closest, ", closest))
        return Cause.of(key, title, Text("On ", closest))
    worst = max(hopeless, key=lambda fact: bool(fact.near_misses))
    met = [fact.text for fact in findings if fact.matches and fact.source == worst.source]
    others = list(dict.fromkeys(fact.requirement for fact in hopeless if fact is not worst))
    return Cause.of(
        ("selector", worst.key),
        f"No node matches the selector on {worst.key}",
        Text(f"In its {worst.source}, ", worst.text),
        Text.listing(met, 2),
        f"No node matches {listing(others, joint='or')} either" if others else "",
    )


def selector_facts(context: DiagnosisContext) -> list[SelectorFact]:
    found = _findings(context) if SELECTOR in context.analysis.failed else []
    return [structs.replace(fact, text=Text.sentences(fact.text)) for fact in found]


def _findings(context: DiagnosisContext) -> list[SelectorFact]:
    """Returns a fact for each requirement, with a clause for its text."""
    rules, table = context.pod.shape.node_rules, context.table
    wanted = islice(_requirements(rules), _MOST_FACTS)
    return table.memo(("selector facts", rules), lambda: [_fact(*each, table) for each in wanted])


def _requirements(rules: NodeRules) -> Iterator[tuple[str, Requirement]]:
    yield from (("nodeSelector", requirement) for requirement in rules.selector.requirements)
    for number, term in enumerate(rules.terms or (), 1):
        source = f"node affinity term {number}" if len(rules.terms or ()) > 1 else "node affinity"
        yield from ((source, requirement) for requirement in term.expressions + term.fields)


def _fact(source: str, requirement: Requirement, table: NodeTable) -> SelectorFact:
    by_name = requirement.key == NODE_NAME_FIELD
    term = NodeTerm(fields=(requirement,)) if by_name else NodeTerm((requirement,))
    matches = int(np.count_nonzero(table.matching_term(term)))
    near = [] if by_name else near_misses(requirement, table)
    text = Text(f"{requirement} matches {counted(matches, 'node') if matches else 'no node'}")
    if near:
        has = "has" if near[0].nodes == 1 else f"and {near[0].nodes - 1:,} more have"
        text = Text(text, ", though ", ObjectRef("Node", "", near[0].example), f" {has} {near[0].meant}")
    elif not matches and not by_name:
        values = label_values(requirement.key, table)
        text += f": nodes have {listing(values, 4)}" if values else ": none has that label"
    misses = [NearMissEntry(str(miss.meant), miss.nodes, miss.example) for miss in near]
    return SelectorFact(source, str(requirement), requirement.key, matches, misses, text)


def _remedies(context: DiagnosisContext, row: int, failure: Failure[Fault]) -> Iterator[Remedy]:
    node, pod = context.node(row), context.pod
    if isinstance(failure.fault, OtherNodeName):
        return
    if failure.fault.reason == ENFORCED_REASON:
        arguments = context.scheduler.framework_for(pod).profile.args.get("NodeAffinity", {})
        yield from _labelling(node, unmet_by(NodeRules.parse({}, section(arguments, "addedAffinity")), node))
        return
    unmet = unmet_by(pod.shape.node_rules, node)
    if not isinstance(failure.fault, UnmetSelector) or not unmet:
        if not is_tied_to_node(pod) and (pod.extras or {}).get("pin") not in context.table.row_of:
            edit = merging(pod, {"spec": {"affinity": {"nodeAffinity": {REQUIRED: None}}}})
            yield Remedy("unselect", 12, "remove its required node affinity", [edit])
        return
    yield from _labelling(node, unmet)
    runtime = context.snapshot.get("RuntimeClass", pod.shape.spec.get("runtimeClassName", ""))
    imposed = section(runtime.manifest, "scheduling", "nodeSelector") if runtime else {}
    if any(requirement.key in imposed for requirement in unmet):
        return  # admission would put it back
    meant = {
        requirement: miss.meant
        for requirement in unmet
        for miss in near_misses(requirement, context.table)
        if miss.meant.accepts(node.labels.get(miss.meant.key))
    }
    if meant:
        text = listing([f"{right} instead of {wrong}" for wrong, right in meant.items()])
        yield Remedy("reselect", len(meant), f"select {text}", [_rewriting(context, meant)])
    if not is_tied_to_node(pod):
        cost = 3 + sum(11 if requirement.key in _PLATFORM else 3.5 for requirement in unmet)
        text = f"stop requiring {listing([str(requirement) for requirement in unmet], 5)}"
        risk = "It may land on nodes that it was meant to avoid."
        if any(requirement.key in _PLATFORM for requirement in unmet):
            risk = "Only do so if its images are built for those nodes too."
        yield Remedy("unselect", cost, text, [_rewriting(context, dict.fromkeys(unmet))], disruption=risk)


def labelling(node: Node, labels: Mapping[str, str], cost: float) -> Remedy:
    pairs = [f"{key}={value}" for key, value in labels.items()]
    overwrites = ["--overwrite"] if any(key in node.labels for key in labels) else []
    return Remedy(
        "label",
        cost + 4 * len(overwrites),
        f"label {node.name} with {listing(pairs, 5)}",
        [merging(node, {"metadata": {"labels": dict(labels)}})],
        commands=[kubectl("label", "node", node.name, *pairs, *overwrites)],
        disruption=f"Only do so if that is true of {node.name}: other pods go by the label too.",
        one_off=True,
    )


def requirement_manifest(requirement: Requirement) -> Manifest:
    values = {"values": list(requirement.values)} if requirement.values else {}
    return {"key": requirement.key, "operator": requirement.operator, **values}


def unmet_by(rules: NodeRules, node: Node) -> list[Requirement]:
    """Returns the requirements that a node fails, of the nodeSelector and of the term that comes closest."""

    def failing(requirements: Sequence[Requirement]) -> list[Requirement]:
        return [
            r for r in requirements if not r.accepts(node.name if r.key == NODE_NAME_FIELD else node.labels.get(r.key))
        ]

    terms = [failing(term.expressions + term.fields) for term in rules.terms or () if term.expressions or term.fields]
    return list(dict.fromkeys(failing(rules.selector.requirements) + min(terms, key=len, default=[])))


def _labelling(node: Node, unmet: Sequence[Requirement]) -> Iterator[Remedy]:
    """Offers to label the node, but not with what the kubelet or the cloud sets, since that states facts."""
    for requirement in unmet:
        is_fixed = is_set_by_provider(requirement.key) or requirement.key == NODE_NAME_FIELD
        if is_fixed or requirement.operator not in ("In", "Exists"):
            return
    if unmet:
        yield labelling(node, {r.key: r.values[0] if r.values else "" for r in unmet}, 4 + 2 * len(unmet))


def _rewriting(context: DiagnosisContext, replacements: Mapping[Requirement, Requirement | None]) -> Edit:
    def rewritten(entries: Sequence[Manifest]) -> list[Manifest]:
        results = [replacements.get(found, found) for found in map(Requirement.parse, entries)]
        return [requirement_manifest(requirement) for requirement in results if requirement]

    def apply(pod: Manifest) -> None:
        selector = section(pod, "spec", "nodeSelector")
        for key, value in list(selector.items()):
            if (old := Requirement(key, "In", (value,))) in replacements:
                del selector[key]
                if new := replacements[old]:
                    selector[new.key] = new.values[0]
        affinity = section(pod, "spec", "affinity", "nodeAffinity")
        for term in section(affinity, REQUIRED).get("nodeSelectorTerms", ()):
            had_any = any(term.values())
            for field in list(term):
                if kept := rewritten(term.pop(field)):
                    term[field] = kept
            if had_any and not term:  # an empty term would match no node, rather than all
                affinity.pop(REQUIRED, None)

    return Edit(context.pod, apply)


def _unmet_count(fault: Fault) -> int:
    return len(fault.node_selector) + min(map(len, fault.terms), default=0) if isinstance(fault, UnmetSelector) else 0


_CATEGORY = ("selector", "Node selector or affinity")
PIN = Stage[OtherNodeName | NotTheNamedNode](
    "pin",
    10,
    (OtherNodeName, NotTheNamedNode),
    _describe_pin,
    category=_CATEGORY,
    passing_nodes="are named by the pod",
    obstacle="the node that it names",
    distance=1000,
)
SELECTOR = Stage[UnmetSelector | UnmetTerms](
    "selector",
    20,
    (UnmetSelector, UnmetTerms),
    _describe,
    category=_CATEGORY,
    passing_nodes="match its node selector and affinity",
    obstacle="its node selector",
    distance=20,
    further=lambda fault: 5 * _unmet_count(fault),
)
TOPICS = (Topic(PIN, _pin_cause, _remedies), Topic(SELECTOR, _cause, _remedies, lambda *_: False))
