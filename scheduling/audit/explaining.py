"""Why a workload fails a probe, in words."""

from collections.abc import Sequence

from scheduling.audit.acceptance import accepting
from scheduling.audit.playing import Play
from scheduling.audit.probes import Failure
from scheduling.controllers.drains import BUDGET
from scheduling.controllers.ownership import Workload
from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.workloads.creation import refusal_stop
from scheduling.diagnosis.workloads.documents import Stop
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.schema.pod import ACCEPT_RISKS
from scheduling.text.references import Break, ObjectRef, Part, Piece, Text, quoted, with_command
from scheduling.text.words import agreeing, counted

STRANDED, ATTACHED = "stranded", "attached-to-old-pod"
_VOLUME_PLACES = ("VolumeBinding", "VolumeZone")
_DETAILS = 2


def explain(failure: Failure, play: Play) -> None:
    """Gives a failure its reason, while the snapshot is as the play left it."""
    if not failure.waiting:
        return
    loop, pod = play.what_if, failure.waiting[0]
    if refused := loop.cluster.refused.get(pod.key):
        stop = refusal_stop(Workload(failure.ref), refused.refusal, len(failure.waiting), loop.snapshot)
        failure.stop, cause = stop._replace(pod=pod), stop.cause
    elif pod.node_name and failure.probe.scenario == "rollout":
        headline = "The new pod goes to another node, and waits for a ReadWriteOnce volume that the old pod keeps"
        cause = Cause.of((ATTACHED,), "", headline)
        failure.stop = Stop("starting", cause, len(failure.waiting), pod=pod)
    elif pod.node_name:
        cause = Cause.of(
            (STRANDED,), "", "Its pods tolerate an unreachable node for good, so they stay where none runs"
        )
    else:
        attempt = loop.scheduler.schedule(pod, loop.snapshot)
        cause = Diagnoser(loop.scheduler, loop.snapshot).cause(attempt, is_fleeting=True)
        placing = (column.failed for column in attempt.matrix.filters if column.plugin in _VOLUME_PLACES)
        failure.is_held_by_volume = any(failed is not None and failed.any() for failed in placing)
    failure.reason, failure.category = _in_brief(cause.text, failure, loop.snapshot), cause.category


def _in_brief(cause: Text, failure: Failure, snapshot: Snapshot) -> Text:
    """Keeps the headline and a detail or two. That the pod would fit on a node that is lost is no news."""
    headline, *details = cause.items()

    def is_lost(part: Part) -> bool:
        node = snapshot.nodes.get(part.name) if isinstance(part, ObjectRef) and part.kind == "Node" else None
        return bool(node and failure.probe.target in (node.name, node.zone))

    kept = [detail for detail in details if not any(map(is_lost, detail.parts))]
    return Text.join(Break(), [headline, *kept[:_DETAILS]])


def cause_of(failures: Sequence[Failure], pods: int) -> Text:
    """Returns one sentence for the worst failure, the first, and then its reasons."""
    worst = failures[0]
    more = counted(
        len(failures) - 1, {"recreate": "other pod", "zone-loss": "other zone"}.get(worst.probe.scenario, "other node")
    )
    rivals = Text.listing([ObjectRef.to_workload(ref) for ref in worst.rivals])
    items = (
        _headline(worst, pods),
        *(worst.reason.items() if worst.reason else ()),
        _blocking(worst),
        rivals and Text("It competes with ", rivals, " for what is left, and chance decides which goes short"),
        f"It fails for {more} too" if failures[1:] else "",
    )
    return Text.join(Break(), map(Text.sentences, filter(None, items)))


def next_steps(workload: Workload, worst: Failure, has_fixes: bool) -> list[Text]:
    """Returns the advice that cannot be tried, ending with the way to accept the risk."""
    scenario, steps = worst.probe.scenario, list[Piece]()
    if workload.ref.qualified_kind == "Pod":
        steps.append("Give it a controller, such as a Deployment or a Job")
    elif worst.category == STRANDED:
        steps.append("Give its toleration of node.kubernetes.io/unreachable a tolerationSeconds")
    elif worst.is_held_by_volume and not has_fixes:
        steps.append("Its data is tied to that place. Replicate it, or move it to storage that other nodes can reach")
    if command := accepting(workload, scenario):
        steps.append(with_command("If this is intended, accept it with ", command, "."))
    else:
        steps.append(f"If this is intended, accept it with the annotation {ACCEPT_RISKS}: {scenario} on its pods")
    return list(map(Text.sentences, steps))


def _headline(failure: Failure, pods: int) -> Text:
    scenario, target = failure.probe
    lack = f"{failure.short:,} of its {pods:,} pods {agreeing(failure.short, 'does', 'do')} not come back"
    lack = lack if failure.short < pods else "its only pod does not come back" if pods == 1 else "no pod comes back"
    match scenario:
        case "recreate":
            return Text("If ", ObjectRef.of("Pod", target), " is deleted, it does not come back")
        case "rollout" if failure.short:
            return Text(f"Its next rollout gets stuck with {pods - failure.short:,} of {counted(pods, 'pod')} running")
        case "rollout":
            return Text("Its next rollout gets stuck, while the old pods keep running")
        case "drain" if not failure.short:
            return Text("It keeps ", ObjectRef.of("Node", target), " from being drained")
        case "drain":
            return Text("If ", ObjectRef.of("Node", target), f" is drained, {lack}")
        case "node-loss":
            return Text("If ", ObjectRef.of("Node", target), f" fails, {lack}")
    return Text(f"If {target} fails, {lack}")


def _blocking(failure: Failure) -> Text:
    if (blocker := failure.blocker) is None:
        return Text()
    kind = f"{BUDGET} " if blocker.kind == BUDGET else ""
    return Text(kind, ObjectRef.of(blocker.kind, blocker.name), " ", quoted(blocker.reason))
