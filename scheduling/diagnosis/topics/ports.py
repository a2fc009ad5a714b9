"""Host ports that another pod holds."""

from collections.abc import Collection, Iterator

import numpy as np

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.eviction import evicting
from scheduling.diagnosis.likely_typos import containers_of
from scheduling.diagnosis.node_with_pods import HOLDERS_SHOWN, NodeWithPods, PodEntry
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.diagnosis.stages import Description, Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.node_ports import PortHolders, PortTaken
from scheduling.kube.manifest import Manifest
from scheduling.kube.pod import Pod
from scheduling.kube.shape import ANY_ADDRESS
from scheduling.kube.workloads import is_tied_to_node
from scheduling.text.references import Text


def _describe(failure: Failure[PortTaken], pod: Pod, node: NodeWithPods) -> Description:
    holders = _holders(failure.fault, node)
    taken = Text("is held by ", Text.listing(holders)) if holders else "is taken"
    entries = [PodEntry(holder.key) for holder in holders[:HOLDERS_SHOWN]]
    return Description(Text(f"host port {_spelt(failure.fault)} ", taken), data={"holders": entries})


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    wanted, held = context.failures(row, PORTS)[0].fault, []
    for other in context.analysis.closest(3, among):
        taken = context.failures(other, PORTS)[0].fault
        holder = next(iter(_holders(taken, context.with_pods(other))), "another pod")
        held.append(
            Text(holder, f" holds {'it' if taken.port == wanted.port else taken.port} on ", context.node(other))
        )
    count = int(np.count_nonzero(among))
    where = f"all {count:,} nodes" if count > 1 else "the only node"
    headline = f"Needs host port {_spelt(wanted)}, which is taken on {where} with room"
    return Cause.of(
        ("ports", str(wanted.port)), f"Host port {wanted.port} is taken", headline, Text.listing(held, total=count)
    )


def _remedies(context: DiagnosisContext, row: int, failure: Failure[PortTaken]) -> Iterator[Remedy]:
    port, holders = failure.fault.port, _holders(failure.fault, context.with_pods(row))
    yield from evicting(context, holders, f"to free host port {port} on {context.node(row).name}")

    def unpublish(pod: Manifest) -> None:
        for entry in (entry for container in containers_of(pod["spec"]) for entry in container.get("ports", ())):
            if entry.get("hostPort") == port:
                del entry["hostPort"]
                entry.pop("hostIP", None)

    if not context.pod.shape.spec.get("hostNetwork"):  # there, every container port is a host port
        risk = "It can no longer be reached at the node's address; use a Service."
        yield Remedy("unpublish", 5, f"remove hostPort {port}", [Edit(context.pod, unpublish)], disruption=risk)


def _stays_on_a_copy(context: DiagnosisContext, row: int, fault: PortTaken, labels: Collection[str]) -> bool:
    return any(map(is_tied_to_node, _holders(fault, context.with_pods(row))))


def _holders(fault: PortTaken, node: NodeWithPods) -> list[Pod]:
    holding = PortHolders(fault.host_port, node.release.accounting)
    return [pod for pod in node.pods if holding.amount(pod.shape)]


def _spelt(fault: PortTaken) -> str:
    return f"{'' if fault.address == ANY_ADDRESS else fault.address + ':'}{fault.port} ({fault.protocol})"


PORTS = Stage(
    "ports",
    100,
    (PortTaken,),
    _describe,
    category=("ports", "Host ports"),
    passing_nodes="have its host ports free",
    obstacle="host ports",
    distance=3,
    reads_every_pod=lambda fault: True,
)
TOPICS = (Topic(PORTS, _cause, _remedies, _stays_on_a_copy),)
