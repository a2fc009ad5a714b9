"""Pod affinity and anti-affinity: which pods a rule matched."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.details import is_term_of
from scheduling.diagnosis.near_misses import near_miss_of_pods
from scheduling.diagnosis.stages import Stage
from scheduling.diagnosis.workloads import is_older_replica, is_replica
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.affinity_tallies import matched_by
from scheduling.engine.plugins.inter_pod_affinity import AFFINITY_REASON, ANTI_AFFINITY_REASON, Rule
from scheduling.engine.tally import Matching, Tally
from scheduling.kube.manifest import Manifest
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.pod import Pod
from scheduling.text.words import agreeing, counted, listing, sentences

_PODS_SHOWN, _RULES_SHOWN = 5, 4
_THEIRS = "their-anti-affinity"


def rule_behind(case: Case, failure: Failure) -> Rule:
    check, reason = case.affinity, failure.fault.reason
    assert check is not None
    rules = (
        check.near if reason == AFFINITY_REASON else check.apart if reason == ANTI_AFFINITY_REASON else check.repelled
    )
    return next(rule for rule in rules if is_term_of(rule.term, failure.fault.data))


def affinity_cause(case: Case, among: Mask, row: int) -> Cause:
    failure = case.failures(row, Stage.AFFINITY)[0]
    rule, key = rule_behind(case, failure), failure.fault.data["topologyKey"]
    if failure.fault.reason == AFFINITY_REASON:
        return _nobody_near(case, rule)
    blocked = among & (rule.in_domain > 0)
    domains = np.zeros(len(rule.topology.values), np.bool_)
    domains[rule.topology.codes[blocked]] = True
    nearby = domains.take(rule.topology.codes)
    pods = list(islice(case.counted_by(rule.pods, nearby), 3))
    named = _placed(pods, int(case.snapshot.tally(rule.pods)[nearby].sum())) or "a pod that is nominated there"
    whose = ""
    if pods and all(is_replica(other, case.pod, case.snapshot.get) for other in pods):
        whose = (
            "its own old replicas"
            if all(is_older_replica(p, case.pod, case.snapshot.get) for p in pods)
            else "its own replicas"
        )
    if failure.fault.reason != ANTI_AFFINITY_REASON:
        text = f"The anti-affinity of {whose or 'other pods'} keeps it out of their {key}: {named}."
        return Cause.of(text, "affinity", "theirs", title="Kept away by other pods' anti-affinity")
    rule_text = f"its anti-affinity allows no pod matching {rule.term.selector} in the same {key}"
    text = f"Blocked by {whose or 'other pods'}, since {rule_text}: {named}."
    if case.affinity and any((other.in_domain[blocked] > 0).all() for other in case.affinity.repelled):
        text += " Their own anti-affinity excludes it too, so changing only this pod will not help."
    title = f"Anti-affinity with {'its own replicas' if whose else 'other pods'}"
    return Cause.of(text, "affinity", "replicas" if whose else "anti", title=title)


def affinity_facts(case: Case) -> Iterator[Manifest]:
    if (check := case.affinity) is None:
        return
    for kind, rules in (("affinity", check.near), ("anti-affinity", check.apart), (_THEIRS, check.repelled)):
        for rule in rules[:_RULES_SHOWN]:
            tally = matched_by(rule.term, case.snapshot, case.scheduler.release) if kind == "affinity" else rule.pods
            fact = case.known.get((kind, rule.term, tally), partial(_rule_fact, case, kind, rule.term, tally))
            if fact["count"] or kind != _THEIRS:
                yield fact


def _rule_fact(case: Case, kind: str, term: AffinityTerm, tally: Tally) -> Manifest:
    count, pods = int(case.snapshot.tally(tally).sum()), list(islice(case.counted_by(tally), _PODS_SHOWN))
    key, entries = term.topology_key, [{"pod": pod.key, "node": pod.node_name} for pod in pods]
    if kind == _THEIRS:
        text = f"It is matched by the anti-affinity by {key} of {counted(count, 'pod')}"
        entries = [entry | {"selector": str(term.selector)} for entry in entries]
    else:
        text = f"Its {kind} for {_wanted(term)} by {key} matches {counted(count, 'pod')}"
    text += f": {_placed(pods, count)}." if pods else "."
    return {"rule": kind, "topologyKey": key, "count": count, "pods": entries, "text": text}


def _nobody_near(case: Case, rule: Rule) -> Cause:
    assert case.affinity is not None
    key, terms = rule.term.topology_key, [other.term for other in case.affinity.near]
    wanted = f"It must be in the same {key} as a pod matching {' and '.join(dict.fromkeys(map(_wanted, terms)))}"
    count = int(case.snapshot.tally(rule.pods).sum())
    if not rule.topology.present.any():
        return Cause.of(
            f"{wanted}, and no node has that label.", "affinity", "unlabelled", title="Pod affinity by an unknown label"
        )
    if not count:
        text = sentences("; ".join(filter(None, (f"{wanted}, and none is running", _look_alike(case, terms)))))
        return Cause.of(text, "affinity", "no-match", title="Pod affinity matches no running pod")
    text = f"{wanted} ({_placed(list(islice(case.counted_by(rule.pods), 2)), count)})"
    if (beside := rule.in_domain > 0).any():
        row = case.survey.closest(1, beside)[0]
        text += f", and the closest node beside one, {case.matrix.names[row]}, rejects it: {objections(case, row)}."
    else:
        text += f", but {agreeing(count, 'that node lacks', 'those nodes lack')} the label."
    return Cause.of(text, "affinity", "no-room", title="Cannot run beside the pods that it needs")


def _look_alike(case: Case, terms: list[AffinityTerm]) -> str:
    """The pod that was probably meant."""
    snapshot = case.snapshot
    for term in terms:
        tally = matched_by(term, snapshot, case.scheduler.release)
        if term.selector is None or snapshot.tally(tally).any():
            continue
        if elsewhere := next(case.counted_by(Matching(term.selector, None)), None):
            return f"{elsewhere.key} matches, but the term does not cover its namespace"
        waiting = (pod for pod in snapshot.pending.values() if pod.key != case.pod.key and tally.amount(pod.shape))
        if pending := next(waiting, None):
            return f"{pending.key} matches, but is pending too"
        meant = near_miss_of_pods(term.selector, case.pod.namespace, snapshot)
        return f"pods in its namespace have {meant[1]}" if meant else ""
    return "each term matches some pod, but one pod must match them all" if len(terms) > 1 else ""


def _wanted(term: AffinityTerm) -> str:
    return str(term.selector) if term.selector else "a null selector"


def _placed(pods: list[Pod], total: int) -> str:
    return listing([f"{pod.key} on {pod.node_name}" for pod in pods], len(pods), max(total, len(pods))) if pods else ""
