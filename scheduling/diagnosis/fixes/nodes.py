"""Remedies for a node's own state: cordons, taints and features."""

from collections.abc import Iterator, Sequence

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Edit, Remedy, kubectl, merging
from scheduling.diagnosis.stages import is_condition_taint
from scheduling.engine.attempt import Failure
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.node import Node
from scheduling.kube.taints import CORDON, Taint
from scheduling.text.words import listing

_CONTROL_PLANE = ("node-role.kubernetes.io/", "CriticalAddonsOnly")


def cordon_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    node = case.table.nodes[row]
    yield Remedy(
        "uncordon",
        3,
        f"uncordon {node.name}",
        [merging(node, {"spec": {"unschedulable": None}}), _untainting(node, [CORDON])],
        commands=[kubectl("uncordon", node.name)],
        disruption="First find out why it was cordoned.",
    )


def taint_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    """For one kind of taint at a time. The search comes back for the rest."""
    node, taints = case.table.nodes[row], [Taint.parse(taint) for taint in failure.fault.data["taints"]]
    if reserving := [taint for taint in taints if not is_condition_taint(taint.key)]:
        yield from _reserved(case, node, reserving)
    elif ailing := [taint for taint in taints if taint != CORDON]:
        yield Remedy(
            "repair",
            5,
            f"bring {node.name} back into service, which clears {listing([taint.key for taint in ailing])}",
            [_untainting(node, ailing)],
            commands=[kubectl("describe", "node", node.name)],
        )
    else:
        yield from cordon_remedies(case, row, failure)


def feature_remedies(case: Case, row: int, failure: Failure) -> Iterator[Remedy]:
    node, missing = case.table.nodes[row], failure.fault.data["features"]
    declared = sorted({*section(node.manifest, "status").get("declaredFeatures", ()), *missing})
    text = f"enable {listing(missing)} in the kubelet of {node.name}"
    edit = merging(node, {"status": {"declaredFeatures": declared}})
    yield Remedy("feature", 8, text, [edit], disruption="That kubelet must restart.")


def _reserved(case: Case, node: Node, taints: Sequence[Taint]) -> Iterator[Remedy]:
    names = listing([str(taint) for taint in taints], 4)
    control_plane = any(taint.key.startswith(_CONTROL_PLANE) for taint in taints)
    intended = {taint.key for taint in taints} <= {*(t.key for t in case.pod.shape.tolerations), *case.requests}
    # A pod that selects nothing but nodes with this taint is surely meant for them.
    rules, table = case.pod.shape.node_rules, case.table
    intended |= bool(rules) and not (table.matching(rules) & table.tolerated_by(case.pod.shape.tolerations)).any()

    def tolerate(pod: Manifest) -> None:
        for taint in taints:
            match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
            pod["spec"].setdefault("tolerations", []).append({"key": taint.key, **match, "effect": taint.effect})

    beside = (
        "It would run on a control-plane node."
        if control_plane
        else "It may then use nodes that are set aside for others."
    )
    cost = (1.5 if intended else 9.5 if control_plane else 4.5) + 0.5 * (len(taints) - 1)
    yield Remedy("taint", cost, f"tolerate {names}", [Edit(case.pod, tolerate)], disruption="" if intended else beside)
    yield Remedy(
        "untaint",
        cost + 7,
        f"remove the taint {names} from {node.name}",
        [_untainting(node, taints)],
        commands=[kubectl("taint", "node", node.name, *(f"{taint}-" for taint in taints))],
        disruption=f"Any pod may then land on {node.name}.",
    )


def _untainting(node: Node, taints: Sequence[Taint]) -> Edit:
    def apply(manifest: Manifest) -> None:
        spec = section(manifest, "spec")
        if kept := [taint for taint in spec.pop("taints", ()) if Taint.parse(taint) not in taints]:
            spec["taints"] = kept

    return Edit(node, apply)
