"""Topology spread: the count in each domain, and why the emptiest one counts."""

from collections.abc import Iterator

import numpy as np

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.causes.brief import objections
from scheduling.diagnosis.near_misses import similar_keys
from scheduling.diagnosis.stages import Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.plugins.pod_topology_spread import MISSING_LABEL_REASON, Skew
from scheduling.kube.manifest import Manifest
from scheduling.text.words import agreeing, capitalised, counted, sentences

_DOMAINS_SHOWN = 10


def spread_cause(case: Case, among: Mask, row: int) -> Cause:
    failure, name = case.failures(row, Stage.SPREAD)[0], case.matrix.names[row]
    key = failure.fault.data["topologyKey"]
    if failure.fault.reason == MISSING_LABEL_REASON:
        if case.table.topology(key).present.any():
            lacking = among & ~case.table.topology(key).present
            text = f"It spreads over {key}, and that label is missing from {case.named(lacking)}, where it would fit"
        else:
            near = similar_keys(key, case.table)
            text = f"It spreads over {key}, a label that no node has" + (f"; nodes have {near[0]}" if near else "")
        return Cause.of(sentences(text), "spread", key, "unlabelled", title=f"Nodes lack the spread label {key}")
    skew = next(skew for skew in case.skews if skew.constraint.topology_key == key)
    data, count, domain = failure.fault.data, failure.operands["count"], case.table.nodes[row].labels[key]
    there = name if domain == name else f"{name}'s {key.rpartition('/')[2]} {domain}"
    result = count + data["countsItself"] - failure.operands["minimum"]
    text = sentences(
        f"Its spread would have skew {result} against maxSkew {data['maxSkew']}: {there} already has "
        f"{counted(count, 'pod')} matching {data['selector']}, and {_minimum(case, skew)}"
    )
    return Cause.of(text, "spread", key, title=f"Would skew the spread over {key}")


def spread_facts(case: Case) -> Iterator[Manifest]:
    usable = case.survey.reaching(Stage.SPREAD) if case.skews else None
    for skew in case.skews:
        constraint, topology, codes = skew.constraint, skew.topology, skew.contributors.domains
        nodes = np.bincount(topology.codes, minlength=len(topology.values))
        usable_nodes = np.bincount(topology.codes[usable], minlength=len(topology.values))
        ordered = codes[np.argsort(skew.counts[codes], kind="stable")]
        if len(ordered) > _DOMAINS_SHOWN:
            ordered = np.concatenate((ordered[: _DOMAINS_SHOWN // 2], ordered[-_DOMAINS_SHOWN // 2 :]))
        own = bool(constraint.selector and constraint.selector.matches(case.pod.labels))
        domains = [
            {
                "name": topology.values[code],
                "count": int(skew.counts[code]),
                "nodes": int(nodes[code]),
                "usable_nodes": int(usable_nodes[code]),
                "allowed": bool(skew.counts[code] + own - skew.minimum <= constraint.max_skew),
            }
            for code in ordered.tolist()
        ]
        rule = f"Pods matching {constraint.selector} over {counted(len(codes), 'domain')} of {constraint.topology_key}"
        yield {
            "topologyKey": constraint.topology_key,
            "maxSkew": constraint.max_skew,
            "selector": str(constraint.selector),
            "minimum": skew.minimum,
            "domain_count": len(codes),
            "domains": domains,
            "text": sentences(f"{rule}, with maxSkew {constraint.max_skew}", capitalised(_minimum(case, skew))),
        }


def _minimum(case: Case, skew: Skew) -> str:
    constraint, domains = skew.constraint, len(skew.contributors.domains)
    if not domains:
        return "no node counts as a domain"
    if domains < constraint.min_domains:
        few = f"there {agreeing(domains, 'is', 'are')} only {domains}"
        return f"the minimum counts as 0, since minDomains is {constraint.min_domains} and {few}"
    lowest = skew.contributors.nodes & (skew.counts.take(skew.topology.codes) == skew.minimum)
    row = case.survey.closest(1, lowest)[0]
    name, domain = case.matrix.names[row], skew.topology.values[skew.topology.codes[row]]
    text = f"the minimum of {skew.minimum:,} is {domain}"
    if not (against := objections(case, row)):
        return text
    text += f", where this pod cannot run ({'' if domain == name else f'on {name}: '}{against})"
    if not constraint.honors_taints and not (lowest & case.table.tolerated_by(case.pod.shape.tolerations)).any():
        return f"{text}. Tainted nodes count unless nodeTaintsPolicy is Honor"
    if not constraint.honors_node_affinity and not (lowest & case.table.matching(case.pod.shape.node_rules)).any():
        return f"{text}. Such nodes count because nodeAffinityPolicy is Ignore"
    return text
