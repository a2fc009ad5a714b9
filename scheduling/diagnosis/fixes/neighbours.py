"""Remedies for clashes with other pods: host ports, disks, volume limits and pod affinity."""

from collections.abc import Iterator
from itertools import islice

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.causes.affinity import rule_behind
from scheduling.diagnosis.claim_details import contested
from scheduling.diagnosis.fixes.eviction import MOST_EVICTED, evicting, eviction_cost
from scheduling.diagnosis.fixes.remedy import Edit, Remedy
from scheduling.diagnosis.slips import containers_of
from scheduling.diagnosis.workloads import can_evict
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.inter_pod_affinity import AFFINITY_REASON, EXISTING_REASON
from scheduling.engine.plugins.node_ports import PortHolders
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
    if reason != EXISTING_REASON:
        term = rule.term
        text = (
            f"make its {'anti-' * term.anti}affinity for {term.selector} by {term.topology_key} preferred, not required"
        )
        risk = f"It may then run {'beside' if term.anti else 'away from'} those pods."
        yield Remedy("prefer", 4.5 if term.anti else 5, text, [_preferring(case, term)], disruption=risk)


def _preferring(case: Case, term: AffinityTerm) -> Edit:
    side = "podAntiAffinity" if term.anti else "podAffinity"

    def apply(pod: Manifest) -> None:
        rules = section(pod, "spec", "affinity", side)
        for entry in rules.pop(REQUIRED, ()):
            if next(affinity_terms({side: {REQUIRED: [entry]}}, case.pod.namespace)) == term:
                rules.setdefault(PREFERRED, []).append({"weight": 100, "podAffinityTerm": entry})
            else:
                rules.setdefault(REQUIRED, []).append(entry)

    return Edit(case.pod, apply)
