"""Resources: too large for any node, free but in pieces, really full, or not advertised."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.causes.requests import request_remark
from scheduling.diagnosis.host import passing_state
from scheduling.diagnosis.near_misses import similar
from scheduling.diagnosis.peers import NO_PEER, advertising_peers
from scheduling.diagnosis.stages import RESOURCE_PLUGINS, Stage, shortfall, stage_of
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.verdict import Finding
from scheduling.kube.manifest import Manifest
from scheduling.text.words import (
    agreeing,
    amount_of,
    capitalised,
    counted,
    listing,
    resource_name,
    sentences,
    show_amount,
)

_SCRAPS = 0.05  # when less than this share is free, the nodes are full, however the scraps add up
_TITLES = MappingProxyType(
    {
        "too-large": "Requests more {} than any node has",
        "fragmented": "{} is free, but in pieces",
        "full": "Not enough {} left",
        "uneven": "No node has enough {} at once",
        "not-advertised": "Nodes do not advertise {}, though their peers do",
        "not-offered": "No suitable node has {}",
    }
)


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
        data, rows = finding.faults[0].data, np.flatnonzero(among)
        free, sizes = finding.operands["free"].take(rows), finding.operands["allocatable"].take(rows)
        np.maximum(free, 0, out=free)
        # Summed as floats only where 64 bits could overflow.
        largest = int(sizes.max())
        kind = np.int64 if largest * len(rows) < 2**63 else np.float64
        totals = int(free.sum(dtype=kind)), int(free.max()), int(sizes.sum(dtype=kind)), largest
        return cls(data["resource"], data["requested"], int(np.count_nonzero(sizes)), *totals)

    @property
    def state(self) -> str:
        if self.largest < self.requested:
            return "too-large" if self.largest else "not-offered"
        if self.largest_free >= self.requested:
            return "uneven"
        return "fragmented" if self.free >= max(self.requested, _SCRAPS * self.allocatable) else "full"


def resources_cause(case: Case, among: Mask, row: int) -> Cause:
    short = case.failures(row, Stage.RESOURCES)
    findings = {finding.faults[0].data["resource"]: finding for finding in _findings(case)}
    supplies = [Supply.of(findings[failure.fault.data["resource"]], among) for failure in short]
    supply = min(supplies, key=lambda found: (found.state != "too-large", found.largest_free / found.requested))
    resource, state, subject = supply.resource, supply.state, [supply.resource]
    if state == "too-large":
        text = f"{_needs(case, subject, too_large=True)}, {_too_large(case, supply, findings[resource], among)}"
        return _cause(sentences(text), subject, state)
    wanted, overall = [other.resource for other in supplies], _overall(supply) if supply.nodes > 1 else ""
    if state == "uneven":
        enough = {other: int(np.count_nonzero(among & ~finding.failed)) for other, finding in findings.items()}
        scarcest = sorted(enough, key=enough.__getitem__)[:2]
        wanted = subject = [other for other in findings if other in scarcest or other == resource]
        having = listing([f"{enough[other]:,} the {resource_name(other)}" for other in subject], 4)
        overall = f"Of {supply.nodes:,} nodes, {having.replace(' the ', ' can give the ', 1)}, but none all at once"
    needs, closest = _needs(case, wanted), _closest(case, row, short, supply, is_plain=len(wanted) == 1)
    if unadvertised := _unadvertised(case, resource, case.survey.failing_only(Stage.OFFER)):
        return _cause(sentences(f"{needs}: {closest}, and {unadvertised}", overall), subject, "not-advertised")
    return _cause(sentences(f"{needs}, and {closest}", overall), subject, state)


def offer_cause(case: Case, among: Mask, row: int) -> Cause:
    lacking = [failure.fault.data["resource"] for failure in case.failures(row, Stage.OFFER)]
    resource = min(lacking, key=lambda name: np.count_nonzero(case.table.allocatable(name)[among]))
    needs, offering = f"Needs {amount_of(resource, case.requests[resource])}", case.table.allocatable(resource) > 0
    if unadvertised := _unadvertised(case, resource, among):
        return _cause(sentences(f"{needs}, and {unadvertised}"), [resource], "not-advertised")
    if offering.any():
        text = f"{needs}, which only {case.named(offering)} can offer, and the pod cannot go there"
    else:
        known = case.table.memo("resources", lambda: {name for node in case.table.nodes for name in node.allocatable})
        near = [name for name in similar(resource, known) if case.table.largest(name)]
        text = f"{needs}, which no node advertises" + (f"; some have {near[0]}" if near else "")
    return _cause(sentences(text), [resource], "not-offered")


def pod_count_cause(case: Case, among: Mask, row: int) -> Cause:
    detail, others = case.detail(case.failures(row, Stage.POD_COUNT)[0], row), int(np.count_nonzero(among)) - 1
    rest = f"; {counted(others, 'other node')} {agreeing(others, 'is', 'are')} at the limit too" if others else ""
    return Cause.of(f"No pod slot is free: {case.matrix.names[row]} {detail}{rest}.", "pod-count")


def resource_facts(case: Case) -> Iterator[Manifest]:
    """Over the nodes that the pod could use if they had room, or over all when there are none."""
    survey = case.survey
    stage = next((stage for stage in (Stage.RESOURCES, Stage.OFFER) if stage in survey.failed), None)
    if stage is None:
        return
    suitable = survey.reaching(stage)
    among = suitable if suitable.any() else ~suitable
    for finding in (finding for finding in _findings(case) if (finding.failed & among).any()):
        supply = Supply.of(finding, among)
        resource, state, text = supply.resource, supply.state, f"No node that it could use has {supply.resource}."
        if supply.nodes:
            free, most, whole = (
                show_amount(resource, n) for n in (supply.free, supply.largest_free, supply.allocatable)
            )
            where = counted(supply.nodes, "suitable node" if suitable.any() else "node")
            text = f"{resource_name(resource).replace('memory', 'Memory')} on {where}: {free} of {whole} free"
            text += f", at most {most} on one." if supply.nodes > 1 and supply.free else "."
        if not case.table.offered_everywhere(resource):
            if unadvertised := _unadvertised(case, resource, np.ones_like(among)):
                state, text = "not-advertised", sentences(text, unadvertised)
            lacking = (finding.operands["allocatable"] == 0) & (advertising_peers(resource, case.table) == NO_PEER)
            if supply.nodes and (count := int(np.count_nonzero(lacking))):
                text += f" {case.named(lacking, 2)} {agreeing(count, 'is', 'are')} of a kind that has none."
        numbers = {"requested": supply.requested, "free": supply.free, "largest_free": supply.largest_free}
        yield {"resource": resource, "state": state, **numbers, "nodes": supply.nodes, "text": text}


def _findings(case: Case) -> list[Finding]:
    found = ((plugin, finding) for plugin in RESOURCE_PLUGINS for finding in case.findings(plugin))
    return [finding for plugin, finding in found if stage_of(plugin, finding.faults[0]) is Stage.RESOURCES]


def _cause(text: str, resources: list[str], state: str) -> Cause:
    title = _TITLES[state].format(listing([resource_name(resource) for resource in resources]))
    return Cause.of(text, "resources", "+".join(resources), state, title=title if "/" in title else capitalised(title))


def _needs(case: Case, resources: list[str], too_large: bool = False) -> str:
    amounts = listing([amount_of(resource, case.requests[resource]) for resource in resources], 4)
    return f"Needs {amounts}{request_remark(case, resources[0], too_large) if len(resources) == 1 else ''}"


def _closest(case: Case, row: int, short: list[Failure], supply: Supply, is_plain: bool) -> str:
    """`is_plain` says that the sentence is about one resource, so that an amount with a unit need not name it."""

    def spell(resource: str, amount: int) -> str:
        plain = show_amount(resource, amount)
        return plain if is_plain and not plain.isdigit() else amount_of(resource, amount)

    name = case.matrix.names[row]
    gaps = listing([spell(failure.fault.data["resource"], shortfall(failure)) for failure in short], 4)
    text = f"the closest node, {name}, is {gaps} short" if supply.nodes > 1 else f"{name} is {gaps} short"
    if holders := case.host(row).holders(supply.resource):
        amount, holder = holders[0]
        text += f" ({holder.key} holds {spell(supply.resource, amount)}{passing_state(holder)})"
    return text


def _too_large(case: Case, supply: Supply, finding: Finding, among: Mask) -> str:
    sizes, resource = finding.operands["allocatable"], supply.resource
    largest = case.matrix.names[int((sizes * among).argmax())]
    less = show_amount(resource, supply.requested - supply.largest)
    text = f"the largest, {largest}, has {show_amount(resource, supply.largest)} in all, which is {less} less"
    if (larger := sizes >= supply.requested).any():
        row, count = case.survey.closest(1, larger)[0], int(np.count_nonzero(larger))
        name = case.matrix.names[row]
        which = f"The closest of {count:,} larger nodes, {name}," if count > 1 else f"The larger {name}"
        rejection = f"{which} rejects it: {objections(case, row)}"
        return f"more than any node that it can use has: {text}. {rejection}"
    which = "that it can use " if case.table.largest(resource) > supply.largest else ""
    return f"more than any node {which}has: {text}. More nodes of that size will not help"


def _overall(supply: Supply) -> str:
    nodes = counted(supply.nodes, "node")
    free = amount_of(supply.resource, supply.free)
    if supply.state == "fragmented":
        return f"{free} is free in all, but in pieces over {nodes}"
    return f"The {nodes} are full: {f'only {free} is free in all' if supply.free else 'none is free'}"


def _unadvertised(case: Case, resource: str, among: Mask) -> str:
    if case.table.offered_everywhere(resource):
        return ""
    peers = advertising_peers(resource, case.table)
    silent = among & (peers != NO_PEER)
    if not (count := int(np.count_nonzero(silent))):
        return ""
    row = int(silent.argmax())
    text = f"{case.named(silent, 2)} {agreeing(count, 'advertises', 'advertise')} no {resource}"
    if peers[row] == row:
        return f"{text}, though {agreeing(count, 'it is', 'they are')} set up for it"
    return f"{text}, unlike {agreeing(count, 'its', 'their')} peer {case.matrix.names[peers[row]]}"
