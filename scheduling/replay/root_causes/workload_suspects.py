"""Changes to workloads: a new template, a scale-up, the arrival of pods, and pods that were resized in place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from scheduling.controllers.ownership import Workload, wanted_by
from scheduling.controllers.revisions import revision_of
from scheduling.kube.manifest import Manifest, Resource, section, stamp
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.workloads import WorkloadRef, is_tied_to_node, template_of, workload_above
from scheduling.replay.root_causes.backlog import Backlog
from scheduling.replay.root_causes.documents import Change
from scheduling.replay.root_causes.suspects import Edit, RecentHistory, Suspect, in_bursts
from scheduling.text.references import ObjectRef, Piece, Text
from scheduling.text.words import agreeing, counted

_ONE_SCALE_UP = timedelta(minutes=10)  # an autoscaler takes several steps
_ONE_BURST, _REPLACED_WITHIN = timedelta(seconds=5), timedelta(minutes=5)
_BURSTS_TRIED = 3
_OWN_FIELDS = ("volumes", "nodeName")


def workload_suspects(history: RecentHistory, backlog: Backlog) -> Iterator[Suspect]:
    edits: defaultdict[WorkloadRef, list[Edit[Resource]]] = defaultdict(list)
    for edit in history.resources:
        if edit.after and workload_above(edit.after) == (ref := WorkloadRef.to(edit.after)):
            edits[ref].append(edit)
    since = stamp(history.since)
    for ref, workload in backlog.workloads.items():
        if ref in edits or ref in backlog.waiting or any(pod.created > since for pod in workload.pods):
            pods = [*sorted(workload.active_pods, key=_newest_last), *backlog.missing.get(ref, ())]
            yield from _new_template(workload, pods, edits[ref], since)
            if workload.resource and ref.kind != "CronJob":
                yield from _growth(workload.resource, pods, edits[ref])
            else:
                yield from _arrivals(_named(ref), [ref], pods, since, history.departures.get(ref, ()))
    alike: defaultdict[object, list[Pod]] = defaultdict(list)
    for pod in backlog.snapshot.pods.values():
        if pod.created > since and not (pod.shape.owner or pod.shape.terminating):
            alike[pod.namespace, *sorted(pod.labels.items())].append(pod)
    for pods in alike.values():
        yield from _arrivals(None, [], pods, since, ())
    yield from _resizes(history.resizes, backlog)


def _new_template(workload: Workload, pods: list[Pod], edits: list[Edit[Resource]], since: str) -> Iterator[Suspect]:
    """The old template comes from the record, or else from a pod of an older revision."""
    changed = [edit for edit in edits if edit.before and edit.after and _spec(edit.before) != _spec(edit.after)]
    newest = max(pods, key=lambda pod: (not pod.created, pod.created, not pod.node_name), default=None)
    if newest is None:
        return
    new = [pod for pod in pods if revision_of(pod) == revision_of(newest) or not pod.created]
    older = next((pod for pod in pods if pod.created and revision_of(pod) != revision_of(newest)), None)
    text = Text(_named(workload.ref), " got a new template")
    first = min((pod for pod in new if pod.created), key=lambda pod: pod.created, default=None)
    if changed and (before := changed[-1].before) and (after := changed[-1].after):
        old_spec, new_spec, change, first = _spec(before), _spec(after), changed[-1].told(text, [after]), None
    elif older and first and first.created > since:
        old_spec, new_spec, change = older.shape.spec, first.shape.spec, _since(first, text, [workload.ref])
    else:
        return
    differing = {key for key in old_spec.keys() | new_spec.keys() if old_spec.get(key) != new_spec.get(key)}
    parser = PodParser()

    def as_before(pod: Pod) -> Pod:
        manifest = pod.manifest
        spec = {key: value for key, value in manifest["spec"].items() if key not in differing or key in _OWN_FIELDS}
        spec |= {key: old_spec[key] for key in differing & old_spec.keys() if key not in _OWN_FIELDS}
        return parser.parse(manifest | {"spec": spec, "status": {"phase": pod.shape.phase}})

    waiting = [pod for pod in new if not pod.node_name]
    surge = max(len(pods) - (workload.desired or len(pods)), 0)  # without the rollout there would be none
    remade = {pod.key: None if place < surge else as_before(pod) for place, pod in enumerate(waiting)}
    yield Suspect(change, put=[as_before(pod) for pod in new if pod.node_name], remade=remade, first_pod=first)


def _growth(resource: Resource, pods: list[Pod], edits: list[Edit[Resource]]) -> Iterator[Suspect]:
    ref = WorkloadRef.to(resource)
    if created := next((edit for edit in reversed(edits) if edit.before is None), None):
        change = created.told(Text(_named(ref), " was created"), [resource])
        yield Suspect(change, remove=_placed(pods), grown=[ref], is_arrival=True)
    scalings = [edit for edit in edits if edit.before and edit.after and _size(edit.before) != _size(edit.after)]
    for latest in list(in_bursts(scalings, lambda edit: edit.at, _ONE_SCALE_UP))[-1:]:
        rising = list(takewhile(lambda edit: _size(edit.before) < _size(edit.after), reversed(latest)))
        if rising and (surplus := pods[(size := _size(rising[-1].before)) :]):
            change = rising[-1].told(Text(_named(ref), f" was scaled from {size:,} to {_size(resource):,}"), [resource])
            yield Suspect(change, remove=_placed(surplus), grown=[ref], surplus=len(surplus))


def _arrivals(
    name: Piece | None, owners: list[WorkloadRef], pods: list[Pod], since: str, departures: Sequence[datetime]
) -> Iterator[Suspect]:
    """Yields the latest bursts of new pods that did not just replace others. Without a name, they have no owner."""
    fresh = (pod for pod in pods if pod.created > since and not is_tied_to_node(pod))
    for burst in list(in_bursts(fresh, _creation, _ONE_BURST))[-_BURSTS_TRIED:]:
        span = _creation(burst[0]) - _REPLACED_WITHIN, _creation(burst[-1]) + _REPLACED_WITHIN
        if not (added := sorted(burst, key=_newest_last)[sum(span[0] < at < span[1] for at in departures) :]):
            continue
        is_new = not name or not any(pod.created < burst[0].created for pod in pods)
        if name:
            text = Text(name, f" {'started' if is_new else 'grew by'} {counted(len(added), 'pod')}")
        else:
            text = Text(agreeing(len(added), "pod ", "pods "), Text.listing(added, 2))
            text += agreeing(len(added), " was created", " were created")
        grown = owners or list(map(WorkloadRef.to, added))
        change, surplus = _since(burst[0], text, grown), 0 if is_new else len(added)
        yield Suspect(
            change, remove=_placed(added), grown=grown, surplus=surplus, is_arrival=is_new, first_pod=burst[0]
        )


def _resizes(edits: Sequence[Edit[Pod]], backlog: Backlog) -> Iterator[Suspect]:
    latest = {edit.before.key: edit for edit in edits if edit.before}
    for key, edit in latest.items():
        if edit.before and (now := backlog.snapshot.pods.get(key)) and now.uid == edit.before.uid:
            yield Suspect(edit.told(Text("pod ", now, " was resized"), [now]), put=[edit.before])


def _since(pod: Pod, text: Text, subjects: Sequence[WorkloadRef]) -> Change:
    return Change(text, list(map(ObjectRef.to_workload, subjects)), _creation(pod), 0)


def _named(ref: WorkloadRef) -> Text:
    return Text(f"{ref.kind} ", ObjectRef.to_workload(ref))


def _spec(resource: Resource) -> Manifest:
    return section(template_of(resource), "spec")


def _size(resource: Resource | None) -> int:
    if resource is None or resource.kind == "DaemonSet":
        return 0
    return int(resource.spec.get("parallelism", 1)) if resource.kind == "Job" else wanted_by(resource)


def _placed(pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if pod.node_name]


def _creation(pod: Pod) -> datetime:
    return datetime.fromisoformat(pod.created)


def _newest_last(pod: Pod) -> tuple[bool, str, str]:
    """The order in which a controller keeps pods."""
    return not pod.node_name, pod.created, pod.key
