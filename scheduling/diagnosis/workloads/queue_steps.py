"""What to do about a Workload that Kueue holds. It is never to remove the gate, or to unsuspend the Job."""

from collections.abc import Iterator

from scheduling.controllers.kueue.queues import Queues
from scheduling.controllers.kueue.verdict import Reason, Verdict
from scheduling.controllers.kueue.workloads import POD_GROUP_LABEL
from scheduling.diagnosis.commands import kubectl, patching, with_group
from scheduling.kube.kinds import export_command
from scheduling.kube.kinds.kueue import ADMISSION_CHECK, CLUSTER_QUEUE, GROUP, LOCAL_QUEUE, QUEUE_LABEL, WORKLOAD
from scheduling.text.references import Piece, Text, with_command
from scheduling.text.words import listing


def next_steps(verdict: Verdict, reason: Reason | None, queues: Queues, is_brief: bool) -> Iterator[Piece]:
    workload = verdict.workload.resource
    if advice := _advice(verdict, reason, queues):
        yield advice
    if is_brief:
        ref = queues.subject_of(verdict.workload)
        yield with_command(
            "For it in full, run ", f"schedviz explain --workload {ref.qualified_kind.lower()}/{ref.key}", "."
        )
    elif verdict.workload.is_supposed:
        yield with_command("See whether Kueue has made its Workload: ", listing_workloads(workload.namespace))
    else:
        reading = kubectl("describe", with_group(WORKLOAD), workload.name, namespace=workload.namespace)
        yield with_command("Read what Kueue says of it now: ", reading)
    if verdict.unread:
        yield exporting()


def listing_workloads(namespace: str) -> str:
    return kubectl("get", f"workloads.{GROUP}", namespace=namespace)


def exporting() -> Text:
    return with_command("For the quota, flavors and order, export Kueue's objects too: ", export_command({GROUP}))


def incomplete_group(name: str) -> str:
    return f"Kueue makes a Workload for {POD_GROUP_LABEL} {name} only once all of the group's pods exist"


def _advice(verdict: Verdict, reason: Reason | None, queues: Queues) -> Piece:
    workload, local = verdict.workload.resource, verdict.local_queue
    name = verdict.workload.reserved_in or (local.spec.get("clusterQueue", "") if local else "")
    queue = f"ClusterQueue {name}" if name else "its ClusterQueue"
    names = verdict.obstacles[0].names if verdict.obstacles else ()
    match reason:
        case "deactivated":
            command = patching(WORKLOAD, workload.namespace, workload.name, {"spec": {"active": True}}, "--type=merge")
            return with_command("Once the reason for its deactivation is gone, put it back in its queue: ", command)
        case "no-local-queue":
            others = [each.name for each in queues.snapshot.all(LOCAL_QUEUE, workload.namespace)]
            choice = f": {listing(others, 5, joint='or')}" if others else ""
            return f"Create that LocalQueue, or set the label {QUEUE_LABEL} to one in {workload.namespace}{choice}."
        case "no-cluster-queue":
            return f"Create {queue}, or use a LocalQueue that points to another. A LocalQueue cannot be repointed."
        case "local-queue-stopped" | "cluster-queue-stopped":
            return "Ask whoever stopped the queue whether its stopPolicy can go back to None."
        case "missing-flavor" | "missing-check":
            return f"Create {listing(names)}, or take it out of {queue}."
        case "inactive-check" | "checks" if names:
            return with_command(
                "Find the check's controller: ", kubectl("describe", with_group(ADMISSION_CHECK), *names)
            )
        case "cohort-cycle":
            return "Correct the parentName of its cohorts, so that they form a tree."
        case "inactive" if name:
            return with_command(
                "Read the queue's Active condition: ", kubectl("describe", with_group(CLUSTER_QUEUE), name)
            )
        case "namespace":
            return f"Label the namespace to match the namespaceSelector of {queue}. An absent selector matches nothing."
        case "uncovered":
            return f"Add {listing(names) or 'the resource'} to a resource group of {queue}, or stop requesting it."
        case "no-flavor":
            return "Change the pods' tolerations or node selector to suit a flavor, or use another queue."
        case "exceeds-maximum":
            return f"Waiting will not help: ask for less, or have the quota of {queue} raised."
        case "quota":
            return f"Wait for running Workloads to finish, ask for less, or have the quota of {queue} raised."
        case "order":
            return "Wait for those ahead of it, or submit it with a higher WorkloadPriorityClass."
    return "If it goes on waiting, check that Kueue's controller runs, and read its logs." * verdict.is_admissible
