"""One failure on one node, in words and numbers."""

import re
from collections.abc import Callable
from types import MappingProxyType

from scheduling.diagnosis.claim_details import Described, describe_device, describe_volume
from scheduling.diagnosis.host import Host
from scheduling.engine.attempt import Failure
from scheduling.engine.demand import demand_of
from scheduling.engine.plugins import inter_pod_affinity, node_affinity, pod_topology_spread
from scheduling.engine.plugins.node_ports import ports_clash
from scheduling.kube.manifest import Manifest
from scheduling.kube.placement import AffinityTerm
from scheduling.kube.pod import Pod
from scheduling.kube.selectors import NODE_NAME_FIELD
from scheduling.kube.shape import ANY_ADDRESS, HostPort
from scheduling.kube.taints import Taint
from scheduling.text.words import counted, listing, show_amount

_KEY = re.compile(r"!?([^=!<> ]*)")
_PODS_SHOWN = 3


def describe(failure: Failure, pod: Pod, host: Host) -> Manifest:
    fault = failure.fault
    describer = _DESCRIBERS.get(failure.plugin)
    added: Manifest
    if fault.detail or describer is None:
        detail, added = fault.detail or fault.reason, {}
    elif "only" in fault.data:
        whose = "its volumes are" if failure.plugin == "VolumeBinding" else "the pod is"
        detail, added = f"{whose} tied to {listing(fault.data['only'], joint='or')}", {}
    else:
        detail, added = describer(failure, pod, host)
    data = {**fault.data, **failure.operands, **added}
    if fault.reason == inter_pod_affinity.EXISTING_REASON:
        data = added  # the rule is another pod's, so it appears only beside that pod's name
    return {"plugin": failure.plugin, "reason": fault.reason, "detail": detail, "data": data}


def names_any_pod(failure: Failure) -> bool:
    """Whether `describe` searches all of the node's pods, where otherwise it needs only the largest holders."""
    if failure.plugin == "InterPodAffinity":
        return failure.fault.reason != inter_pod_affinity.AFFINITY_REASON
    return failure.plugin in ("NodePorts", "VolumeRestrictions", "NodeVolumeLimits")


def key_of(requirement: str) -> str:
    """The label key of a requirement as a fault spells it."""
    found = _KEY.match(requirement)
    return found[1] if found else ""


def port_text(port: HostPort) -> str:
    return f"{'' if port.address == ANY_ADDRESS else port.address + ':'}{port.port} ({port.protocol})"


def is_term_of(term: AffinityTerm, data: Manifest) -> bool:
    """Whether a fault's data tells of this term."""
    return (
        term.weight is None
        and term.topology_key == data["topologyKey"]
        and (str(term.selector) if term.selector else None) == data["selector"]
        and sorted(term.namespaces) == data["namespaces"]
        and (str(term.namespace_selector) if term.namespace_selector else None) == data["namespaceSelector"]
    )


def _resources(failure: Failure, pod: Pod, host: Host) -> Described:
    resource, requested = failure.fault.data["resource"], failure.fault.data["requested"]
    free, allocatable = failure.operands["free"], failure.operands["allocatable"]
    added: Manifest = {"short": requested - free}
    if resource == "pods":
        return f"holds {counted(allocatable - free, 'pod')} and allows {allocatable:,}", added
    needs = f"needs {show_amount(resource, requested)}"
    if not allocatable:
        return f"{needs}, and the node advertises no {resource}", added | {"holders": []}
    detail = f"{needs}, {show_amount(resource, max(free, 0))} of {show_amount(resource, allocatable)} free"
    holders = added["holders"] = host.largest_holders(resource)
    if requested > allocatable:
        return f"{detail}; too small even when empty", added
    if holders:
        names = [f"{holder['pod']} ({holder['text']})" for holder in holders]
        detail += f"; held by {listing(names, total=len(host.holders(resource)) + host.unlisted.get(resource, 0))}"
    return detail, added


def _node_affinity(failure: Failure, pod: Pod, host: Host) -> Described:
    data = failure.fault.data
    if failure.fault.reason == node_affinity.CONFLICT_REASON:
        return f"no node can have two names: {listing(data['terms'])}", {}
    if failure.fault.reason == node_affinity.ENFORCED_REASON:
        return f"the scheduler's profile requires {listing(data['terms'], joint='or')}", {}

    def unmet(requirement: str) -> str:
        key = key_of(requirement)
        if requirement == "{}":
            return "an empty term, which matches no node"
        if host.node is None or key == NODE_NAME_FIELD:
            return requirement
        return f"{requirement} (has {key}={host.label(key)})" if key in host.node.labels else f"{requirement} (unset)"

    parts = []
    if data["nodeSelector"]:
        parts.append(f"nodeSelector wants {listing([unmet(text) for text in data['nodeSelector']], 5)}")
    if data["terms"]:
        terms = [" and ".join(map(unmet, term)) for term in data["terms"]]
        parts.append(f"node affinity wants {', or '.join(terms[:3])}{', or more' if len(terms) > 3 else ''}")
    keys = map(key_of, (*data["nodeSelector"], *(text for term in data["terms"] for text in term)))
    labels = {key: host.label(key) for key in keys if key != NODE_NAME_FIELD} if host.node else {}
    return "; ".join(parts) or "the pod's node affinity has no terms, so it matches no node", {"labels": labels}


def _taints(failure: Failure, pod: Pod, host: Host) -> Described:
    taints = [Taint.parse(taint) for taint in failure.fault.data["taints"]]
    detail = f"does not tolerate {listing([str(taint) for taint in taints], 5)}"
    for taint in taints:
        for near in (toleration for toleration in pod.shape.tolerations if toleration.key == taint.key):
            if near.effect not in ("", taint.effect):
                return f"{detail}; its toleration of {taint.key} is for {near.effect} only", {}
            return f"{detail}; its toleration of {taint.key} is for the value '{near.value}'", {}
    return detail, {}


def _ports(failure: Failure, pod: Pod, host: Host) -> Described:
    wanted, accounting = HostPort(**failure.fault.data), host.release.accounting
    holders = [
        other.key
        for other in host.pods
        if any(ports_clash(wanted, held) for held in demand_of(other.shape, accounting).host_ports)
    ]
    taken = f"is held by {listing(holders)}" if holders else "is taken"
    return f"host port {port_text(wanted)} {taken}", {"holders": [{"pod": key} for key in holders[:_PODS_SHOWN]]}


def _spread(failure: Failure, pod: Pod, host: Host) -> Described:
    data, key = failure.fault.data, failure.fault.data["topologyKey"]
    if failure.fault.reason == pod_topology_spread.MISSING_LABEL_REASON:
        return f"has no {key} label, which the pod spreads over", {}
    count, minimum = failure.operands["count"], failure.operands["minimum"]
    skew, domain = count + data["countsItself"] - minimum, host.label(key)
    if data["domains"] < data["minDomains"]:
        lowest = (
            f"the minimum counts as 0, with {counted(data['domains'], 'domain')} of minDomains {data['minDomains']}"
        )
    else:
        lowest = f"{data['emptiestDomain']} has {minimum:,}"
    detail = f"{domain or 'its ' + key} has {counted(count, 'pod')} matching {data['selector']} and {lowest}"
    return f"{detail}: skew would be {skew}, and maxSkew is {data['maxSkew']}", {"domain": domain, "skew": skew}


def _pod_affinity(failure: Failure, pod: Pod, host: Host) -> Described:
    data, reason = failure.fault.data, failure.fault.reason
    key = data["topologyKey"]
    place = f"in {key}={host.label(key)}" if host.label(key) is not None else f"in its {key}"
    if reason == inter_pod_affinity.AFFINITY_REASON:
        if host.node and host.label(key) is None:
            return f"has no {key} label, which the pod's affinity needs", {"domain": None}
        near = [term for term in pod.shape.affinity_terms if term.weight is None and not term.anti]
        wanted = " and ".join(dict.fromkeys(str(term.selector or "a null selector") for term in near))
        return f"no pod matching {wanted} runs {place}", {"domain": host.label(key)}
    added: Manifest = {"topologyKey": key, "domain": host.label(key)}
    if reason == inter_pod_affinity.ANTI_AFFINITY_REASON:
        terms = [term for term in pod.shape.affinity_terms if term.anti and is_term_of(term, data)]
        found = [other.key for other in host.pods if any(_surely_matches(term, other) for term in terms)]
        added["pods"] = [{"pod": name} for name in found[:_PODS_SHOWN]]
        where = f"here: {listing(found)}" if found else place
        return f"the pod avoids {data['selector']}, which runs {where}", added
    found = [o.key for o in host.pods if any(t.anti and is_term_of(t, data) for t in o.shape.affinity_terms)]
    added["pods"] = [{"pod": name, "selector": data["selector"]} for name in found[:_PODS_SHOWN]]
    return f"the anti-affinity of {listing(found) or 'a pod ' + place} keeps this pod away", added


def _surely_matches(term: AffinityTerm, other: Pod) -> bool:
    """A namespace's labels are not at hand, but for the one that holds its name."""
    selector, name_label = term.namespace_selector, "kubernetes.io/metadata.name"
    by_name = selector is not None and all(requirement.key == name_label for requirement in selector.requirements)
    covered = term.covers(other.namespace, {name_label: other.namespace}) if by_name else False
    return (covered or other.namespace in term.namespaces) and bool(
        term.selector and term.selector.matches(other.labels)
    )


_DESCRIBERS: MappingProxyType[str, Callable[[Failure, Pod, Host], Described]] = MappingProxyType(
    {
        "NodeResourcesFit": _resources,
        "PodFitsResources": _resources,
        "NodeAffinity": _node_affinity,
        "TaintToleration": _taints,
        "NodePorts": _ports,
        "PodTopologySpread": _spread,
        "InterPodAffinity": _pod_affinity,
        "VolumeBinding": describe_volume,
        "VolumeZone": describe_volume,
        "VolumeRestrictions": describe_volume,
        "NodeVolumeLimits": describe_volume,
        "DynamicResources": describe_device,
        "NodeUnschedulable": lambda *_: ("the node is cordoned", {}),
        "NodeName": lambda failure, *_: (f"the pod names the node {failure.fault.data['nodeName']}", {}),
        "NodeDeclaredFeatures": lambda failure, *_: (
            f"its kubelet does not declare {listing(failure.fault.data['features'])}",
            {},
        ),
    }
)
