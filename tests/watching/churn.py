"""Pods that come and go as controllers and kubelets write them, fed to a recorder on a clock of its own."""

import heapq
import random
import uuid
from datetime import UTC, datetime
from itertools import count

from scheduling.kube.manifest import merge_patch, stamp
from scheduling.models import Cluster, Watch
from scheduling.observation import BufferTiming
from scheduling.services import backlog, clusters, history
from scheduling.services.upkeep import usable_setup
from scheduling.services.watching.recorder import ObservationRecorder
from scheduling.services.workloads.surveying import survey
from tests.observation.story import parse

_SURVEYED_EVERY = 5  # seconds, as by a watcher
_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in ("not-ready", "unreachable")
]


class Churn:
    """Each pod goes to a node by chance. A replica lives for `life` seconds or so, and a Job has one pod."""

    def __init__(self, name, nodes, workloads, began, life=60, standing=0):
        self.now, self.life, self._chance = began, life, random.Random(0)
        self._due, self._order, self._objects, self._surveyed, self._cache = [], count(), {}, began, {}
        self.nodes = [self._node(number) for number in range(nodes)]
        self.apps = [self._app(number) for number in range(workloads)]
        self.made = []  # the keys of the pods, in order
        for app in self._chance.choices(self.apps, k=standing):
            pod = self._pod(app, app["metadata"]["name"])
            self._hold(merge_patch(pod, {"spec": {"nodeName": self._host()}, "status": self._running(pod)}))
            self._hold(self._counted(app, 1))
        for app in self.apps:
            self._hold(self._counted(app, 0))
        objects = list(map(parse, [*self.nodes, *self._objects.values()]))
        self.cluster = clusters.ensure(name, watched=True, server_version="v1.34.3-eks-113cf36")
        Watch.objects.get_or_create(cluster=self.cluster)
        history.record(self.cluster, objects, source="watch", at=datetime.fromtimestamp(began, UTC))
        self.recorder = ObservationRecorder(self.cluster, objects, BufferTiming(), "watch")
        self.after_survey = lambda: None

    def run(self, pods, per_second=10, jobs=0.0):
        """Starts that many pods, of which the share `jobs` belong to Jobs."""
        for number in range(pods):
            app = self._chance.choice(self.apps)
            life = self._job(app) if self._chance.random() < jobs else self._replica(app)
            heapq.heappush(self._due, (self.now + number / per_second, next(self._order), life))
        self.wait(pods / per_second)

    def finish(self):
        """Waits until all of them have been deleted."""
        while self._due:
            self.wait(_SURVEYED_EVERY)
        self.wait(2 * _SURVEYED_EVERY)

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            tick = self.now + 0.5
            while self._due and self._due[0][0] <= tick:
                self.now, _, life = heapq.heappop(self._due)
                if (pause := next(life, None)) is not None:
                    heapq.heappush(self._due, (self.now + pause, next(self._order), life))
            self.now = tick
            while self.recorder.settle(self.now) or self.recorder.explain_unattempted(self.now):
                pass
            if self.now - self._surveyed >= _SURVEYED_EVERY:
                self._survey()

    def put(self, manifest, patch=None):
        manifest = self._hold(merge_patch(manifest, patch or {}))
        self.recorder.window.change(parse(manifest), self.now)
        return manifest

    def delete(self, manifest):
        self.recorder.window.change(parse(self._objects.pop(manifest["metadata"]["uid"])), self.now, deleted=True)

    def _replica(self, app):
        pod = self.put(self._pod(app, app["metadata"]["name"]))
        self.put(self._counted(app, 1))
        pod = yield from self._until_ready(pod)
        yield self.life * self._chance.uniform(0.2, 1.8)
        pod = self.put(pod, {"metadata": {"deletionTimestamp": self._stamp(30)}})
        self.put(self._counted(app, -1))
        yield 1.5
        yield from self._ended(pod)

    def _job(self, app):
        name, uid = f"{app['metadata']['labels']['app']}-run-{self._letters(8)}", self._uid()
        own = {"controller-uid": uid, "job-name": name}
        labels = own | {f"batch.kubernetes.io/{key}": value for key, value in own.items()}
        template = {"metadata": {"labels": labels}, "spec": app["spec"]["template"]["spec"]}
        selector = {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}}
        metadata = self._metadata(name, app["metadata"]["namespace"], labels) | {"uid": uid}
        spec = {"parallelism": 1, "completions": 1, "selector": selector, "template": template}
        job = self.put({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
        yield 0.02
        pod = self.put(self._pod(job, name))
        job = self.put(job, {"status": {"active": 1, "startTime": self._stamp()}})
        pod = yield from self._until_ready(pod)
        yield self.life * self._chance.uniform(0.2, 1.8)
        pod = self.put(pod, {"status": {"phase": "Succeeded"}})
        yield 1
        job = self.put(
            job, {"status": {"active": None, "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}]}}
        )
        yield 0.1
        done = [*job["status"]["conditions"], {"type": "Complete", "status": "True"}]
        job = self.put(job, {"status": {"succeeded": 1, "completionTime": self._stamp(), "conditions": done}})
        yield self.life / 5
        self.delete(job)
        yield from self._ended(self.put(pod, {"metadata": {"deletionTimestamp": self._stamp()}}))

    def _until_ready(self, pod):
        self.made.append("{namespace}/{name}".format_map(pod["metadata"]))
        yield 0.03
        pod = self.put(pod, {"spec": {"nodeName": self._host()}})
        yield 0.3
        pod = self.put(pod, {"status": {"startTime": self._stamp()}})
        yield 2
        return self.put(pod, {"status": self._running(pod)})

    def _ended(self, pod):
        self.put(pod, {"status": {"phase": "Succeeded"}})
        yield 1
        self.delete(pod)

    def _survey(self):
        self._surveyed, cluster = self.now, Cluster.objects.get(id=self.cluster.id)
        backlog.note(cluster, cluster.revision)
        survey(
            cluster,
            cluster.revision,
            history.warm_snapshot(self._cache, cluster, cluster.revision),
            usable_setup(cluster),
        )
        self.after_survey()

    def _node(self, number):
        name = f"ip-10-{self._chance.randrange(256)}-{number // 250}-{number % 250}.eu-west-1.compute.internal"
        labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"eu-west-1{'abc'[number % 3]}"}
        allocatable = {"cpu": str(32 << number % 2), "memory": f"{128 << number % 3}Gi", "pods": "110"}
        status = {"allocatable": allocatable, "nodeInfo": {"kubeletVersion": "v1.34.3-eks-113cf36"}}
        return {"kind": "Node", "metadata": {"name": name, "uid": self._uid(), "labels": labels}, "status": status}

    def _app(self, number):
        labels = {"app": f"app-{number}", "pod-template-hash": self._letters(10)}
        requests = {"cpu": f"{100 + number}m", "memory": f"{256 + number}Mi"}
        main = {"name": "main", "image": f"registry.example/app-{number}:{self._letters(7)}"}
        pod = {"containers": [main | {"resources": {"requests": requests}}], "tolerations": _TOLERATIONS}
        spec = {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        metadata = self._metadata("-".join(labels.values()), f"team-{number % 20}", labels)
        return self._hold({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})

    def _pod(self, owner, prefix):
        template, above = owner["spec"]["template"], owner["metadata"]
        metadata = self._metadata(f"{prefix}-{self._letters(5)}", above["namespace"], template["metadata"]["labels"])
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {key: above[key] for key in ("name", "uid")}
        metadata["ownerReferences"] = [reference | {"controller": True}]
        return {"kind": "Pod", "metadata": metadata, "spec": template["spec"], "status": {"phase": "Pending"}}

    def _counted(self, app, change):
        now = self._objects[app["metadata"]["uid"]]
        replicas = {"replicas": now["spec"]["replicas"] + change}
        return merge_patch(now, {"spec": replicas, "status": replicas})

    def _running(self, pod):
        statuses = [{"name": "main", "resources": pod["spec"]["containers"][0]["resources"]}]
        return {"phase": "Running", "containerStatuses": statuses}

    def _metadata(self, name, namespace, labels):
        return {
            "name": name,
            "namespace": namespace,
            "uid": self._uid(),
            "labels": labels,
            "creationTimestamp": self._stamp(),
        }

    def _hold(self, manifest):
        self._objects[manifest["metadata"]["uid"]] = manifest
        return manifest

    def _host(self):
        return self._chance.choice(self.nodes)["metadata"]["name"]

    def _stamp(self, later=0):
        return stamp(datetime.fromtimestamp(self.now + later, UTC))

    def _uid(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))

    def _letters(self, length):
        return "".join(self._chance.choices("bcdfghjklmnpqrstvwxz2456789", k=length))
