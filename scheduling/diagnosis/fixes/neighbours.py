"""Remedies for clashes with other pods: host ports, disks, volume limits and pod affinity."""

from collections.abc import Callable, Iterator
from itertools import islice

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.affinity import rule_behind
from scheduling.diagnosis.claim_details import contested
from scheduling.diagnosis.fixes.eviction import MOST_EVICTED, evicting, eviction_cost
from scheduling.diagnosis.fixes.remedy import Edit, Remedy
from scheduling.diagnosis.fixes.selectors import requirement_manifest
from scheduling.diagnosis.near_misses import near_miss_of_pods
from scheduling.diagnosis.slips import containers_of
from scheduling.diagnosis.workloads import can_evict
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.affinity_tallies import matched_by
from scheduling.engine.plugins.inter_pod_affinity import AFFINITY_REASON, EXISTING_REASON
from scheduling.engine.plugins.node_ports import PortHolders
from scheduling.engine.tally import Matching
from scheduling.engine.volumes.attachable import attachables
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.placement import PREFERRED, REQUIRED, AffinityTerm, affinity_terms
from scheduling.kube.shape import HostPort


def port_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    port = HostPort(**failure.fault.data)
    holding = PortHolders(port, case.scheduler.release.accounting)
    holders = [pod for pod in case.host(row).pods if holding.amount(pod.shape)]
    yield from evicting(case, holders, f"to free host port {port.port} on {case.matrix.names[row]}")

    def unpublish(pod: Manifest) -> None:
        for entry in (entry for container in containers_of(pod["spec"]) for entry in container.get("ports", ())):
            if entry.get("hostPort") == port.port:
                del entry["hostPort"]
                entry.pop("hostIP", None)

    if not case.pod.shape.spec.get("hostNetwork"):  # there, every container port is a host port
        risk = "It can no longer be reached at the node's address; use a Service."
        yield Remedy("unpublish", 5, f"remove hostPort {port.port}", [Edit(case.pod, unpublish)], disruption=risk)


def disk_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    data = failure.fault.data
    nodes = None if "claims" in data else case.table.named([case.matrix.names[row]])
    holders = [pod for tally in contested(failure, case.pod) for pod in case.counted_by(tally, nodes)]
    yield from evicting(case, holders, f"to free {'claim ' + data['claims'][0] if 'claims' in data else 'the disk'}")


def attachment_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    if "driver" not in failure.fault.data:
        return
    excess, victims = failure.operands["used"] + failure.operands["new"] - failure.operands["limit"], []
    for pod in sorted(filter(can_evict, case.host(row).pods), key=lambda pod: eviction_cost(case, pod)):
        volumes = sum(found.driver == failure.fault.data["driver"] for found in attachables(pod.shape, case.snapshot))
        if volumes and excess > 0:
            victims.append(pod)
            excess -= volumes
    yield from evicting(case, victims if excess <= 0 else (), f"to free a volume slot on {case.matrix.names[row]}")


def affinity_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    rule, reason = rule_behind(case, failure), failure.fault.reason
    if reason != AFFINITY_REASON:
        domain = rule.topology.codes == rule.topology.codes[row]
        pods = islice(case.counted_by(rule.pods, domain), MOST_EVICTED + 1)
        yield from evicting(case, pods, f"to clear {rule.topology.values[rule.topology.codes[row]]}")
    else:
        yield from _correcting(case, rule.term)
    if reason != EXISTING_REASON:
        term = rule.term
        kind = "anti-affinity" if term.anti else "affinity"
        text = f"make its {kind} for {term.selector} by {term.topology_key} preferred, not required"
        risk = f"It may then run {'beside' if term.anti else 'away from'} those pods."
        yield Remedy("prefer", 4.5 if term.anti else 5, text, [_preferring(case, term)], disruption=risk)


def _correcting(case: Case, term: AffinityTerm) -> Iterator[Remedy]:
    """For an affinity term that matches no pod, though it nearly does."""
    snapshot, selector = case.snapshot, term.selector
    if selector is None or snapshot.tally(matched_by(term, snapshot, case.scheduler.release)).any():
        return
    if snapshot.tally(Matching(selector, None)).any():
        text = f"let its affinity for {selector} look in every namespace (namespaceSelector: {{}})"
        yield Remedy("rematch", 2, text, [_editing(case, term, lambda _, entry: entry | {"namespaceSelector": {}})])
    elif meant := near_miss_of_pods(selector, case.pod.namespace, snapshot):
        wrong, right = meant
        kept = (right if requirement == wrong else requirement for requirement in selector.requirements)
        corrected = {"labelSelector": {"matchExpressions": [requirement_manifest(found) for found in kept]}}
        text = f"make its affinity match {right} instead of {wrong}"
        yield Remedy("rematch", 1.5, text, [_editing(case, term, lambda _, entry: entry | corrected)])


def _preferring(case: Case, term: AffinityTerm) -> Edit:
    def move(rules: Manifest, entry: Manifest) -> None:
        rules.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": entry})

    return _editing(case, term, move)


def _editing(case: Case, term: AffinityTerm, replace: Callable[[Manifest, Manifest], Manifest | None]) -> Edit:
    """`replace` is given the pod's rules and the term's manifest, and returns what stays required."""
    side = "podAntiAffinity" if term.anti else "podAffinity"

    def apply(pod: Manifest) -> None:
        rules = section(pod, "spec", "affinity", side)
        for entry in rules.pop(REQUIRED, ()):
            is_it = next(affinity_terms({side: {REQUIRED: [entry]}}, case.pod.namespace)) == term
            if kept := replace(rules, entry) if is_it else entry:
                rules.setdefault(REQUIRED, []).append(kept)

    return Edit(case.pod, apply)
