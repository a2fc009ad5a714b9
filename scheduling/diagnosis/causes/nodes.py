"""What is plain from a node itself: taints, cordons, host ports, and the filters that bring their own words."""

from collections import Counter
from types import MappingProxyType

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.details import describe, port_text
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.kube.shape import HostPort
from scheduling.kube.taints import CORDON, Taint
from scheduling.text.words import agreeing, counted, listing, sentences

_STATES = MappingProxyType(
    {
        CORDON.key: "cordoned",
        "node.kubernetes.io/not-ready": "not ready",
        "node.kubernetes.io/unreachable": "unreachable",
        "node.kubernetes.io/memory-pressure": "under memory pressure",
        "node.kubernetes.io/disk-pressure": "under disk pressure",
        "node.kubernetes.io/pid-pressure": "under PID pressure",
        "node.kubernetes.io/network-unavailable": "without a network",
        "node.cloudprovider.kubernetes.io/uninitialized": "not yet initialised",
        "ToBeDeletedByClusterAutoscaler": "being scaled down",
    }
)


def taint_cause(case: Case, among: Mask, row: int) -> Cause:
    failure, count = case.failures(row, Stage.TAINT)[0], int(np.count_nonzero(among))
    taints = [Taint.parse(taint) for taint in failure.fault.data["taints"]]
    nodes_with: Counter[Taint] = Counter()
    for finding in case.findings("TaintToleration"):
        counts = np.bincount(finding.codes[among], minlength=len(finding.faults) + 1)[1:].tolist()
        for fault, nodes in zip(finding.faults, counts, strict=True):
            nodes_with.update(dict.fromkeys(map(Taint.parse, fault.data["taints"] if nodes else ()), nodes))
    sharing = min(nodes_with[taint] for taint in taints)
    where = case.matrix.names[row] + (
        f" and {counted(sharing - 1, 'more node')}" if sharing > 1 and len(taints) == 1 else ""
    )
    first, _, hint = case.detail(failure, row).partition("; ")
    rest = [f"{taint} on {nodes:,}" for taint, nodes in nodes_with.most_common(4) if taint not in taints]
    text = sentences(
        f"It {first} on {where}" + (f"; {hint}" if hint else ""),
        f"Other taints stop it too: {listing(rest)}" if rest and sharing < count else "",
    )
    return Cause.of(text, "taint", taints[0].key, title=f"Does not tolerate {taints[0].key}")


def cordon_cause(case: Case, among: Mask, row: int) -> Cause:
    state = node_state(case, row)
    text = f"Every node that it could use is out of service: {out_of_service(case, among)}"
    return Cause.of(sentences(text), "cordon", state.replace(" ", "-"), title=f"Its nodes are {state}")


def node_state(case: Case, row: int) -> str:
    failure = case.failures(row, Stage.CORDON)[0]
    key = failure.fault.data["taints"][0]["key"] if failure.fault.data else CORDON.key
    return _STATES.get(key, f"tainted {key}")


def out_of_service(case: Case, nodes: Mask, joint: str = "") -> str:
    rows = np.flatnonzero(nodes)
    states = dict.fromkeys(node_state(case, row) for row in rows[:: len(rows) // 20 + 1].tolist())
    return f"{case.named(nodes)}{joint} {agreeing(len(rows), 'is', 'are')} {listing(list(states), joint='or')}"


def ports_cause(case: Case, among: Mask, row: int) -> Cause:
    port, rows = HostPort(**case.failures(row, Stage.PORTS)[0].fault.data), case.survey.closest(3, among)
    held = []
    for other in rows:
        data = describe(case.failures(other, Stage.PORTS)[0], case.pod, case.host(other))["data"]
        holder = data["holders"][0]["pod"] if data["holders"] else "another pod"
        held.append(
            f"{holder} holds {'it' if data['port'] == port.port else data['port']} on {case.matrix.names[other]}"
        )
    count = int(np.count_nonzero(among))
    everywhere = f", and all {count:,} nodes with room have a clash" if count > 1 else ""
    text = f"Needs host port {port_text(port)}{everywhere}: {listing(held, total=count)}."
    return Cause.of(text, "ports", str(port.port), title=f"Host port {port.port} is taken")


def plain_cause(case: Case, among: Mask, row: int) -> Cause:
    stage = case.survey.decisive or Stage.OTHER
    failure, count = case.failures(row, stage)[0], int(np.count_nonzero(among))
    last = f"the last {count:,} nodes. On {case.matrix.names[row]}" if count > 1 else case.matrix.names[row]
    text = sentences(f"{failure.plugin} rejects {last}: {case.detail(failure, row)}")
    return Cause.of(text, stage.category, failure.plugin, title=f"Rejected by {failure.plugin}")
