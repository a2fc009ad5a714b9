"""Pod affinity and anti-affinity: which pods a rule matched, and how to get past it."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import islice

import numpy as np
from msgspec import Struct

from scheduling.controllers.node_cloning import is_own_domain
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.eviction import MOST_EVICTED, evicting
from scheduling.diagnosis.near_misses import near_miss_of_pods
from scheduling.diagnosis.node_with_pods import HOLDERS_SHOWN, NodeWithPods, PodEntry
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.diagnosis.replicas import is_older_replica, is_replica
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.selectors import requirement_manifest
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.affinity_tallies import matched_by
from scheduling.engine.plugins.inter_pod_affinity import (
    AFFINITY_REASON,
    ANTI_AFFINITY_REASON,
    EXISTING_REASON,
    AffinityCheck,
    AffinityRule,
    InterPodAffinity,
    UnmetTerm,
)
from scheduling.engine.tally import MatchingPods, Tally
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.placement import PREFERRED, REQUIRED, AffinityTerm, affinity_terms
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text
from scheduling.text.words import agreeing, counted, domain_noun

_PODS_SHOWN, _RULES_SHOWN = 5, 4
_THEIRS = "their-anti-affinity"


class AffinityFact(Struct, rename="camel"):
    """The pods that one required term matches."""

    rule: str
    topology_key: str
    count: int
    pods: list[PodEntry]
    text: Text


def _describe(failure: Failure[UnmetTerm], pod: Pod, node: NodeWithPods) -> Description:
    fault, key = failure.fault, failure.fault.topology_key
    domain = node.label(key)
    place = f"in {key}={domain}" if domain is not None else f"in its {key}"
    if fault.reason == AFFINITY_REASON:
        if node.node and domain is None:
            return Description(f"has no {key} label, which the pod's affinity needs", data={"domain": None})
        near = [term for term in pod.shape.affinity_terms if term.weight is None and not term.anti]
        return Description(f"no pod matching {_wanted(*near)} runs {place}", data={"domain": domain})
    data: dict[str, object] = {"topologyKey": key, "domain": domain}
    if fault.reason == ANTI_AFFINITY_REASON:
        terms = [term for term in pod.shape.affinity_terms if term.anti and fault.is_about(term)]
        found = [other for other in node.pods if any(_surely_matches(term, other) for term in terms)]
        data["pods"] = [PodEntry(other.key) for other in found[:HOLDERS_SHOWN]]
        where = Text("here: ", Text.listing(found)) if found else place
        return Description(Text(f"the pod avoids {fault.selector}, which runs ", where), data=data)
    found = [other for other in node.pods if any(t.anti and fault.is_about(t) for t in other.shape.affinity_terms)]
    data["pods"] = [PodEntry(other.key, selector=fault.selector) for other in found[:HOLDERS_SHOWN]]
    text = Text("the anti-affinity of ", Text.listing(found) or f"a pod {place}", " keeps this pod away")
    return Description(text, data=data, shows_fault=False)


def _surely_matches(term: AffinityTerm, other: Pod) -> bool:
    """Returns whether the term matches the pod, going by its namespace's name alone and not by its labels."""
    selector, name_label = term.namespace_selector, "kubernetes.io/metadata.name"
    by_name = selector is not None and all(requirement.key == name_label for requirement in selector.requirements)
    covered = term.covers(other.namespace, {name_label: other.namespace}) if by_name else False
    return (covered or other.namespace in term.namespaces) and bool(
        term.selector and term.selector.matches(other.labels)
    )


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    fault, find = context.failures(row, AFFINITY)[0].fault, context.snapshot.get
    rule, key = _rule_behind(context, fault), fault.topology_key
    if fault.reason == AFFINITY_REASON:
        return _nobody_near(context, rule)
    blocked = among & (rule.in_domain > 0)
    domains = np.zeros(len(rule.topology.values), np.bool_)
    domains[rule.topology.codes[blocked]] = True
    nearby = domains.take(rule.topology.codes)
    pods = list(islice(context.counted_by(rule.pods, nearby), 3))
    named = _placed(pods, int(context.snapshot.tally(rule.pods)[nearby].sum())) or "a pod that is nominated there"
    whose, noun = "", domain_noun(key)
    if pods and all(is_replica(other, context.pod, find) for other in pods):
        whose = f"its own {'old ' if all(is_older_replica(p, context.pod, find) for p in pods) else ''}replicas"
    if fault.reason == EXISTING_REASON:
        headline = f"The anti-affinity of {whose or 'other pods'} keeps it out of every {noun} that it could use"
        return Cause.of(
            ("affinity", "theirs"), "Kept away by other pods' anti-affinity", headline, Text("In the way: ", named)
        )
    is_mutual = any((other.in_domain[blocked] > 0).all() for other in _check(context).repelled)
    return Cause.of(
        ("affinity", "replicas" if whose else "anti"),
        f"Anti-affinity with {'its own replicas' if whose else 'other pods'}",
        f"Its anti-affinity keeps it apart from {whose or 'other pods'}, and every {noun} that it could use has one",
        f"It allows no pod matching {rule.term.selector} in the same {key}",
        Text("In the way: ", named),
        "Their own anti-affinity excludes it too, so changing only this pod will not help" if is_mutual else "",
    )


def _nobody_near(context: DiagnosisContext, rule: AffinityRule) -> Cause:
    terms, count = [other.term for other in _check(context).near], int(context.snapshot.tally(rule.pods).sum())
    wanted = f"It must be in the same {rule.term.topology_key} as a pod matching {_wanted(*terms)}"
    if not rule.topology.present.any():
        title = "Pod affinity by an unknown label"
        return Cause.of(("affinity", "unlabelled"), title, f"{wanted}, and no node has that label")
    if not count:
        title, hint = "Pod affinity matches no running pod", Text(_look_alike(context, terms)).capitalised()
        return Cause.of(("affinity", "no-match"), title, f"{wanted}, and none is running", hint)
    matching = Text("It matches ", _placed(list(islice(context.counted_by(rule.pods), 2)), count))
    if (beside := rule.in_domain > 0).any():
        row = context.analysis.closest(1, beside)[0]
        why = Text("The closest node beside one, ", context.node(row), ", rejects it: ", context.objections(row))
    else:
        why = Text(f"{agreeing(count, 'That node lacks', 'Those nodes lack')} the label")
    headline = f"{wanted}, and no such node can take it"
    return Cause.of(("affinity", "no-room"), "Cannot run beside the pods that it needs", headline, matching, why)


def _look_alike(context: DiagnosisContext, terms: list[AffinityTerm]) -> Piece:
    """Returns a clause on the pod that was probably meant, if any."""
    snapshot = context.snapshot
    for term in terms:
        tally = matched_by(term, snapshot, context.scheduler.release)
        if term.selector is None or snapshot.tally(tally).any():
            continue
        if elsewhere := next(context.counted_by(MatchingPods(term.selector, None)), None):
            return Text(elsewhere, " matches, but the term does not cover its namespace")
        waiting = (pod for pod in snapshot.pending.values() if pod.key != context.pod.key and tally.amount(pod.shape))
        if pending := next(waiting, None):
            return Text(pending, " matches, but is pending too")
        meant = near_miss_of_pods(term.selector, context.pod.namespace, snapshot)
        return f"pods in its namespace have {meant[1]}" if meant else ""
    return "each term matches some pod, but one pod must match them all" if len(terms) > 1 else ""


def affinity_facts(context: DiagnosisContext) -> Iterator[AffinityFact]:
    check, release = _check(context), context.scheduler.release
    for kind, rules in (("affinity", check.near), ("anti-affinity", check.apart), (_THEIRS, check.repelled)):
        for rule in rules[:_RULES_SHOWN]:
            tally = matched_by(rule.term, context.snapshot, release) if kind == "affinity" else rule.pods
            fact = context.known.get((kind, rule.term, tally), partial(_fact, context, kind, rule.term, tally))
            if fact.count or kind != _THEIRS:
                yield fact


def _fact(context: DiagnosisContext, kind: str, term: AffinityTerm, tally: Tally) -> AffinityFact:
    count, pods = int(context.snapshot.tally(tally).sum()), list(islice(context.counted_by(tally), _PODS_SHOWN))
    key, selector = term.topology_key, str(term.selector) if kind == _THEIRS else None
    if kind == _THEIRS:
        rule = f"It is matched by the anti-affinity by {key} of {counted(count, 'pod')}"
    else:
        rule = f"Its {kind} for {_wanted(term)} by {key} matches {counted(count, 'pod')}"
    entries = [PodEntry(pod.key, node=pod.node_name, selector=selector) for pod in pods]
    return AffinityFact(kind, key, count, entries, Text.join(": ", (rule, _placed(pods, count))) + ".")


def _remedies(context: DiagnosisContext, row: int, failure: Failure[UnmetTerm]) -> Iterator[Remedy]:
    rule, reason = _rule_behind(context, failure.fault), failure.fault.reason
    if reason != AFFINITY_REASON:
        domain = rule.topology.codes == rule.topology.codes[row]
        pods = islice(context.counted_by(rule.pods, domain), MOST_EVICTED + 1)
        yield from evicting(context, pods, f"to clear {rule.topology.values[rule.topology.codes[row]]}")
    else:
        yield from _correcting(context, rule.term)
    if reason != EXISTING_REASON:
        term = rule.term
        kind = "anti-affinity" if term.anti else "affinity"
        text = f"make its {kind} for {term.selector} by {term.topology_key} preferred, not required"
        risk = f"It may then run {'beside' if term.anti else 'away from'} those pods."
        yield Remedy("prefer", 4.5 if term.anti else 5, text, [_preferring(context, term)], disruption=risk)


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    """Old replicas that have no controller are not replaced by any rollout."""
    pods = context.with_pods(context.analysis.closest(1, among)[0]).pods if context.pod.shape.owner is None else ()
    if old := [pod for pod in pods if is_older_replica(pod, context.pod, context.snapshot.get)]:
        yield Text("If it is meant to replace ", Text.listing(old), ", delete that old replica. No controller will.")


def _correcting(context: DiagnosisContext, term: AffinityTerm) -> Iterator[Remedy]:
    """Corrects an affinity term that matches no pod, though it nearly does."""
    snapshot, selector = context.snapshot, term.selector
    if selector is None or snapshot.tally(matched_by(term, snapshot, context.scheduler.release)).any():
        return
    if snapshot.tally(MatchingPods(selector, None)).any():
        text = f"let its affinity for {selector} look in every namespace (namespaceSelector: {{}})"
        yield Remedy("rematch", 2, text, [_editing(context, term, lambda _, entry: entry | {"namespaceSelector": {}})])
    elif meant := near_miss_of_pods(selector, context.pod.namespace, snapshot):
        wrong, right = meant
        kept = (right if requirement == wrong else requirement for requirement in selector.requirements)
        corrected = {"labelSelector": {"matchExpressions": [requirement_manifest(found) for found in kept]}}
        text = f"make its affinity match {right} instead of {wrong}"
        yield Remedy("rematch", 1.5, text, [_editing(context, term, lambda _, entry: entry | corrected)])


def _preferring(context: DiagnosisContext, term: AffinityTerm) -> Edit:
    def move(rules: Manifest, entry: Manifest) -> None:
        rules.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": entry})

    return _editing(context, term, move)


def _editing(
    context: DiagnosisContext, term: AffinityTerm, replace: Callable[[Manifest, Manifest], Manifest | None]
) -> Edit:
    """Builds an edit of one term. `replace` gets the pod's rules and the term, and returns what stays required."""
    side = "podAntiAffinity" if term.anti else "podAffinity"

    def apply(pod: Manifest) -> None:
        rules = section(pod, "spec", "affinity", side)
        for entry in rules.pop(REQUIRED, ()):
            is_it = next(affinity_terms({side: {REQUIRED: [entry]}}, context.pod.namespace)) == term
            if kept := replace(rules, entry) if is_it else entry:
                rules.setdefault(REQUIRED, []).append(kept)

    return Edit(context.pod, apply)


def _stays_on_a_copy(context: DiagnosisContext, row: int, fault: UnmetTerm, labels: Collection[str]) -> bool:
    is_cleared = is_own_domain(fault.topology_key, context.node(row)) and fault.reason != AFFINITY_REASON
    return fault.topology_key not in labels and not is_cleared


def _check(context: DiagnosisContext) -> AffinityCheck:
    check = context.check_of(InterPodAffinity.name)
    return check if isinstance(check, AffinityCheck) else AffinityCheck((), (), (), False)


def _rule_behind(context: DiagnosisContext, fault: UnmetTerm) -> AffinityRule:
    check = _check(context)
    rules = {AFFINITY_REASON: check.near, ANTI_AFFINITY_REASON: check.apart, EXISTING_REASON: check.repelled}
    return next(rule for rule in rules[fault.reason] if fault.is_about(rule.term))


def _wanted(*terms: AffinityTerm) -> str:
    return " and ".join(dict.fromkeys(str(term.selector or "a null selector") for term in terms))


def _placed(pods: list[Pod], total: int) -> Text:
    named = [Text(pod, f" on {pod.node_name}") for pod in pods]
    return Text.listing(named, len(pods), max(total, len(pods))) if pods else Text()


AFFINITY = Stage(
    "affinity",
    140,
    (UnmetTerm,),
    _describe,
    category=("affinity", "Pod affinity"),
    passing_nodes="meet the pod affinity rules",
    obstacle="pod affinity",
    distance=3,
    reads_every_pod=lambda fault: fault.reason != AFFINITY_REASON,
)
TOPICS = (Topic(AFFINITY, _cause, _remedies, _stays_on_a_copy, _next_steps),)
