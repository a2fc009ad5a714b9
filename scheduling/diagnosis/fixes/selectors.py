"""Remedies for node selectors and node affinity: correct a near miss, label the node, or ask for less."""

from collections.abc import Iterator, Mapping, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Edit, Remedy, kubectl, merging
from scheduling.diagnosis.near_misses import near_misses
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.node_affinity import ENFORCED_REASON, REASON
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.node import POOL_LABELS, Node
from scheduling.kube.placement import REQUIRED, NodeRules
from scheduling.kube.selectors import NODE_NAME_FIELD, Requirement
from scheduling.kube.workloads import is_tied_to_node
from scheduling.text.words import listing

_PLATFORM = ("kubernetes.io/os", "kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/arch")


def selector_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    node, pod = case.table.nodes[row], case.pod
    if failure.fault.reason == ENFORCED_REASON:
        arguments = case.scheduler.framework_for(pod).profile.args.get("NodeAffinity", {})
        yield from _labelling(node, unmet_by(NodeRules.parse({}, section(arguments, "addedAffinity")), node))
        return
    unmet = unmet_by(pod.shape.node_rules, node)
    if failure.fault.reason != REASON or not unmet:
        if not is_tied_to_node(pod) and (pod.extras or {}).get("pin") not in case.table.row_of:
            edit = merging(pod, {"spec": {"affinity": {"nodeAffinity": {REQUIRED: None}}}})
            yield Remedy("unselect", 12, "remove its required node affinity", [edit])
        return
    yield from _labelling(node, unmet)
    runtime = case.snapshot.get("RuntimeClass", pod.shape.spec.get("runtimeClassName", ""))
    imposed = section(runtime.manifest, "scheduling", "nodeSelector") if runtime else {}
    if any(requirement.key in imposed for requirement in unmet):
        return  # admission would put it back
    meant = {
        requirement: miss.meant
        for requirement in unmet
        for miss in near_misses(requirement, case.table)
        if miss.meant.accepts(node.labels.get(miss.meant.key))
    }
    if meant:
        text = listing([f"{right} instead of {wrong}" for wrong, right in meant.items()])
        yield Remedy("reselect", len(meant), f"select {text}", [_rewriting(case, meant)])
    if not is_tied_to_node(pod):
        cost = 3 + sum(20 if requirement.key in _PLATFORM else 3.5 for requirement in unmet)
        text = f"stop requiring {listing([str(requirement) for requirement in unmet], 5)}"
        risk = "It may land on nodes that it was meant to avoid."
        yield Remedy("unselect", cost, text, [_rewriting(case, dict.fromkeys(unmet))], disruption=risk)


def labelling(node: Node, labels: Mapping[str, str], cost: float) -> Remedy:
    pairs = [f"{key}={value}" for key, value in labels.items()]
    overwrites = ["--overwrite"] if any(key in node.labels for key in labels) else []
    return Remedy(
        "label",
        cost + 4 * len(overwrites),
        f"label {node.name} with {listing(pairs, 5)}",
        [merging(node, {"metadata": {"labels": dict(labels)}})],
        commands=[kubectl("label", "node", node.name, *pairs, *overwrites)],
        disruption=f"Only do so if that is true of {node.name}: other pods go by the label too.",
        one_off=True,
    )


def requirement_manifest(requirement: Requirement) -> Manifest:
    values = {"values": list(requirement.values)} if requirement.values else {}
    return {"key": requirement.key, "operator": requirement.operator, **values}


def unmet_by(rules: NodeRules, node: Node) -> list[Requirement]:
    """Of the selector, and of the term that comes closest."""

    def failing(requirements: Sequence[Requirement]) -> list[Requirement]:
        return [
            r for r in requirements if not r.accepts(node.name if r.key == NODE_NAME_FIELD else node.labels.get(r.key))
        ]

    terms = [failing(term.expressions + term.fields) for term in rules.terms or () if term.expressions or term.fields]
    return list(dict.fromkeys(failing(rules.selector.requirements) + min(terms, key=len, default=[])))


def _labelling(node: Node, unmet: Sequence[Requirement]) -> Iterator[Remedy]:
    """Not for the labels that the kubelet or the cloud sets, since they state facts."""
    for requirement in unmet:
        owned = "kubernetes.io/" in requirement.key and not requirement.key.startswith("node-role.")
        if owned or requirement.key in (NODE_NAME_FIELD, *POOL_LABELS) or requirement.operator not in ("In", "Exists"):
            return
    if unmet:
        yield labelling(node, {r.key: r.values[0] if r.values else "" for r in unmet}, 4 + 2 * len(unmet))


def _rewriting(case: Case, replacements: Mapping[Requirement, Requirement | None]) -> Edit:
    def rewritten(entries: Sequence[Manifest]) -> list[Manifest]:
        results = [replacements.get(found, found) for found in map(Requirement.parse, entries)]
        return [requirement_manifest(requirement) for requirement in results if requirement]

    def apply(pod: Manifest) -> None:
        selector = section(pod, "spec", "nodeSelector")
        for key, value in list(selector.items()):
            if (old := Requirement(key, "In", (value,))) in replacements:
                del selector[key]
                if new := replacements[old]:
                    selector[new.key] = new.values[0]
        affinity = section(pod, "spec", "affinity", "nodeAffinity")
        for term in section(affinity, REQUIRED).get("nodeSelectorTerms", ()):
            had_any = any(term.values())
            for field in list(term):
                if kept := rewritten(term.pop(field)):
                    term[field] = kept
            if had_any and not term:  # an empty term would match no node, rather than all
                affinity.pop(REQUIRED, None)

    return Edit(case.pod, apply)
