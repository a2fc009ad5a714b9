"""What controllers report of their refused pods, and whether such a report still holds."""

import re
from contextlib import suppress

from scheduling.controllers.admission.quotas import QUOTA
from scheduling.controllers.admission.refusal import Refusal, Rule
from scheduling.controllers.admission.totals import stated
from scheduling.controllers.events import latest_event
from scheduling.controllers.ownership import Workload, failure_of, workloads_in
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.kinds.events import FAILED_CREATE
from scheduling.kube.quantity import thousandths
from scheduling.kube.workloads import WorkloadRef

_CONTROLLERS_WORDS = re.compile(
    r"\(combined from similar events\): |Error creating(?: job)?: |[Cc]reate (?:Pod|Claim) \S+ .{0,600}?failed error: "
)
# In the order in which they are tried, since a webhook or a policy may say anything after its name.
_RULES: tuple[tuple[Rule, re.Pattern[str]], ...] = (
    ("Webhook", re.compile(r'webhook "([^"]+)"')),
    ("AdmissionPolicy", re.compile(r"ValidatingAdmissionPolicy '([^']+)'")),
    ("PodSecurity", re.compile(r'violates PodSecurity "([^"]+)"')),
    ("ResourceQuota", re.compile(r"(?:exceeded|failed|status unknown for) quota: ([\w.-]+)")),
    ("PriorityClass", re.compile(r"no PriorityClass with name (\S+) was found")),
    ("RuntimeClass", re.compile(r'RuntimeClass "([^"]+)" not found')),
    ("ServiceAccount", re.compile(r'serviceaccount "([^"]+)" not found')),
    ("LimitRange", re.compile(r"(?:usage|ratio) per (?:Container|Pod|Pers)()|must be less than or equal to \S+ limit")),
)
_REQUESTED = re.compile(r", requested: (\S+), used: ")


def last_refusal(workload: Workload, snapshot: Snapshot) -> Refusal | None:
    """Returns the latest report of a controller that still lacks pods, or of a CronJob that has made no Job since."""
    short = [shortage.controller for shortage in workload.shortages()]
    reports = []
    for controller in (*short, *filter(None, [workload.resource])):
        if short and (failure := failure_of(controller)):
            reports.append((failure.get("lastTransitionTime", ""), failure.get("message", "")))
        if (event := latest_event(snapshot, controller, FAILED_CREATE)) and (short or controller.kind == "CronJob"):
            made = [pod.created for pod in workload.pods_of(controller)]
            made += [
                job.metadata.get("creationTimestamp", "") for job in workload.children if controller.kind == "CronJob"
            ]
            if max(made, default="") <= event.get("lastTimestamp", "~"):
                reports.append((event.get("lastTimestamp", ""), event["message"]))
    if not reports:
        return None
    time, message = max(reports)
    for _ in range(2):
        message = message[found.end() :] if (found := _CONTROLLERS_WORDS.match(message)) else message
    matches = ((rule, found[1] or "") for rule, pattern in _RULES if (found := pattern.search(message)))
    return Refusal(*next(matches, ("Other", "")), message, reported_at=time)


def last_refusals(snapshot: Snapshot) -> dict[WorkloadRef, Refusal]:
    """Returns the report of each workload that has one. The pods are read only if some controller has complained."""

    def any_complains() -> bool:
        controllers = (each for kind in WORKLOAD_KINDS for each in snapshot.all(kind))
        return any(map(failure_of, controllers)) or any(
            e.manifest["reason"] == FAILED_CREATE for e in snapshot.all("Event")
        )

    if not snapshot.memo("complaints", ("Event", *WORKLOAD_KINDS), any_complains):
        return {}

    def build() -> dict[WorkloadRef, Refusal]:
        return {ref: found for ref, each in workloads_in(snapshot).items() if (found := last_refusal(each, snapshot))}

    return snapshot.memo("last refusals", ("Event", "Pod", *WORKLOAD_KINDS), build)


def pod_security_level(namespace: str, snapshot: Snapshot) -> str:
    """Returns the level that the namespace enforces, or "" if that is left to the cluster's default."""
    return snapshot.namespace_labels(namespace).get("pod-security.kubernetes.io/enforce", "")


def still_holds(reported: Refusal, namespace: str, snapshot: Snapshot, is_same_pod: bool = True) -> bool:
    """Returns whether to believe a report although the objects admit the pod. They overrule it where they are known."""
    match reported.rule:
        case "ResourceQuota" if quota := snapshot.get(QUOTA, reported.name, namespace):
            # A webhook may add containers, so the real pod can need more than its template.
            listed = found[1].split(",") if is_same_pod and (found := _REQUESTED.search(reported.message)) else ()
            used, hard = stated(quota.status, "used"), stated(quota.status, "hard")
            with suppress(InputError):  # any tenant can write events
                return any(
                    used[key].thousandths + thousandths(amount) > hard[key].thousandths
                    for key, _, amount in (each.partition("=") for each in listed)
                    if key in used and key in hard
                )
            return False
        case "ResourceQuota" | "LimitRange" | "PriorityClass" | "RuntimeClass":
            return not snapshot.knows(reported.rule)
        case "PodSecurity":
            return pod_security_level(namespace, snapshot) != "privileged"
    return True
