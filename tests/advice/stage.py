"""A real control plane with controllers and stand-in kubelets, on which a scene is built and our advice is pasted."""

import io
import json
import os
import re
import subprocess
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from itertools import count

from scheduling.kube.kinds import KINDS
from schedviz.cli import main
from tests.lab.api import ApiError, collection_of, collection_path, path_of, unless_gone
from tests.lab.kubelets import PROVISIONER, Kubelets
from tests.support import wait_for

GPU, ZONE, HOST = "example.com/gpu", "topology.kubernetes.io/zone", "kubernetes.io/hostname"
STUCK = "stuck"
_OWNERS = ("CronJob", "Job", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")
_NAMESPACED = (*_OWNERS, "PodDisruptionBudget", "LimitRange", "ResourceQuota", "Pod", "PersistentVolumeClaim", "Event")
_SHARED = ("Node", "PersistentVolume", "StorageClass")
PRIORITIES = {"low": 10, "high": 1000}


@contextmanager
def running(plane):
    """Yields a function that clears the cluster and returns a new Stage. The scheduler has its default rate limit."""
    numbers = count()
    with plane, Kubelets(plane):
        plane.start_controllers()
        plane.start_scheduler()
        for name, value in PRIORITIES.items():
            plane.create(
                {
                    "apiVersion": "scheduling.k8s.io/v1",
                    "kind": "PriorityClass",
                    "metadata": {"name": name},
                    "value": value,
                }
            )
        yield lambda: Stage(plane, next(numbers))


def pod_spec(requests, limits=None, **spec):
    limits = {name: amount for name, amount in requests.items() if "/" in name} | (limits or {})
    # The setting is one that schedviz never reads, and that every fix must keep.
    container = {"name": "main", "image": "app:1", "env": [{"name": "MODE", "value": "it's $HOME"}]}
    container |= {"resources": {"requests": requests, "limits": limits}, "ports": spec.pop("ports", [])}
    return {"containers": [container], **spec}


def apart(app, key=HOST):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def spread(app, key=ZONE):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule"}
    return [rule | {"labelSelector": {"matchLabels": {"app": app}}}]


def rolling(surge, unavailable):
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


class Stage:
    """Each scene has a namespace of its own, and each pod has its workload's name as its label `app`."""

    def __init__(self, plane, number):
        self.plane, self.namespace, self.workloads = plane, f"scene-{number}", {}
        self._clear(f"scene-{number - 1}")
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})

    def add(self, kind, name, metadata=None, **fields):
        own = {"name": name, **({"namespace": self.namespace} if KINDS[kind].namespaced else {}), **(metadata or {})}
        manifest = {"apiVersion": KINDS[kind].api_version, "kind": kind, "metadata": own, **fields}
        return self.plane.request("POST", collection_of(manifest), manifest)

    def all(self, kind):
        listed = self.plane.list(KINDS[kind].api_version, kind)
        return [each for each in listed if each["metadata"].get("namespace", self.namespace) == self.namespace]

    def node(self, name, room=None, labels=None, **spec):
        room = {"cpu": "4", "memory": "16Gi", "pods": "110", **(room or {})}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        self.add("Node", name, {"labels": {HOST: name, **(labels or {})}}, spec=spec, status=status)

    def storage_class(self, name, provisioner=PROVISIONER):
        self.add("StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer")

    def quota(self, hard):
        self.add("ResourceQuota", "team", spec={"hard": hard})
        wait_for(lambda: self.all("ResourceQuota")[0]["status"].get("used"), "the quota's status")

    def budget(self, app, **spec):
        self.add("PodDisruptionBudget", app, spec={"selector": {"matchLabels": {"app": app}}, **spec})

    def workload(self, kind, name, replicas, pod, **spec):
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": pod}
        self.workloads[name] = kind, replicas
        if kind == "Pod":
            self.add(kind, name, {"labels": labels}, spec=pod)
        elif kind in ("Job", "CronJob"):
            job = {
                "parallelism": replicas,
                "completions": replicas,
                "template": template | {"spec": pod | {"restartPolicy": "Never"}},
            }
            if kind == "Job":
                self.add(
                    kind,
                    name,
                    spec=job | spec | ({"selector": {"matchLabels": labels}} if spec.get("manualSelector") else {}),
                )
            else:
                self._start_now(
                    self.add(kind, name, spec={"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}, **spec})
                )
        else:
            selector = labels if kind == "ReplicationController" else {"matchLabels": labels}
            size = {} if kind == "DaemonSet" else {"replicas": replicas}
            self.add(kind, name, spec={"selector": selector, "template": template, **size, **spec})

    def running(self, kind, name, replicas, pod, on=(), **spec):
        """Starts a workload, on those nodes if any are named, and waits until it is whole."""
        others = [node["metadata"]["name"] for node in self.all("Node") if on and node["metadata"]["name"] not in on]
        self.cordon(others)
        self.workload(kind, name, replicas, pod, **spec)
        wait_for(lambda: name not in self.short(), f"the pods of {name}")
        self.cordon(others, False)

    def cordon(self, names, closed=True):
        for name in names:
            self.plane.request("PATCH", f"/api/v1/nodes/{name}", {"spec": {"unschedulable": closed}})
        time.sleep(0.3 * bool(names))  # nothing tells when the scheduler has seen it

    def sh(self, script):
        """Runs commands as they are pasted. kubectl's own namespace is another one."""
        environment = {
            "KUBECONFIG": str(self.plane.kubeconfig),
            "PATH": f"{self.plane.bin}:{os.environ['PATH']}",
            "HOME": str(self.plane.dir),
        }
        command = ["timeout", "90", "bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(
            command, env=environment, cwd=self.plane.dir, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )

    def kubectl(self, words):
        done = self.sh(f"kubectl -n {self.namespace} {words}")
        assert done.returncode == 0, done.stderr

    def ask(self, *words):
        """Runs a command on the live cluster, and returns its JSON."""
        answer = self.plane.dir / "answer.json"
        with answer.open("w") as out, redirect_stdout(out), redirect_stderr(io.StringIO()) as err:
            status = main([*words, f"--kubeconfig={self.plane.kubeconfig}", "--output=json"])
        assert status in (0, 1), err.getvalue()
        return json.loads(answer.read_text())

    def fixes(self):
        answer = self.ask("explain")
        entries = [each for each in answer["workloads"] if each["workload"].endswith(f"/{STUCK}")]
        entries += [each for each in answer["attempts"] if each["pod"].startswith(f"{self.namespace}/{STUCK}")]
        return next((each["fixes"] for each in entries if each["fixes"]), [])

    def paste(self, fix):
        """Returns what went wrong, and what was destroyed."""
        before = self._irreplaceable()
        for change in fix["changes"]:
            if change["action"] == "create" and change["object"]["kind"] == "Node":  # kubectl cannot make a machine
                self.plane.request("POST", "/api/v1/nodes", change["object"])
        done = self.sh("\n".join(fix["commands"]))
        with suppress(TimeoutError, AssertionError):
            wait_for(
                lambda: done.returncode or (not self.short() and self.settle(0.6) and not self.short()),
                "every workload",
                45,
            )
        cordoned = [name for name in self._cordoned() if f"kubectl cordon {name}" in fix["commands"]]
        faults = [done.stderr.strip()[-300:]] if done.returncode else [f"{name} is short" for name in self.short()]
        return faults + [f"{name} stays cordoned" for name in cordoned], sorted(before - self._irreplaceable())

    def short(self):
        """Returns the workloads that lack a running pod, have one that waits, or have not finished rolling."""
        pods = [pod for pod in self.all("Pod") if "deletionTimestamp" not in pod["metadata"]]
        found = []
        for name, (kind, wanted) in self.workloads.items():
            phases = [pod["status"]["phase"] for pod in pods if pod["metadata"]["labels"]["app"] == name]
            if kind in ("Deployment", "StatefulSet", "DaemonSet"):
                live = self.plane.request("GET", f"{collection_path('apps/v1', kind, self.namespace)}/{name}")
                wanted = max(
                    live["status"].get("desiredNumberScheduled", live["spec"].get("replicas", 0)), kind == "DaemonSet"
                )
                wanted = wanted if _is_rolled(live) else len(phases) + 1
            if len(phases) < wanted or set(phases) - {"Running"}:
                found.append(name)
        return found

    def settle(self, seconds=1.5):
        """Waits until nothing has moved for so long, and the scheduler has no pod to try again."""
        last, since = None, time.monotonic()

        def is_still():
            nonlocal last, since
            pods = self.all("Pod")
            now = [(pod["metadata"]["uid"], pod["spec"].get("nodeName")) for pod in pods]
            if now != last or any(map(_is_changing, pods)) or any(map(_is_backing_off, self.all("Job"))):
                last, since = now, time.monotonic()
            queued = r'scheduler_pending_pods{queue="(active|backoff)"} [1-9]'
            return time.monotonic() - since > seconds and not re.search(queued, self.plane.scheduler_get("/metrics"))

        return wait_for(is_still, "the cluster to settle", 120)

    def _cordoned(self):
        return [node["metadata"]["name"] for node in self.all("Node") if node["spec"].get("unschedulable")]

    def _irreplaceable(self):
        """Returns the workloads, their settings, the claims, and the running pods whose work would be lost."""
        kinds = ("CronJob", "Job", "Deployment", "StatefulSet", "DaemonSet", "PersistentVolumeClaim")
        kept = {f"{kind} {each['metadata']['name']}" for kind in kinds for each in self.all(kind)}
        for pod in self.all("Pod"):
            name, (kind, _) = pod["metadata"]["labels"]["app"], self.workloads[pod["metadata"]["labels"]["app"]]
            kept |= {f"the settings of {name}"} if pod["spec"]["containers"][0].get("env") else set()
            if (
                kind in ("Pod", "Job", "CronJob")
                and pod["status"]["phase"] == "Running"
                and "deletionTimestamp" not in pod["metadata"]
            ):
                kept.add(f"pod {pod['metadata']['uid']} of {name}")
        return kept

    def _start_now(self, cron_job):
        """Makes the CronJob's controller see a missed run."""
        path, missed = path_of(cron_job), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 400 * 86400))
        self.plane.request("PATCH", f"{path}/status", {"status": {"lastScheduleTime": missed}})
        wait_for(lambda: self.plane.request("GET", path)["status"].get("active"), "the CronJob's Job")

    def _clear(self, namespace):
        def is_empty():
            for kind in _NAMESPACED:
                path = collection_path(KINDS[kind].api_version, kind, namespace)
                with suppress(ApiError):  # a controller changed one meanwhile
                    self.plane.request("DELETE", f"{path}?gracePeriodSeconds=0&propagationPolicy=Background")
            return not any(self.plane.list(KINDS[kind].api_version, kind) for kind in (*_OWNERS, "Pod"))

        wait_for(is_empty, "the last scene to go")
        for kind in _SHARED:
            with unless_gone():
                self.plane.request("DELETE", collection_path(KINDS[kind].api_version, kind))


def _is_changing(pod):
    return "deletionTimestamp" in pod["metadata"] or ("nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending")


def _is_backing_off(job):
    """A Job counts an evicted pod as failed, and waits 10 s before it makes the next."""
    return bool(job["status"].get("failed")) and job["status"].get("active", 0) < job["spec"]["parallelism"]


def _is_rolled(workload):
    spec, status = workload["spec"], workload["status"]
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return False
    strategy = spec.get("updateStrategy", {})
    if strategy.get("type") == "OnDelete":
        return True
    if workload["kind"] == "DaemonSet":
        return status.get("updatedNumberScheduled", 0) >= status["desiredNumberScheduled"]
    held_back = strategy.get("rollingUpdate", {}).get("partition", 0)
    return (
        status.get("updatedReplicas", 0) >= spec["replicas"] - held_back
        and status.get("replicas", 0) == spec["replicas"]
    )
