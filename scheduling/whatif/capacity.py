"""How many more of a pod fit: copies are scheduled, without preemption, until one finds no node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from scheduling.controllers.cluster import MAX_PODS, SimulatedCluster
from scheduling.controllers.pod_making import renamed
from scheduling.controllers.replicas import job_of, member_of, missing_claims, replica_set_of, replicas_of
from scheduling.controllers.revisions import hash_of, same_template
from scheduling.controllers.workload_controllers import WorkloadEdit
from scheduling.engine.attempt import Attempt
from scheduling.engine.simulation import effects_of
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.workloads import template_of
from scheduling.text.words import counted, listing
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.targets import is_named, spelt, workload_named
from scheduling.whatif.workload_edits import edited

DEFAULT_LIMIT = 10_000


class Subject(NamedTuple):
    """What to count, and the manifests that are applied first."""

    of: Pod | Resource
    others: list[KubeObject]


def subject_among(objects: Sequence[KubeObject], manifests: Sequence[KubeObject], pod: str, workload: str) -> Subject:
    """The named pod or workload, or else the only one in the manifests. An unapplied one is counted, not applied."""
    everything = list({(found.kind, found.key): found for found in (*objects, *manifests)}.values())
    chosen: Pod | Resource
    if pod and workload:
        raise InputError("name a pod or a workload, not both")
    if pod:
        pods = [found for found in everything if isinstance(found, Pod) and pod in (found.key, found.name)]
        if len(pods) != 1:
            raise InputError(
                f"name the pod as NAMESPACE/NAME, such as {pods[0].key}" if pods else f"there is no pod {pod}"
            )
        chosen = pods[0]
    elif workload:
        chosen = workload_named(
            (w for w in everything if isinstance(w, Resource) and w.kind in WORKLOAD_KINDS), workload
        )
    else:
        chosen = _only_one(manifests or [found for found in objects if isinstance(found, Pod) and found.pending])
    return Subject(chosen, [found for found in manifests if found is not chosen])


class Count:
    """Go through `settle`, and then `copies`. Each attempt takes effect when the next is asked for."""

    def __init__(self, what_if: WhatIf, subject: Pod | Resource, limit: int = DEFAULT_LIMIT) -> None:
        if not 1 <= limit <= MAX_PODS:
            raise InputError(f"the most copies to try must be from 1 to {MAX_PODS:,}")
        for change in what_if.changes:
            if isinstance(subject, Resource) and change.edits_workload and is_named(subject, change.target):
                subject = edited(WorkloadEdit(subject, subject), change).new
        self._what_if, self._subject, self._limit = what_if, subject, limit
        self._per_node: Counter[str] = Counter()
        self._not_evaluated: dict[str, None] = {}
        self.refused: Attempt | None = None

    def settle(self) -> Iterator[Attempt]:
        """The pods that the what-if makes or displaces take their room first. Those that were pending take none."""
        yield from self._what_if.attempts(backlog=False)
        cluster = self._what_if.cluster
        if left := [key for key in cluster.origins if key in cluster.snapshot.pending]:
            cluster.note(f"Even before any copy, there is no node for {listing(left)}.")

    def copies(self) -> Iterator[Attempt]:
        cluster, cursor = self._what_if.cluster, 0
        for copy in islice(_copies(cluster, self._subject), self._limit):
            if copy.node_name:
                raise InputError(f"its template names the node {copy.node_name}, so no scheduler places its pods")
            cluster.create([copy])
            attempt = self._what_if.scheduler.schedule(cluster.snapshot.pods[copy.key], cluster.snapshot, cursor)
            self._not_evaluated |= dict.fromkeys(attempt.not_evaluated)
            self.refused = None if attempt.node else attempt
            yield attempt
            if not attempt.node:
                return
            self._per_node[attempt.node] += 1
            cluster.update(effects_of(attempt, cluster.snapshot).put, ())
            cursor = attempt.next_cursor

    def to_json(self, cause: str) -> Manifest:
        """`cause` is that of the refused copy."""
        total, table = self._per_node.total(), self._what_if.snapshot.nodes
        name = f"pod {self._subject.key}" if isinstance(self._subject, Pod) else spelt(self._subject)
        nodes = [
            table.nodes[table.row_of[node]] for node in sorted(self._per_node, key=lambda n: (-self._per_node[n], n))
        ]
        room = f"Room for {'' if self.refused else 'at least '}{total:,} more of {name}"
        refused = self.refused and {
            "outcome": self.refused.outcome,
            "cause": cause,
            "message": self.refused.message,
            "could_preempt": self.refused.preemption is not None,
        }
        return {
            "summary": f"{room}, on {counted(len(nodes), 'node')}." if total else f"No room for another {name}.",
            "subject": name,
            "fit": total,
            "nodes": [{"name": n.name, "pool": n.pool, "zone": n.zone, "fit": self._per_node[n.name]} for n in nodes],
            "next": refused,
            "notes": [*self._what_if.notes, *(f"Not evaluated: {gap}" for gap in list(self._not_evaluated)[:20])],
        }


def _only_one(objects: Sequence[KubeObject]) -> Pod | Resource:
    found = [
        each
        for each in objects
        if isinstance(each, Pod) or (isinstance(each, Resource) and each.kind in WORKLOAD_KINDS)
    ]
    if len(found) != 1:
        such_as = f", such as {found[0].key}" if found else ", or give its manifest"
        raise InputError(f"say which pod or workload to count{such_as}")
    return found[0]


def _copies(cluster: SimulatedCluster, subject: Pod | Resource) -> Iterator[Pod]:
    snapshot = cluster.snapshot
    if isinstance(subject, Pod):
        owner = subject.shape.owner
        stateful_set = owner and owner.kind == "StatefulSet" and snapshot.get(owner.kind, owner.name, subject.namespace)
        if not stateful_set or not template_of(stateful_set):
            first = cluster.maker.successor(subject)
            names = (f"{subject.name}-copy-{number}" for number in count(1))
            return (renamed(first, name) for name in names if f"{subject.namespace}/{name}" not in snapshot.pods)
        subject = stateful_set  # each of its pods has claims of its own
    if subject.kind == "DaemonSet":
        raise InputError(f"DaemonSet {subject.key} runs one pod on each node; simulate it to see where that fits")
    cluster.update([subject], ())
    if subject.kind == "StatefulSet":
        return _members(cluster, subject)
    if subject.kind == "Deployment":
        template = template_of(subject)
        running = (
            each for each in snapshot.all("ReplicaSet", subject.namespace) if same_template(template_of(each), template)
        )
        subject = next(running, None) or replica_set_of(subject, hash_of(template))
        cluster.update([subject], ())
    return replicas_of(cluster, job_of(subject) if subject.kind == "CronJob" else subject)


def _members(cluster: SimulatedCluster, stateful_set: Resource) -> Iterator[Pod]:
    for ordinal in count(stateful_set.spec.get("ordinals", {}).get("start", 0)):
        if f"{stateful_set.key}-{ordinal}" not in cluster.snapshot.pods:
            pod = member_of(cluster, stateful_set, ordinal, hash_of(template_of(stateful_set)))
            cluster.update(missing_claims(cluster, stateful_set, pod), ())
            yield pod
