"""Fixes for pods that stop before or after scheduling. Admission, the controllers and the engine try each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, count, islice
from typing import NamedTuple

from scheduling.controllers.admission.quotas import QUOTA, usage_of
from scheduling.controllers.admission.totals import stated
from scheduling.controllers.cluster import OnUpdate
from scheduling.controllers.ownership import Workload, wanted_by
from scheduling.controllers.pod_making import PodMaker
from scheduling.controllers.workload_controllers import WorkloadEdit
from scheduling.diagnosis.commands import kubectl, nudging, patching, piped_in, with_group
from scheduling.diagnosis.documents import Advice
from scheduling.diagnosis.fixes.jobs import job_change
from scheduling.diagnosis.fixes.offline import not_evaluated, without_extenders
from scheduling.diagnosis.fixes.patches import as_yaml, merge_diff, strategic_patches
from scheduling.diagnosis.fixes.report import Creation, Deletion, Fix, Helps, Patch
from scheduling.diagnosis.fixes.templates import TemplateChange, template_change
from scheduling.diagnosis.workloads.documents import Stop, WorkloadState
from scheduling.diagnosis.workloads.survey import WorkloadSurvey
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest, Resource, merge_patch, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import Quantity
from scheduling.kube.workloads import subject_of, template_of
from scheduling.text.references import Text, with_command
from scheduling.text.words import counted, listing
from scheduling.whatif.queue_fixes import can_be_fixed, queue_fixes
from scheduling.whatif.resource_edits import above_default_limits, widened, with_limits, within_range
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.targets import as_target

_MOST_ATTEMPTS, _NODES_LISTED = 500, 50
_SEARCHES, _PODS_SEARCHED = range(5, 101), 1_000_000  # each search reads every pod
_FIXABLE = ("pinned", "attached-to-old-pod", "quota", "limit-range", "priority-class")
_EDITABLE = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController")
_UNLIMITED = "1E"


class Proposal(NamedTuple):
    summary: str
    disruption: str
    policies: Sequence[tuple[Resource | None, Resource]] = ()  # each as it is, and as it should be
    patch: Manifest | None = None  # for the workload's strategy
    template: TemplateChange | None = None


def states_with_fixes(
    survey: WorkloadSurvey,
    scheduler: Scheduler,
    stops: Iterable[tuple[Workload, Stop | None]],
    advice_for: Callable[[Pod], Advice],
) -> Iterator[WorkloadState]:
    """Yields the states, the worst first. Where pods wait for a node, the fixes are those of one such pod."""
    entries = [(survey.state_of(workload, stop), workload, stop) for workload, stop in stops]
    searches = count()
    most = min(max(_PODS_SEARCHED // (len(survey.snapshot.pods) + 1), _SEARCHES[0]), _SEARCHES[-1])
    for state, workload, stop in sorted(entries, key=lambda each: (bool(each[2]), each[0].impact), reverse=True):
        if stop and stop.verdict:
            if stop.standing and can_be_fixed(stop.verdict):
                if next(searches) < most:
                    state.fixes = queue_fixes(scheduler, survey.snapshot, stop.verdict)
                else:
                    state.next_steps.append(_asking_for_fixes(workload))
        elif stop and stop.stage in ("queue", "scheduling"):
            advice = advice_for(stop.pod) if stop.pod else Advice()
            state.fixes, state.next_steps = advice.fixes, [*state.next_steps, *advice.next_steps]
        elif stop and stop.cause.category in _FIXABLE:
            if next(searches) < most:
                state.fixes = _workload_fixes(scheduler, survey.snapshot, workload, stop)
            else:
                state.next_steps.append(_asking_for_fixes(workload))
        yield state


def _asking_for_fixes(workload: Workload) -> Text:
    return with_command("For fixes, run ", f"schedviz explain --workload {as_target(workload.ref)}", ".")


def _workload_fixes(scheduler: Scheduler, snapshot: Snapshot, workload: Workload, stop: Stop) -> list[Fix]:
    """Returns the proposals under which the workload's pods are all admitted and some are placed, best first."""
    fixer = WorkloadFixer(scheduler, snapshot, workload, stop)
    with suppress(InputError):  # the data is too thin to make its pods
        fixes = [fix for proposal in fixer.proposals() if (fix := fixer.tried(proposal))]
        return sorted(fixes, key=lambda fix: bool(fix.helps and fix.helps.pods < fix.helps.of))
    return []


def strategy_patch(name: str, settings: Manifest | None) -> Manifest:
    return {"spec": {"strategy": {"type": name, "rollingUpdate": settings}}}


class WorkloadFixer:
    """Proposes changes to policies or to the workload that lift a stop, and tries them."""

    def __init__(self, scheduler: Scheduler, snapshot: Snapshot, workload: Workload, stop: Stop) -> None:
        self._scheduler, self._snapshot, self._workload, self._stop = scheduler, snapshot, workload, stop
        self._editable = workload.resource if workload.ref.qualified_kind in _EDITABLE else None
        job = stop.controller if stop.controller and stop.controller.kind == "Job" else None
        if job and not (workload.ref.group or workload.pods_of(job) or job.status.get("succeeded")):
            self._editable = job
        self._is_rolling = sum(bool(wanted_by(each)) for each in workload.children) > 1

    def proposals(self) -> Iterator[Proposal]:
        refusal, category, namespace = self._stop.refusal, self._stop.cause.category, self._workload.ref.namespace
        if category == "pinned":
            yield from self._editing(
                "Remove nodeName from the template, so that the scheduler places its pods", {"nodeName": None}
            )
        elif category == "attached-to-old-pod" and self._editable and self._editable.kind == "Deployment":
            disruption = "The old pod stops before the new one starts, now and in every rollout"
            yield Proposal("Use the strategy Recreate", disruption, patch=strategy_patch("Recreate", None))
        elif refusal is None or not (self._editable or self._stop.controller):
            return
        elif refusal.rule == "ResourceQuota" and refusal.unstated:
            yield from self._with_resources("Set", partial(with_limits, refusal.unstated))
        elif refusal.rule == "ResourceQuota":
            yield from self._larger_quotas()
            if self._is_rolling and self._editable and self._editable.kind == "Deployment":
                patch = strategy_patch("RollingUpdate", {"maxSurge": 0, "maxUnavailable": 1})
                disruption = "It runs one pod short during every rollout"
                yield Proposal("Roll with maxSurge 0 and maxUnavailable 1", disruption, patch=patch)
        elif category == "limit-range" and (limit_range := self._snapshot.get("LimitRange", refusal.name, namespace)):
            yield from self._within(limit_range)
        elif refusal.rule == "PriorityClass" and refusal.reported_at is None:
            yield from self._restored_class(refusal.name)
            yield from self._editing("Remove priorityClassName from the template", {"priorityClassName": None})

    def tried(self, proposal: Proposal) -> Fix | None:
        snapshot, ref = self._snapshot, self._workload.ref
        with snapshot.trial():
            what_if = self.played(proposal)
            own = [
                pod
                for key in what_if.cluster.origins
                or [pod.key for pod in self._workload.active_pods if not pod.is_ready]
                if (pod := snapshot.pods.get(key)) and subject_of(pod, snapshot.get) == ref
            ]
            is_refused = any(each.ref == ref for each in what_if.refused())
            displaced = (key for key, origin in what_if.cluster.origins.items() if origin.kind == "displaced")
            is_harmful = bool(what_if.cluster.lost) or any(map(what_if.cluster.is_waiting, displaced))
        nodes = sorted({pod.node_name for pod in own} - {""})
        if is_refused or is_harmful or not nodes:
            return None
        helps = Helps(sum(bool(pod.node_name) for pod in own), len(own))
        left = (
            f"Only {helps.pods:,} of the {helps.of:,} new pods are known to find a node"
            if helps.pods < helps.of
            else ""
        )
        changes, commands, documents = self.steps(proposal)
        return Fix(
            summary=Text.sentences(proposal.summary),
            nodes=nodes[:_NODES_LISTED],
            node_count=len(nodes),
            not_evaluated=not_evaluated(self._scheduler, own[0]),
            changes=changes,
            disruption=Text.sentences(proposal.disruption, left),
            preempts=[],
            commands=commands,
            helps=helps,
            yaml="---\n".join(documents),
        )

    def played(self, proposal: Proposal, on_change: OnUpdate | None = None) -> WhatIf:
        """Applies the proposal and schedules what follows. It changes the snapshot, so call it inside a trial."""
        old = self._editable or self._stop.controller
        assert old is not None
        rolling_to = "" if proposal.template or old is not self._editable else self._workload.rolling_to
        patch = proposal.template.merge_patch if proposal.template else proposal.patch or {}
        edit = WorkloadEdit(old.patched(patch), old, rolling_to=rolling_to)
        policies = [new for _, new in proposal.policies]
        what_if = WhatIf(
            without_extenders(self._scheduler), self._snapshot, policies, on_change=on_change, edits=[edit]
        )
        deque(islice(what_if.attempts(backlog=False, of=self._workload.ref), _MOST_ATTEMPTS), maxlen=0)
        return what_if

    def steps(self, proposal: Proposal) -> tuple[list[Patch | Deletion | Creation], list[str], list[str]]:
        """Returns the changes, the commands, and the patches as YAML."""
        changes: list[Patch | Deletion | Creation] = []
        commands, documents = [], []
        for old, new in proposal.policies:
            if old is None:
                changes.append(Creation(new.manifest))
                commands.append(piped_in(new.manifest))
                continue
            patch = merge_diff(old.manifest, new.manifest)
            commands.append(patching(old.kind, old.namespace, old.name, patch, "--type=merge"))
            documents.append(as_yaml(old.kind, old.namespace, old.name, patch))
            if hard := section(patch, "spec", "hard"):  # admission reads the status, which a controller copies
                key, amount = next(iter(hard.items()))
                condition = "--for=jsonpath={.status.hard." + key.replace(".", "\\.") + "}=" + amount
                commands.append(
                    kubectl("wait", condition, f"{with_group(old.kind)}/{old.name}", namespace=old.namespace)
                )
                patch["status"] = {"hard": hard}
            changes.append(Patch(old.kind, old.namespace, old.name, patch))
        template = proposal.template
        if (patch := template.patch if template else proposal.patch or {}) and (edited := self._editable):
            target = edited.kind, edited.namespace, edited.name
            changes.append(Patch(*target, template.merge_patch if template else patch))
            commands += template.commands if template else [patching(*target, patch)]
            ref = self._workload.ref
            documents.append(as_yaml(ref.kind, ref.namespace, ref.name, patch))
        if (controller := self._stop.controller) and not template:
            commands.append(nudging(controller.kind, controller.namespace, controller.name))
        return changes, commands, documents

    def _editing(self, summary: str, spec: Manifest) -> Iterator[Proposal]:
        if self._editable:
            old = template_of(self._editable)["spec"]
            patch, workload = strategic_patches(old, merge_patch(old, spec)).template, self._workload
            is_job = self._editable.kind == "Job"
            change = job_change(workload, self._editable, patch) if is_job else template_change(workload, patch)
            yield Proposal(summary, change.disruption, template=change)

    def _with_resources(self, summary: str, edit: Callable[[Manifest], Manifest]) -> Iterator[Proposal]:
        """Proposes new `resources` for each container. The amounts are listed after the summary."""
        spec = template_of(self._editable)["spec"] if self._editable else {}
        lists = {key: spec[key] for key in ("containers", "initContainers") if key in spec}
        edited = {
            key: [c | {"resources": edit(section(c, "resources"))} for c in containers]
            for key, containers in lists.items()
        }
        differences = [
            f"{side}.{resource} to {amount} in container {new['name']}"
            for key, containers in lists.items()
            for old, new in zip(containers, edited[key], strict=True)
            for side, amounts in merge_diff(section(old, "resources"), new["resources"]).items()
            for resource, amount in amounts.items()
        ]
        if differences:
            yield from self._editing(f"{summary} {listing(differences, 4)}", edited)

    def _larger_quotas(self) -> Iterator[Proposal]:
        """Lifts every limit for a trial, and proposes the most that was in use during it."""
        quotas = {quota.name: quota for quota in self._snapshot.all(QUOTA, self._workload.ref.namespace)}
        needed: dict[tuple[str, str], Quantity] = {}
        own = usage_of(self._stop.pod) if self._stop.pod else {}  # a replacement leaves the usage as it was

        def note_usage(put: Sequence[KubeObject], _: Sequence[KubeObject]) -> None:
            for quota in (each for each in put if isinstance(each, Resource) and each.kind == QUOTA):
                before, hard = (stated(quotas[quota.name].status, side) for side in ("used", "hard"))
                for key, used in stated(quota.status, "used").items():
                    is_wanted = key in own or used.thousandths > before.get(key, used).thousandths
                    if key in hard and is_wanted and used.thousandths > hard[key].thousandths:
                        needed[quota.name, key] = max(used, needed.get((quota.name, key), used))

        lifted = [
            (each, each.patched({"spec": {"hard": dict.fromkeys(section(each.spec, "hard"), _UNLIMITED)}}))
            for each in quotas.values()
        ]
        with self._snapshot.trial():
            others = len(self.played(Proposal("", "", lifted), note_usage).edited) - 1
        raised = {
            name: {key: str(amount) for (own, key), amount in needed.items() if own == name} for name, _ in needed
        }
        told = [
            f"{key} of ResourceQuota {name} from {quotas[name].status['hard'][key]} to {amount}"
            for (name, key), amount in needed.items()
        ]
        if raised:
            policies = [(quotas[name], quotas[name].patched({"spec": {"hard": hard}})) for name, hard in raised.items()]
            shared = f"That covers {counted(others, 'other workload')} short of pods too, which would compete for less"
            yield Proposal(f"Raise {listing(told, 6)}", shared if others else "Nobody is disrupted", policies)

    def _within(self, limit_range: Resource) -> Iterator[Proposal]:
        """Proposes amounts within the range, where no request must be cut for that, and then a wider range."""
        yield from self._with_resources(
            f"To stay within LimitRange {limit_range.name}, set", partial(within_range, limit_range)
        )
        # A default limit below the request makes the pod invalid, however wide the bounds are.
        edits = self._with_resources("; and set", partial(above_default_limits, limit_range))
        edit = next(edits, Proposal("", "Nobody is disrupted"))
        if owner := self._editable or self._stop.controller:
            owner = owner.patched(edit.template.merge_patch if edit.template else {})
            pod = PodMaker(self._snapshot).make(owner, owner.name, {}, template_of(owner)["spec"])
            wider, bounds = widened(limit_range, pod.shape.spec)
            if bounds:
                summary = f"In LimitRange {limit_range.name}, set {listing(bounds, 4)}{edit.summary}"
                yield edit._replace(summary=summary, policies=[(limit_range, wider)])

    def _restored_class(self, name: str) -> Iterator[Proposal]:
        """Proposes the class again, with the value that its running pods still have."""
        pods = chain(self._workload.pods, self._snapshot.pods.values())
        for pod in islice((pod for pod in pods if pod.shape.spec.get("priorityClassName") == name), 1):
            policy = pod.shape.spec.get("preemptionPolicy", "PreemptLowerPriority")
            manifest = {
                "apiVersion": KINDS["PriorityClass"].api_version,
                "kind": "PriorityClass",
                "metadata": {"name": name},
            }
            restored = Resource.parse(manifest | {"value": pod.shape.priority, "preemptionPolicy": policy})
            summary = (
                f"Create PriorityClass {name} again, with the value {pod.shape.priority:,} that its running pods have"
            )
            yield Proposal(summary, "Its new pods may preempt those of lower priority", [(None, restored)])
