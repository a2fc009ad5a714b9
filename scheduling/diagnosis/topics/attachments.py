"""Volumes that cannot be attached: a driver's limit, a disk in use, or a ReadWriteOncePod claim."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.eviction import can_move, evicting, eviction_cost
from scheduling.diagnosis.node_with_pods import HOLDERS_SHOWN, NodeWithPods, PodEntry
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.stages import Description, Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.node_volume_limits import TooManyVolumes
from scheduling.engine.plugins.volume_restrictions import (
    ClaimsInUse,
    ClaimUses,
    DiskHolders,
    DiskInUse,
    exclusive_disks,
)
from scheduling.engine.tally import Tally
from scheduling.engine.volumes.attachable import attachables
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text
from scheduling.text.words import counted, listing

AttachmentFault = TooManyVolumes | DiskInUse | ClaimsInUse


def _describe(failure: Failure[AttachmentFault], pod: Pod, node: NodeWithPods) -> Description:
    fault, operands = failure.fault, failure.operands
    if isinstance(fault, TooManyVolumes):
        holders = sorted((other for other in node.pods if other.shape.claims), key=lambda p: -len(p.shape.claims))
        attached = f"{fault.driver} has {operands['used']:,} of {counted(operands['limit'], 'volume')} attached"
        summary = Text(f"{attached}, and the pod needs {operands['new']} more")
        rest = Text("volumes are used by ", Text.listing(holders)) if holders else Text()
    else:
        holders = [other for other in node.pods if any(tally.amount(other.shape) for tally in _contested(fault, pod))]
        if isinstance(fault, DiskInUse):
            use = f"{fault.source} disk {fault.disk} is in use here"
        else:
            use = f"claim {listing(fault.claims)} is ReadWriteOncePod and in use"
        summary, rest = Text.join(" by ", (use, Text.listing(holders))), Text()
    return Description(summary, rest, {"holders": [PodEntry(other.key) for other in holders[:HOLDERS_SHOWN]]})


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    failure = context.failures(row, ATTACHMENT)[0]
    if isinstance(fault := failure.fault, ClaimsInUse):
        users = (pod for tally in _contested(fault, context.pod) for pod in islice(context.counted_by(tally), 2))
        holders = [Text(pod, f" on {pod.node_name}") for pod in users]
        having = Text(Text.listing(holders) or "another pod", " have it" if len(holders) > 1 else " has it")
        text = Text(f"Claim {listing(fault.claims)} is ReadWriteOncePod, and ", having)
        return Cause.of(("volume", "in-use"), "A ReadWriteOncePod claim is in use", text)
    others = int(np.count_nonzero(among)) - 1
    described = context.describe(failure, row)
    text, others_there = Text("On ", context.node(row), ", ", described.summary), Text(described.rest).capitalised()
    rest = f"It cannot attach to {counted(others, 'other node')} with room either" if others else ""
    if isinstance(fault, TooManyVolumes):
        return Cause.of(("volume", "limit"), "Nodes are at their volume limit", text, others_there, rest)
    return Cause.of(("volume", "disk"), "A disk is in use on the node", text, rest)


def _remedies(context: DiagnosisContext, row: int, failure: Failure[AttachmentFault]) -> Iterator[Remedy]:
    fault, name = failure.fault, context.node(row).name
    if not isinstance(fault, TooManyVolumes):
        nodes = context.table.named([name]) if isinstance(fault, DiskInUse) else None
        holders = [pod for tally in _contested(fault, context.pod) for pod in context.counted_by(tally, nodes)]
        what = "the disk" if isinstance(fault, DiskInUse) else f"claim {fault.claims[0]}"
        return evicting(context, holders, f"to free {what}")
    excess, victims = failure.operands["used"] + failure.operands["new"] - failure.operands["limit"], []
    movable = (pod for pod in context.with_pods(row).pods if pod.shape.claims and can_move(context, pod))
    for pod in sorted(movable, key=partial(eviction_cost, context)):
        volumes = sum(found.driver == fault.driver for found in attachables(pod.shape, context.snapshot))
        if volumes and excess > 0:
            victims.append(pod)
            excess -= volumes
    return evicting(context, victims if excess <= 0 else (), f"to free a volume slot on {name}")


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    fault = context.failures(context.analysis.closest(1, among)[0], ATTACHMENT)[0].fault
    if isinstance(fault, ClaimsInUse):
        yield f"Only one pod can use claim {listing(fault.claims)}. Stop the other, or give each a claim of its own."


def _contested(fault: DiskInUse | ClaimsInUse, pod: Pod) -> list[Tally]:
    """Returns tallies of the pods that hold the disk or the claims."""
    if isinstance(fault, ClaimsInUse):
        return [ClaimUses(frozenset(fault.claims), pod.namespace)]
    return [DiskHolders(disk) for disk in exclusive_disks(pod.shape) if disk.name == fault.disk]


ATTACHMENT = Stage[AttachmentFault](
    "attachment",
    110,
    (TooManyVolumes, DiskInUse, ClaimsInUse),
    _describe,
    category=("volume", "Volumes"),
    passing_nodes="can attach its volumes",
    obstacle="volume attachments",
    distance=3,
    reads_every_pod=lambda fault: True,
)
TOPICS = (
    Topic(
        ATTACHMENT, _cause, _remedies, lambda context, row, fault, labels: isinstance(fault, ClaimsInUse), _next_steps
    ),
)
