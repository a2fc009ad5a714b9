"""Remedies for topology spread, from counting the right nodes to giving up the hard rule."""

from collections.abc import Iterator

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Edit, Remedy
from scheduling.diagnosis.fixes.selectors import labelling
from scheduling.diagnosis.near_misses import similar_keys
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.pod_topology_spread import MISSING_LABEL_REASON
from scheduling.kube.manifest import Manifest, merge_patch
from scheduling.kube.node import HOSTNAME

_UNEVEN = "Its replicas may end up less evenly spread."


def spread_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    data, node, shape, table = failure.fault.data, case.table.nodes[row], case.pod.shape, case.table
    key = data["topologyKey"]
    rule = f"the spread constraint on {key}"

    def setting(kind: str, cost: float, field: str, value: object, disruption: str = "") -> Remedy:
        text = f"set {field}: {value} in {rule}"
        return Remedy(kind, cost, text, [_changing(case, key, {field: value})], disruption=disruption)

    skew = next(skew for skew in case.skews if skew.constraint.topology_key == key)
    unlabelled = failure.fault.reason == MISSING_LABEL_REASON
    if unlabelled and (key == HOSTNAME or len(skew.contributors.domains)):
        emptiest = min(skew.contributors.domains.tolist(), key=skew.counts.__getitem__, default=0)
        yield labelling(node, {key: node.name if key == HOSTNAME else skew.topology.values[emptiest] or ""}, 5)
    if not shape.spread_constraints:  # the profile's defaults apply only to a pod that has none
        own = {"maxSkew": skew.constraint.max_skew, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway"}
        own["labelSelector"] = {"matchLabels": shape.manifest["metadata"].get("labels", {})}
        edit = Edit(case.pod, lambda pod: pod["spec"].update(topologySpreadConstraints=[own]))
        text = f"give it a ScheduleAnyway spread constraint on {key}, in place of the profile's default"
        yield Remedy("spread-anyway", 5, text, [edit], disruption=_UNEVEN)
        return
    soft = _changing(case, key, {"whenUnsatisfiable": "ScheduleAnyway", "minDomains": None})
    yield Remedy("spread-anyway", 4.5, f"set whenUnsatisfiable: ScheduleAnyway in {rule}", [soft], disruption=_UNEVEN)
    if unlabelled:
        meant = [] if skew.topology.present.any() else similar_keys(key, table)
        yield from (setting("spread-key", 1, "topologyKey", near) for near in meant if near in node.labels)
        return
    constraint, counted = skew.constraint, skew.contributors.nodes
    if not constraint.honors_taints and (counted & ~table.tolerated_by(shape.tolerations)).any():
        yield setting("spread-policy", 1.5, "nodeTaintsPolicy", "Honor")
    if not constraint.honors_node_affinity and (counted & ~table.matching(shape.node_rules)).any():
        yield setting("spread-policy", 1.5, "nodeAffinityPolicy", "Honor")
    if 0 < data["domains"] < data["minDomains"]:
        yield setting("spread-domains", 2, "minDomains", data["domains"], _UNEVEN)
    needed = failure.operands["count"] + data["countsItself"] - failure.operands["minimum"]
    yield setting("spread-skew", 2.5 + 0.5 * (needed - constraint.max_skew), "maxSkew", needed, _UNEVEN)


def _changing(case: Case, key: str, patch: Manifest) -> Edit:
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

    return Edit(case.pod, apply)
