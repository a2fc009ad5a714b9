"""Room on nodes: a request that is too large for any, free only in pieces, really full, or not advertised."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import numpy as np
from msgspec import Struct

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.eviction import MOST_EVICTED, can_move, evicting, eviction_cost
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.node_with_pods import NodeWithPods, passing_state
from scheduling.diagnosis.peers import NO_PEER, advertising_peers, advice_on
from scheduling.diagnosis.remedy import Remedy
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.requests import request_remark, request_remedies
from scheduling.diagnosis.topics.resizes import deferred_resizes, holding_resize, resize_remedies, resize_text
from scheduling.engine.arrays import Array, Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.demand import is_scalar
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.engine.verdict import Finding
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text
from scheduling.text.words import agreeing, amount_of, capitalised, counted, listing, resource_name, show_amount

_SCRAPS = 0.05  # when less than this share is free, the nodes are full, however the scraps add up
_TITLES = MappingProxyType(
    {
        "too-large": "Requests more {} than any node has",
        "fragmented": "{} is free, but in pieces",
        "full": "Not enough {} left",
        "uneven": "No node has enough {} at once",
        "not-advertised": "Nodes do not advertise {}, though their peers do",
        "not-offered": "No suitable node has {}",
        "resize": "A deferred resize holds the {}",
    }
)
Shortage = Failure[Insufficient]


class ResourceFact(Struct):
    """What is free of one resource, on the nodes that the pod could use if they had room."""

    resource: str
    state: str
    requested: int
    free: int
    largest_free: int
    nodes: int
    text: Text


class Supply(NamedTuple):
    """One resource on some nodes."""

    resource: str
    requested: int
    nodes: int
    free: int
    largest_free: int
    allocatable: int
    largest: int

    @classmethod
    def of(cls, finding: Finding, among: Mask) -> "Supply":
        fault, rows = cast(Insufficient, finding.faults[0]), np.flatnonzero(among)
        free, sizes = finding.operands["free"].take(rows), finding.operands["allocatable"].take(rows)
        np.maximum(free, 0, out=free)
        # Summed as floats only where 64 bits could overflow.
        largest = int(sizes.max())
        kind = np.int64 if largest * len(rows) < 2**63 else np.float64
        totals = int(free.sum(dtype=kind)), int(free.max()), int(sizes.sum(dtype=kind)), largest
        return cls(fault.resource, fault.requested, int(np.count_nonzero(sizes)), *totals)

    @property
    def state(self) -> str:
        if self.largest < self.requested:
            return "too-large" if self.largest else "not-offered"
        if self.largest_free >= self.requested:
            return "uneven"
        return "fragmented" if self.free >= max(self.requested, _SCRAPS * self.allocatable) else "full"


def _describe(failure: Shortage, pod: Pod, node: NodeWithPods) -> Description:
    resource, requested = failure.fault.resource, failure.fault.requested
    free, allocatable = failure.operands["free"], failure.operands["allocatable"]
    data: dict[str, object] = {"short": requested - free}
    if resource == "pods":
        return Description(f"holds {counted(allocatable - free, 'pod')} and allows {allocatable:,}", data=data)
    needs = f"needs {show_amount(resource, requested)}"
    brief = "" if _is_unoffered(failure.fault, failure.operands) else f"{amount_of(resource, requested - free)} short"
    if not allocatable:
        return Description(f"{needs}, and the node advertises no {resource}", "", data | {"holders": []}, brief)
    summary = f"{needs}, {show_amount(resource, max(free, 0))} of {show_amount(resource, allocatable)} free"
    data["holders"] = node.largest_holders(resource)
    rest = "too small even when empty" if requested > allocatable else node.held_by_whom(resource)
    return Description(summary, rest, data, brief)


def _resources_cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    if cause := _resize_cause(context, among):
        return cause
    short, findings = context.failures(row, RESOURCES), _findings(context)
    supplies = [Supply.of(findings[failure.fault.resource], among) for failure in short]
    supply = min(supplies, key=lambda found: (found.state != "too-large", found.largest_free / found.requested))
    resource, state, subject = supply.resource, supply.state, [supply.resource]
    if state == "too-large":
        return _too_large(context, supply, findings[resource], among)
    wanted, overall = [other.resource for other in supplies], _overall(supply) if supply.nodes > 1 else ""
    if state == "uneven":
        enough = {other: int(np.count_nonzero(among & ~finding.failed)) for other, finding in findings.items()}
        scarcest = sorted(enough, key=enough.__getitem__)[:2]
        wanted = subject = [other for other in findings if other in scarcest or other == resource]
        having = [f"{enough[r]:,}{'' if at else ' can give'} the {resource_name(r)}" for at, r in enumerate(subject)]
        overall = f"Of {supply.nodes:,} nodes, {listing(having, 4)}, but none all at once"
    needs, closest = _needs(context, wanted), _closest(context, row, short, supply, is_plain=len(wanted) == 1)
    return _cause(subject, state, Text(f"{needs}, and ", closest), _holder(context, row, resource), overall)


def _resize_cause(context: DiagnosisContext, among: Mask) -> Cause | None:
    resizing = deferred_resizes(context)
    for row in np.flatnonzero(among & context.table.named(resizing)).tolist() if resizing else ():
        gaps = {failure.fault.resource: _shortfall(failure) for failure in context.failures(row, RESOURCES)}
        if pod := holding_resize(context, row, gaps):
            headline = Text(
                f"{_needs(context, list(gaps))}, and a deferred in-place resize of ",
                pod,
                " holds that room on ",
                context.node(row),
            )
            detail = (
                f"It is to grow {resize_text(pod)}, which its kubelet has not granted, but the scheduler counts already"
            )
            return _cause(list(gaps), "resize", headline, detail)
    return None


def lacking_peers_cause(context: DiagnosisContext, among: Mask) -> Cause | None:
    """Returns the cause for those of the nodes that would do, if they offered what their peers offer."""
    for resource in filter(is_scalar, context.requests):
        if unadvertised := _unadvertised(context, resource, among):
            return _cause([resource], "not-advertised", Text(f"{_needs(context, [resource])}, and ", unadvertised))
    return None


def _offer_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    for resource in filter(is_scalar, context.requests):
        peers = advertising_peers(resource, context.table)
        if (silent := among & (peers != NO_PEER)).any():
            row = int(silent.argmax())
            yield advice_on(resource, context.named(silent, 2), context.node(row), context.node(peers[row]))


def _offer_cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    table, lacking = context.table, [failure.fault.resource for failure in context.failures(row, OFFER)]
    resource = min(lacking, key=lambda name: np.count_nonzero(table.allocatable(name)[among]))
    needs, offering = f"Needs {amount_of(resource, context.requests[resource])}", table.allocatable(resource) > 0
    if cause := lacking_peers_cause(context, among):
        return cause
    if offering.any():
        text = Text(f"{needs}, which only ", context.named(offering), " can offer, and the pod cannot go there")
    else:
        known = table.memo("resources", lambda: {name for node in table.nodes for name in node.allocatable})
        near = [name for name in similar(resource, known) if table.largest(name)]
        text = Text(f"{needs}, which no node advertises", f"; some have {near[0]}" if near else "")
    return _cause([resource], "not-offered", text)


def _pod_count_cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    described, others = context.describe(context.failures(row, POD_COUNT)[0], row), int(np.count_nonzero(among)) - 1
    rest = f"; {counted(others, 'other node')} {agreeing(others, 'is', 'are')} at the limit too" if others else ""
    text = Text("No pod slot is free: ", context.node(row), " ", described.text, rest)
    return Cause.of(("pod-count",), "No free pod slot", text)


def resource_facts(context: DiagnosisContext) -> Iterator[ResourceFact]:
    stage = next((stage for stage in (RESOURCES, OFFER) if stage in context.analysis.failed), None)
    if stage is None:
        return
    suitable = context.analysis.reaching(stage)
    among = suitable if suitable.any() else ~suitable
    for finding in (finding for finding in _findings(context).values() if (finding.failed & among).any()):
        supply = Supply.of(finding, among)
        resource, state, overall = supply.resource, supply.state, f"No node that it could use has {supply.resource}"
        if supply.nodes:
            free, most, whole = (
                show_amount(resource, n) for n in (supply.free, supply.largest_free, supply.allocatable)
            )
            where = counted(supply.nodes, "suitable node" if suitable.any() else "node")
            overall = (
                f"{'Memory' if resource == 'memory' else resource_name(resource)} on {where}: {free} of {whole} free"
            )
            overall += f", at most {most} on one" if supply.nodes > 1 and supply.free else ""
        text = Text.sentences(overall, unadvertised := _unadvertised(context, resource, np.ones_like(among)))
        if supply.nodes and not context.table.offered_everywhere(resource):
            lacking = (finding.operands["allocatable"] == 0) & (advertising_peers(resource, context.table) == NO_PEER)
            if count := int(np.count_nonzero(lacking)):
                text += Text(
                    " ", context.named(lacking, 2), f" {agreeing(count, 'is', 'are')} of a kind that has none."
                )
        state = "not-advertised" if unadvertised else state
        yield ResourceFact(resource, state, supply.requested, supply.free, supply.largest_free, supply.nodes, text)


def _findings(context: DiagnosisContext) -> dict[str, Finding]:
    found = ((cast(Insufficient, finding.faults[0]), finding) for finding in context.findings(Insufficient))
    return {fault.resource: finding for fault, finding in found if RESOURCES.takes(fault)}


def _cause(resources: list[str], state: str, headline: Piece, *details: Piece) -> Cause:
    names = listing([resource_name(resource) for resource in resources])
    title = _TITLES[state].format(names)
    key = ("resources", "+".join(resources), state)
    return Cause.of(key, title if "/" in names else capitalised(title), headline, *details)


def _needs(context: DiagnosisContext, resources: list[str], too_large: bool = False) -> str:
    amounts = listing([amount_of(resource, context.requests[resource]) for resource in resources], 4)
    return f"Needs {amounts}{request_remark(context, resources[0], too_large) if len(resources) == 1 else ''}"


def _closest(context: DiagnosisContext, row: int, short: list[Shortage], supply: Supply, is_plain: bool) -> Text:
    """Says how short the closest node is. With `is_plain`, an amount that has a unit goes without its resource."""

    def spell(resource: str, amount: int) -> str:
        plain = show_amount(resource, amount)
        return plain if is_plain and not plain.isdigit() else amount_of(resource, amount)

    node, gaps = (
        context.node(row),
        listing([spell(failure.fault.resource, _shortfall(failure)) for failure in short], 4),
    )
    return Text(Text("the closest node, ", node, ",") if supply.nodes > 1 else node, f" is {gaps} short")


def _holder(context: DiagnosisContext, row: int, resource: str) -> Piece:
    for amount, holder in context.with_pods(row).holders(resource)[:1]:
        return Text(holder, f" holds {amount_of(resource, amount)} on ", context.node(row), passing_state(holder))
    return ""


def _too_large(context: DiagnosisContext, supply: Supply, finding: Finding, among: Mask) -> Cause:
    sizes, resource = finding.operands["allocatable"], supply.resource
    outlook = Text("More nodes of that size will not help")
    if (larger := sizes >= supply.requested).any():
        row, count = context.analysis.closest(1, larger)[0], int(np.count_nonzero(larger))
        lead, pause = (f"The closest of {count:,} larger nodes, ", ",") if count > 1 else ("The larger ", "")
        outlook = Text(lead, context.node(row), f"{pause} rejects it: ", context.objections(row))
    which = "that it can use " if context.table.largest(resource) > supply.largest else ""
    size, less = (show_amount(resource, amount) for amount in (supply.largest, supply.requested - supply.largest))
    headline = f"{_needs(context, [resource], too_large=True)}, more than any node {which}has"
    largest = Text(
        "The largest, ", context.node(int((sizes * among).argmax())), f", has {size} in all, which is {less} less"
    )
    return _cause([resource], "too-large", headline, largest, outlook)


def _overall(supply: Supply) -> str:
    nodes = counted(supply.nodes, "node")
    free = amount_of(supply.resource, supply.free)
    if supply.state == "fragmented":
        return f"{free} is free in all, but in pieces over {nodes}"
    return f"The {nodes} are full: {f'only {free} is free in all' if supply.free else 'none is free'}"


def _unadvertised(context: DiagnosisContext, resource: str, among: Mask) -> Text:
    if context.table.offered_everywhere(resource):
        return Text()
    peers = advertising_peers(resource, context.table)
    silent = among & (peers != NO_PEER)
    if not (count := int(np.count_nonzero(silent))):
        return Text()
    row = int(silent.argmax())
    text = context.named(silent, 2) + f" {agreeing(count, 'advertises', 'advertise')} no {resource}"
    if peers[row] == row:
        return text + f", though {agreeing(count, 'it is', 'they are')} set up for it"
    return Text(text, f", unlike {agreeing(count, 'its', 'their')} peer ", context.node(peers[row]))


def room_remedies(context: DiagnosisContext, row: int) -> Iterator[Remedy]:
    """Yields the ways to make room on a node, each of which answers all of its shortages at once."""
    node, failures = context.node(row), context.matrix.failures(row)
    short = cast(list[Shortage], [failure for failure in failures if context.stages.of(failure) in ROOM_STAGES])
    yield from request_remedies(context, short)
    if all(failure.operands["allocatable"] >= failure.fault.requested for failure in short):
        gaps = {failure.fault.resource: _shortfall(failure) for failure in short}
        yield from resize_remedies(context, row, gaps)
        needed = listing(["pod slot" if name == "pods" else amount_of(name, gap) for name, gap in gaps.items()], 4)
        for victims in _victims(context, context.with_pods(row), gaps):
            yield from evicting(context, victims, f"to free the missing {needed} on {node.name}")


def _victims(context: DiagnosisContext, host: NodeWithPods, gaps: Mapping[str, int]) -> list[list[Pod]]:
    """Returns the cheapest single pods that cover every gap, or else a greedy choice with no needless member."""
    if any(sum(amount for amount, _ in host.evictable(name)[:MOST_EVICTED]) < gap for name, gap in gaps.items()):
        return []
    shares: dict[Pod, list[float]] = {}
    for position, (name, gap) in enumerate(gaps.items()):
        for amount, pod in (entry for entry in host.evictable(name) if can_move(context, entry[1])):
            shares.setdefault(pod, [0.0] * len(gaps))[position] = amount / gap

    def covers(pods: Sequence[Pod]) -> bool:
        return all(sum(host.held_by(pod, name) for pod in pods) >= gap for name, gap in gaps.items())

    if enough := [pod for pod, share in shares.items() if min(share) >= 1]:
        enough.sort(key=lambda pod: (eviction_cost(context, pod), sum(shares[pod]), pod.key), reverse=True)
        return [[pod] for pod in reversed({pod.shape: pod for pod in enough}.values())][:2]
    costs, missing = {pod: eviction_cost(context, pod) for pod in shares}, [1.0] * len(gaps)
    chosen: list[Pod] = []
    while costs and not covers(chosen) and len(chosen) <= MOST_EVICTED:
        best = max(costs, key=lambda pod: sum(map(min, shares[pod], missing)) / costs[pod])
        missing = [max(0, left - share) for left, share in zip(missing, shares[best], strict=True)]
        chosen.append(best)
        del costs[best]
    for pod in list(chosen):
        if covers(rest := [other for other in chosen if other is not pod]):
            chosen = rest
    return [chosen] if covers(chosen) else []


def _shortfall(failure: Shortage) -> int:
    return failure.fault.requested - failure.operands["free"]


def _is_unoffered(fault: Insufficient, operands: Mapping[str, Any]) -> Any:
    return is_scalar(fault.resource) and operands["allocatable"] == 0


def _distances(finding: Finding) -> Array:
    """Returns more the more of the request is missing. A node that is too small, or has none, is further still."""
    requested = cast(Insufficient, finding.faults[0]).requested
    free, allocatable = finding.operands["free"], finding.operands["allocatable"]
    missing = 2 - free.astype(np.float32) * np.float32(1 / requested)
    if (too_small := allocatable < requested).any():
        missing += too_small * np.float32(2)
        missing[allocatable == 0] += OFFER.distance
    return missing * finding.failed


_stage = partial(Stage[Insufficient], faults=(Insufficient,), describe=_describe)
_CATEGORY = ("resources", "Not enough resources")
OFFER = _stage(
    "offer",
    40,
    category=_CATEGORY,
    passing_nodes="advertise what it requests",
    obstacle="missing resource types",
    distance=20,
    takes=lambda fault: False,  # it gets its nodes from RESOURCES
)
RESOURCES = _stage(
    "resources",
    80,
    category=_CATEGORY,
    passing_nodes="have room for its requests",
    obstacle="lack of room",
    distance=1,
    takes=lambda fault: fault.requested > 0 and fault.resource != "pods",
    distances=_distances,
    except_where=(OFFER, _is_unoffered),
)
POD_COUNT = _stage(
    "pod-count",
    90,
    category=("pod-count", "No free pod slot"),
    passing_nodes="have a free pod slot",
    obstacle="pod limits",
    distance=1.5,
    takes=lambda fault: fault.resource == "pods",
)
ROOM_STAGES = (OFFER, RESOURCES, POD_COUNT)
_topic = partial(Topic[Insufficient], stays_on_a_copy=lambda *_: False)
TOPICS = (
    _topic(OFFER, _offer_cause, next_steps=_offer_steps),
    _topic(RESOURCES, _resources_cause),
    _topic(POD_COUNT, _pod_count_cause),
)
