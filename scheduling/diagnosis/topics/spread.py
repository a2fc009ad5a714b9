"""Topology spread: the count in each domain, why the emptiest one counts, and how to relax the rule."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from msgspec import Struct

from scheduling.controllers.node_cloning import is_own_domain
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.near_misses import similar_keys
from scheduling.diagnosis.node_with_pods import NodeWithPods
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.resources import RESOURCES
from scheduling.diagnosis.topics.selectors import labelling
from scheduling.diagnosis.topics.taints import CORDON_STAGE, TAINT
from scheduling.engine.arrays import Mask
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.pod_topology_spread import (
    MissingTopologyLabel,
    PodTopologySpread,
    Skew,
    SpreadCheck,
    TooMuchSkew,
)
from scheduling.kube.manifest import Manifest, merge_patch
from scheduling.kube.node import is_set_by_provider
from scheduling.kube.pod import Pod
from scheduling.text.references import Piece, Text
from scheduling.text.words import agreeing, capitalised, counted, domain_noun

SpreadFault = TooMuchSkew | MissingTopologyLabel
_TROUBLES = MappingProxyType({CORDON_STAGE: "is out of service", TAINT: "is tainted", RESOURCES: "is full"})
_DOMAINS_SHOWN = 10
_UNEVEN = "Its replicas may end up less evenly spread."


class Domain(Struct):
    name: str | None
    count: int
    nodes: int
    usable_nodes: int
    allowed: bool  # whether it can take one more pod


class SpreadFact(Struct, rename={"topology_key": "topologyKey", "max_skew": "maxSkew"}):
    """One hard constraint, with its emptiest and fullest domains."""

    topology_key: str
    max_skew: int
    selector: str
    minimum: int
    domain_count: int
    domains: list[Domain]
    text: Text


def _describe(failure: Failure[SpreadFault], pod: Pod, node: NodeWithPods) -> Description:
    fault, key = failure.fault, failure.fault.topology_key
    if isinstance(fault, MissingTopologyLabel):
        return Description(f"has no {key} label, which the pod spreads over")
    skew, domain = _skew_with_pod(fault, failure.operands), node.label(key)
    lowest = f"{fault.emptiest_domain} has {failure.operands['minimum']:,}"
    if fault.domains < fault.min_domains:
        lowest = f"the minimum counts as 0, with {counted(fault.domains, 'domain')} of minDomains {fault.min_domains}"
    here = f"{domain or 'its ' + key} has {counted(failure.operands['count'], 'pod')} matching {fault.selector}"
    summary = f"{here} and {lowest}: skew would be {skew}, and maxSkew is {fault.max_skew}"
    return Description(summary, data={"domain": domain, "skew": skew}, brief=f"too many matching pods in its {key}")


def _cause(context: DiagnosisContext, among: Mask, row: int) -> Cause:
    failure, node = context.failures(row, SPREAD)[0], context.node(row)
    fault, key = failure.fault, failure.fault.topology_key
    if isinstance(fault, MissingTopologyLabel):
        if (labelled := context.table.topology(key).present).any():
            lack = Text("and that label is missing from ", context.named(among & ~labelled), ", where it would fit")
        else:
            near = similar_keys(key, context.table)
            lack = Text("a label that no node has", f"; nodes have {near[0]}" if near else "")
        title = f"Nodes lack the spread label {key}"
        return Cause.of(("spread", key, "unlabelled"), title, Text(f"It spreads over {key}, ", lack))
    skew = Text(
        f"Its spread would have skew {_skew_with_pod(fault, failure.operands)} against maxSkew {fault.max_skew}: ",
        node,
        "" if node.labels[key] == node.name else f"'s {domain_noun(key)} {node.labels[key]}",
        f" already has {counted(failure.operands['count'], 'pod')} matching {fault.selector}",
    )
    minimum, policy = _minimum(context, _skew_over(key, context))
    headline = _headline(context, _skew_over(key, context))
    return Cause.of(("spread", key), f"Would skew the spread over {key}", headline, skew, minimum.capitalised(), policy)


def _headline(context: DiagnosisContext, skew: Skew) -> Piece:
    constraint, domains = skew.constraint, len(skew.contributors.domains)
    noun = domain_noun(constraint.topology_key)
    if domains < constraint.min_domains or not domains:
        few = f"there {agreeing(domains, 'is', 'are')} only {domains}"
        return (
            f"Its spread wants {counted(constraint.min_domains, noun)} and {few}, so no {noun} can take another replica"
        )
    row = context.analysis.closest(1, _emptiest(skew))[0]
    node, domain = context.node(row), str(skew.topology.values[skew.topology.codes[row]])
    stages = [context.stages.of(failure) for failure in context.matrix.failures(row)]
    trouble = next(filter(None, map(_TROUBLES.get, stages)), "cannot take it")
    if CORDON_STAGE in stages and node.unschedulable:
        trouble = "is cordoned"
    rest = f" {trouble} but still counts for spread, so the other {noun}s cannot take another replica"
    return Text(f"{capitalised(noun)} ", node if domain == node.name else domain, rest)


def _emptiest(skew: Skew) -> Mask:
    emptiest: Mask = skew.contributors.nodes & (skew.counts.take(skew.topology.codes) == skew.minimum)
    return emptiest


def spread_facts(context: DiagnosisContext) -> Iterator[SpreadFact]:
    for skew in _skews(context):
        constraint, topology, codes = skew.constraint, skew.topology, skew.contributors.domains
        nodes = np.bincount(topology.codes, minlength=len(topology.values))
        usable = np.bincount(topology.codes[context.analysis.reaching(SPREAD)], minlength=len(topology.values))
        ordered = codes[np.argsort(skew.counts[codes], kind="stable")]
        if len(ordered) > _DOMAINS_SHOWN:
            ordered = np.concatenate((ordered[: _DOMAINS_SHOWN // 2], ordered[-_DOMAINS_SHOWN // 2 :]))
        key, selector, max_skew = constraint.topology_key, constraint.selector, constraint.max_skew
        most = skew.minimum + max_skew - bool(selector and selector.matches(context.pod.labels))
        domains = [
            Domain(topology.values[at], count := int(skew.counts[at]), int(nodes[at]), int(usable[at]), count <= most)
            for at in ordered.tolist()
        ]
        rule = f"Pods matching {selector} over {counted(len(codes), 'domain')} of {key}, with maxSkew {max_skew}"
        minimum, policy = _minimum(context, skew)
        text = Text.sentences(rule, minimum.capitalised(), policy)
        yield SpreadFact(key, max_skew, str(selector), skew.minimum, len(codes), domains, text)


def _minimum(context: DiagnosisContext, skew: Skew) -> tuple[Text, str]:
    """Returns a clause on the emptiest domain, and a sentence on why it counts if that is a surprise."""
    constraint, domains, shape = skew.constraint, len(skew.contributors.domains), context.pod.shape
    if not domains:
        return Text("no node counts as a domain"), ""
    if domains < constraint.min_domains:
        few = f"there {agreeing(domains, 'is', 'are')} only {domains}"
        return Text(f"the minimum counts as 0, since minDomains is {constraint.min_domains} and {few}"), ""
    lowest = _emptiest(skew)
    row = context.analysis.closest(1, lowest)[0]
    node, domain = context.node(row), skew.topology.values[skew.topology.codes[row]]
    text = Text(f"the minimum of {skew.minimum:,} is ", node if domain == node.name else str(domain))
    if not (against := context.objections(row)):
        return text, ""
    there = "" if domain == node.name else Text("on ", node, ": ")
    text = Text(text, ", where this pod cannot run (", there, against, ")")
    if not constraint.honors_taints and not (lowest & context.table.tolerated_by(shape.tolerations)).any():
        return text, "Tainted nodes count unless nodeTaintsPolicy is Honor"
    if not constraint.honors_node_affinity and not (lowest & context.table.matching(shape.node_rules)).any():
        return text, "Such nodes count because nodeAffinityPolicy is Ignore"
    return text, ""


def _remedies(context: DiagnosisContext, row: int, failure: Failure[SpreadFault]) -> Iterator[Remedy]:
    fault, node, shape, table = failure.fault, context.node(row), context.pod.shape, context.table
    key = fault.topology_key
    rule = f"the spread constraint on {key}"

    def setting(kind: str, cost: float, name: str, value: object, disruption: str = "") -> Remedy:
        text = f"set {name}: {value} in {rule}"
        return Remedy(kind, cost, text, [_changing(context, key, {name: value})], disruption=disruption)

    skew = _skew_over(key, context)
    if isinstance(fault, MissingTopologyLabel) and len(skew.contributors.domains) and not is_set_by_provider(key):
        emptiest = min(skew.contributors.domains.tolist(), key=skew.counts.__getitem__, default=0)
        yield labelling(node, {key: skew.topology.values[emptiest] or ""}, 5)
    if not shape.spread_constraints:  # the profile's defaults apply only to a pod that has none
        own = {"maxSkew": skew.constraint.max_skew, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
        own["labelSelector"] = {"matchLabels": shape.manifest["metadata"].get("labels", {})}
        edit = Edit(context.pod, lambda pod: pod["spec"].update(topologySpreadConstraints=[own]))
        text = f"give it a ScheduleAnyway spread constraint on {key}, in place of the profile's default"
        yield Remedy("spread-anyway", 5, text, [edit], disruption=_UNEVEN)
        return
    soft = _changing(context, key, {"whenUnsatisfiable": "ScheduleAnyway", "minDomains": None})
    yield Remedy("spread-anyway", 4.5, f"set whenUnsatisfiable: ScheduleAnyway in {rule}", [soft], disruption=_UNEVEN)
    if isinstance(fault, MissingTopologyLabel):
        meant = [] if skew.topology.present.any() else similar_keys(key, table)
        yield from (setting("spread-key", 1, "topologyKey", near) for near in meant if near in node.labels)
        return
    constraint, counting = skew.constraint, skew.contributors.nodes
    if not constraint.honors_taints and (counting & ~table.tolerated_by(shape.tolerations)).any():
        yield setting("spread-policy", 1.5, "nodeTaintsPolicy", "Honor")
    if not constraint.honors_node_affinity and (counting & ~table.matching(shape.node_rules)).any():
        yield setting("spread-policy", 1.5, "nodeAffinityPolicy", "Honor")
    if 0 < fault.domains < fault.min_domains:
        yield setting("spread-domains", 2, "minDomains", fault.domains, _UNEVEN)
    needed = _skew_with_pod(fault, failure.operands)

    def raised(level: int) -> Remedy:
        cost = 2.5 + 0.5 * (needed + level - constraint.max_skew)
        return setting("spread-skew", cost, "maxSkew", needed + level, _UNEVEN)

    yield replace(raised(0), stronger=raised, levels=4)


def _changing(context: DiagnosisContext, key: str, patch: Manifest) -> Edit:
    def apply(pod: Manifest) -> None:
        # The API server allows one constraint for each key and action.
        changed = (
            merge_patch(entry, patch)
            if (entry["topologyKey"], entry["whenUnsatisfiable"]) == (key, "DoNotSchedule")
            else entry
            for entry in pod["spec"]["topologySpreadConstraints"]
        )
        distinct = {(entry["topologyKey"], entry["whenUnsatisfiable"]): entry for entry in changed}
        pod["spec"]["topologySpreadConstraints"] = list(distinct.values())

    return Edit(context.pod, apply)


def _stays_on_a_copy(context: DiagnosisContext, row: int, fault: SpreadFault, labels: Collection[str]) -> bool:
    return fault.topology_key not in labels and not is_own_domain(fault.topology_key, context.node(row))


def _skews(context: DiagnosisContext) -> Sequence[Skew]:
    check = context.check_of(PodTopologySpread.name)
    return check.skews if isinstance(check, SpreadCheck) else ()


def _skew_over(key: str, context: DiagnosisContext) -> Skew:
    return next(skew for skew in _skews(context) if skew.constraint.topology_key == key)


def _skew_with_pod(fault: TooMuchSkew, operands: Mapping[str, int]) -> int:
    return operands["count"] + fault.counts_itself - operands["minimum"]


SPREAD = Stage[SpreadFault](
    "spread",
    130,
    (TooMuchSkew, MissingTopologyLabel),
    _describe,
    category=("spread", "Topology spread"),
    passing_nodes="keep its spread even",
    obstacle="its spread",
    distance=2.5,
)
TOPICS = (Topic(SPREAD, _cause, _remedies, _stays_on_a_copy),)
