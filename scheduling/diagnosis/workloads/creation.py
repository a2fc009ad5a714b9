"""Why a controller's pods do not exist."""

import shlex
from itertools import count

from scheduling.controllers.admission import policy_refusals
from scheduling.controllers.admission.quotas import QUOTA, charged, counts, usage_of
from scheduling.controllers.admission.refusal import Refusal, Shortfall
from scheduling.controllers.admission.reported import last_refusal, still_holds
from scheduling.controllers.admission.totals import containers_of
from scheduling.controllers.admission.wording import RULES, refusal_text, reported_time
from scheduling.controllers.cluster import SimulatedCluster
from scheduling.controllers.ownership import Shortage, Workload
from scheduling.controllers.replicas import missing_claims, replicas_of, stateful_pod
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.commands import kubectl, nudging, with_group
from scheduling.diagnosis.workloads.documents import Stop, WorkloadStage
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Resource, section
from scheduling.kube.node import is_down
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import Quantity
from scheduling.kube.workloads import template_of, workload_of
from scheduling.text.references import Piece, Text, with_command
from scheduling.text.words import counted, listing

_USERS_NAMED = 3


def creation_stop(workload: Workload, cluster: SimulatedCluster) -> Stop | None:
    """Returns why pods are missing, as far as admission explains it: by the objects, or else by a report."""
    snapshot, reported = cluster.snapshot, last_refusal(workload, cluster.snapshot)
    shortages = [each for each in workload.shortages() if not waits_for_its_turn(workload, each.controller)]
    for controller, missing in shortages:
        if refusal := _computed_refusal(workload, controller, cluster):
            return refusal_stop(workload, refusal, missing, snapshot, reported)._replace(controller=controller)
    if reported is None or not (shortages or workload.ref.qualified_kind == "CronJob"):
        return None
    shortage = shortages[0] if shortages else Shortage(workload.resource or workload.controllers[0], 1)
    if still_holds(reported, workload.ref.namespace, snapshot):
        stop = refusal_stop(workload, reported, shortage.missing, snapshot, reported)
        return stop._replace(controller=shortage.controller)
    if not shortages:
        return None
    cause = Cause.of(
        ("retrying",),
        "Its controller has not tried again yet",
        f"Nothing refuses its pods any more, but its controller has not yet made the missing {shortage.missing:,}",
        f"The refusal that it last reported{reported_time(reported)} no longer applies",
        "A controller waits up to 17 minutes between tries",
    )
    controller = shortage.controller
    steps = (f"Have it try now: {nudging(controller.kind, controller.namespace, controller.name)}",)
    return Stop("admission", cause, shortage.missing, reported.message, reported.reported_at or "", steps)


def unexplained_stop(workload: Workload, snapshot: Snapshot) -> Stop | None:
    """Returns a stop for pods that a controller knows to be missing, though nothing says why."""
    for controller, missing in workload.shortages():
        if pod := _stuck_predecessor(workload, snapshot):
            headline = Text(pod, f" cannot be replaced while it terminates on {pod.node_name}, which is not ready")
            advice = "Once you know that the node is off, delete the Node, or the pod with --force."
            cause = Cause.of(("terminating",), "An old pod is stuck", headline)
            return Stop("admission", cause, 1, next_steps=(advice,), pod=pod)
        if _has_settled(controller) and not waits_for_its_turn(workload, controller):
            unread = [KINDS[kind].plural for kind in (QUOTA, "LimitRange", "Event") if not snapshot.knows(kind)]
            cause = Cause.of(
                ("not-created",),
                "Its pods are not created",
                f"Its controller lacks {counted(missing, 'pod')}, and nothing in the input says why",
                f"The input has no {listing(unread, joint='or')}" if unread else "",
            )
            words = ("events", "--for", f"{with_group(controller.kind)}/{controller.name}")
            steps = (with_command("Read its controller's events: ", kubectl(*words, namespace=controller.namespace)),)
            return Stop("admission", cause, missing, next_steps=steps)
    return None


def waits_for_its_turn(workload: Workload, controller: Resource) -> bool:
    """Returns whether a StatefulSet holds its next pod back until another is ready, or gone."""
    if controller.kind != "StatefulSet":
        return False
    is_ordered = controller.spec.get("podManagementPolicy") != "Parallel"
    first = _first_missing(workload, controller)
    earlier = {f"{controller.name}-{ordinal}" for ordinal in range(first) if is_ordered}
    return any(
        pod.name == f"{controller.name}-{first}" or (pod.name in earlier and not pod.is_ready) for pod in workload.pods
    )


def next_pod(workload: Workload, controller: Resource, cluster: SimulatedCluster) -> Pod:
    """Returns the pod that the controller would make, with the containers that webhooks added to its siblings."""
    spec = section(template_of(controller), "spec")
    own = {container["name"] for _, container in containers_of(spec)}
    for sibling in workload.pods_of(controller)[:1] or workload.pods[:1]:
        source = (
            cluster.snapshot.get(owner.kind, owner.name, sibling.namespace) if (owner := sibling.shape.owner) else None
        )
        typed = own | {c["name"] for _, c in containers_of(section(template_of(source), "spec"))} if source else None
        for listed in ("containers", "initContainers") if typed and spec else ():
            if injected := [each for each in sibling.shape.spec.get(listed, ()) if each["name"] not in (typed or ())]:
                spec = spec | {listed: [*spec.get(listed, ()), *injected]}
    controller = controller.patched({"spec": {"template": {"spec": spec}}}) if spec else controller
    if controller.kind == "StatefulSet":
        return stateful_pod(cluster, controller, _first_missing(workload, controller), "")
    return next(replicas_of(cluster, controller))


def _computed_refusal(workload: Workload, controller: Resource, cluster: SimulatedCluster) -> Refusal | None:
    try:
        pod = next_pod(workload, controller, cluster)
        claims = missing_claims(cluster, controller, pod) if controller.kind == "StatefulSet" else []
    except InputError:
        return None  # it has no template, or names a class whose kind the input lacks
    quotas = cluster.snapshot.all(QUOTA, pod.namespace)
    with cluster.snapshot.trial():
        for claim in claims:
            if refusal := next(policy_refusals(claim, cluster.snapshot), None):
                return refusal._replace(claim=claim.name)
            cluster.snapshot.update(quotas := [charged(quota, [claim], 1) for quota in quotas])
    return cluster.maker.refusal_of(pod) or next(policy_refusals(pod, cluster.snapshot), None)


def refusal_stop(
    workload: Workload, refusal: Refusal, missing: int, snapshot: Snapshot, reported: Refusal | None = None
) -> Stop:
    namespace, (category, title) = workload.ref.namespace, RULES[refusal.rule]
    if refusal.rule == "Validation" and refusal.name:
        category, title = RULES["LimitRange"]
    details = [_usage(shortfall, refusal, namespace, snapshot) for shortfall in refusal.shortfalls]
    has_enough = len(workload.active_pods) >= (workload.desired or 0)
    if has_enough and workload.children[1:] and workload.ref.kind != "CronJob":
        details.insert(0, Text("That is the surge of its rollout, which is stuck while the old pods keep running"))
    steps = [advice] if (advice := _advice(refusal, namespace)) else []
    if refusal.rule in KINDS and not snapshot.knows(refusal.rule):
        details.append(Text(f"The input has no {KINDS[refusal.rule].plural}, so this cannot be checked"))
        steps.append(f"Export {KINDS[refusal.rule].plural} too, for the numbers and a fix.")
    cause = Cause.of((category, refusal.name), title, refusal_text(refusal, missing), *details)
    said = (reported.message, reported.reported_at or "") if reported else ("", "")
    stage: WorkloadStage = "starting" if refusal.rule == "Kubelet" else "admission"
    return Stop(stage, cause, missing, *said, tuple(steps), refusal=refusal)


def _advice(refusal: Refusal, namespace: str) -> Piece:
    name = shlex.quote(refusal.name)
    match refusal.rule:
        case "PodSecurity":
            return (
                "Give the template the securityContext that the message asks for, or lower the namespace's "
                "pod-security.kubernetes.io/enforce label."
            )
        case "ServiceAccount":
            return f"Create ServiceAccount {name} in {namespace}, or correct the template's serviceAccountName."
        case "AdmissionPolicy":
            reading = kubectl("get", "validatingadmissionpolicy", refusal.name, "-o", "yaml")
            return with_command("Read the rule with ", reading, ".")
        case "Webhook":
            finding = kubectl("get", "validatingwebhookconfigurations,mutatingwebhookconfigurations")
            return with_command(f"Find {name} with ", finding, ", and check its policy and whether its service is up.")
        case "RuntimeClass":
            return f"Create RuntimeClass {name} with the handler that the nodes offer, or correct the template."
    return ""


def _usage(shortfall: Shortfall, refusal: Refusal, namespace: str, snapshot: Snapshot) -> Text:
    """Says how much of a quota's key is used, and by whom."""
    quota, key = snapshot.get(QUOTA, refusal.name, namespace), shortfall.key
    noun, users = "claim" if refusal.claim else "pod", dict[str, Quantity]()
    for user in snapshot.all("PersistentVolumeClaim", namespace) if refusal.claim else snapshot.pods_in(namespace):
        if quota and counts(quota, user) and (amount := usage_of(user).get(key)) and amount.thousandths:
            owner = workload_of(user, snapshot.get) if isinstance(user, Pod) else None
            name = f"{owner.qualified_kind} {owner.name}" if owner else f"{noun} {user.name}"
            users[name] = users.get(name, Quantity()).plus(amount)
    largest = sorted(users, key=lambda name: (-users[name].thousandths, name))
    by_whom = f", by {listing([f'{name} ({users[name]})' for name in largest], _USERS_NAMED)}" if users else ""
    rest = shortfall.used.plus(Quantity(sum(each.thousandths for each in users.values())), -1)
    unseen = f"; the input's {noun}s leave {rest} of that unexplained" if rest.thousandths > 0 else ""
    return Text(f"{shortfall.used} of its {shortfall.hard} {key} is used{by_whom}{unseen}")


def _has_settled(controller: Resource) -> bool:
    """Returns whether its controller has acted on the spec as it is, and is not just waiting after a failed pod."""
    status = controller.status
    if controller.kind == "Job":
        return "startTime" in status and not status.get("failed")
    return bool(status.get("observedGeneration", 0) >= controller.metadata.get("generation", 1))


def _first_missing(workload: Workload, stateful_set: Resource) -> int:
    present = {pod.name for pod in workload.active_pods}
    ordinals = count(section(stateful_set.spec, "ordinals").get("start", 0))
    return int(next(ordinal for ordinal in ordinals if f"{stateful_set.name}-{ordinal}" not in present))


def _stuck_predecessor(workload: Workload, snapshot: Snapshot) -> Pod | None:
    leaving = (pod for pod in workload.pods if pod.shape.terminating and workload.ref.qualified_kind == "StatefulSet")
    return next((pod for pod in leaving if (node := snapshot.nodes.get(pod.node_name)) and is_down(node)), None)
