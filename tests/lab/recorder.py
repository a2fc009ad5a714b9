"""Records what the real kube-scheduler decides for a scenario.

Each pending pod is evaluated alone, against the same cluster. kube-scheduler stops at a node's first failing filter, so
every filter also gets a profile of its own; an extender notes which nodes passed and then refuses them, which leaves
the cluster unchanged. Scores come from the -v=10 log.
"""

import copy
import re
import time
from collections import defaultdict

from tests.lab.api import collection_of, path_of
from tests.lab.witness import ALONE, PASSED, SchedulerLog, Witness, key
from tests.support import wait_for

FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "PodTopologySpread",
    "InterPodAffinity",
    "DynamicResources",
)
ALL_OFF = {"disabled": [{"name": "*"}]}
NO_FIT = "Unable to schedule pod; no fit; waiting"
ERRORED = "Error scheduling pod; retrying"
BOUND = "Successfully bound pod to node"


def minor_of(version):
    return int(version.split(".")[1])


class Recorder:
    def __init__(self, plane, scenario):
        self.plane, self.scenario = plane, scenario
        self.profiles = (scenario.config or {}).get("profiles") or [{"schedulerName": "default-scheduler"}]
        self.manifests = {key(obj): obj for obj in scenario.objects if obj["kind"] == "Pod"}
        self.nodes = sorted(obj["metadata"]["name"] for obj in scenario.objects if obj["kind"] == "Node")

    def record(self):
        """The cluster as the API server holds it, pending pods included, and each pod's result."""
        for obj in self.scenario.objects:
            self._create(obj)
        pending = [self.plane.request("POST", f"{collection_of(p)}?dryRun=All", p) for p in self.scenario.pending]
        kinds = dict.fromkeys((obj["apiVersion"], obj["kind"]) for obj in self.scenario.objects)
        cluster = [obj for kind in kinds for obj in self.plane.list(*kind)] + pending
        before = self._placements()
        with Witness() as self.witness:
            self.plane.start_scheduler(self._config(), "-v=10", "--logging-format=json", qps=5000)
            self.log = SchedulerLog(self.plane.log("kube-scheduler"))
            results = [{**self._decide(pod), "rejected_by": self._filters_alone(pod)} for pod in self.scenario.pending]
            self.witness.shutdown()
        if self._placements() != before:
            raise RuntimeError("the cluster changed while it was being recorded")
        for obj in cluster:
            obj["metadata"].pop("managedFields", None)
        return cluster, results

    def _create(self, obj):
        self.plane.create(obj)
        if obj["kind"] == "Pod" and key(obj) in self.scenario.terminating:
            self.plane.request("DELETE", f"{path_of(obj)}?gracePeriodSeconds=86400")
        if obj["kind"] in ("PriorityClass", "RuntimeClass"):
            time.sleep(0.2)  # admission reads these through a cache

    def _placements(self):
        return {
            key(p): (
                p["spec"].get("nodeName"),
                p["status"].get("nominatedNodeName"),
                "deletionTimestamp" in p["metadata"],
            )
            for p in self.plane.list("v1", "Pod")
        }

    def _filters(self, profile):
        points = profile.get("plugins", {})
        off = {p["name"] for point in ("multiPoint", "filter") for p in points.get(point, {}).get("disabled", [])}
        if minor_of(self.plane.version) < 34:
            off.add("DynamicResources")
        return [name for name in FILTERS if name not in off]

    def _config(self):
        profiles = copy.deepcopy(self.profiles)
        for profile in profiles:  # these two points would bind volumes and claims for good
            profile.setdefault("plugins", {}).update(reserve=ALL_OFF, preBind=ALL_OFF)
        for profile in self.profiles:
            for plugin in self._filters(profile):
                enabled = [{"name": name} for name in ("PrioritySort", "DefaultBinder", plugin)]
                profiles.append(
                    {
                        "schedulerName": f"{ALONE}{profile['schedulerName']}-{plugin.lower()}",
                        "plugins": {"multiPoint": {**ALL_OFF, "enabled": enabled}, "postFilter": ALL_OFF},
                        "pluginConfig": [c for c in profile.get("pluginConfig", []) if c["name"] == plugin],
                    }
                )
        extender = {
            "urlPrefix": f"http://127.0.0.1:{self.witness.server_port}",
            "nodeCacheCapable": True,
            "filterVerb": "filter",
            "preemptVerb": "preempt",
            "httpTimeout": "60s",
        }
        return {"percentageOfNodesToScore": 100, "profiles": profiles, "extenders": [extender]}

    def _decide(self, pod):
        name = key(pod)
        self.plane.create(pod)
        line = self.log.wait(name, BOUND, NO_FIT, ERRORED)
        result = {"pod": name, "feasible": self.witness.feasible.get(name, [])}
        if line["msg"] == BOUND:
            scores = defaultdict(dict)
            for entry in self.log.lines[name]:
                if entry["msg"] == "Plugin scored node for pod":
                    scores[entry["node"]][entry["plugin"]] = entry["score"]
            self.log.wait(name, "Add event for scheduled pod")
            self.plane.delete(pod)
            self.log.wait(name, "Delete event for scheduled pod")
            return {**result, "outcome": "scheduled", "node": line["node"], "scores": scores}

        def reported():
            status = self.plane.request("GET", path_of(pod))["status"]
            return status if status.get("conditions") else None

        nominated = wait_for(reported, f"the condition of {name}").get("nominatedNodeName")
        preemption = self._preemption(name, nominated) if nominated else None
        self.plane.delete(pod)
        self.log.wait(name, "Delete event for unscheduled pod")
        for victim in preemption["victims"] if preemption else []:
            self._restore(victim)
        outcome = "unschedulable" if line["msg"] == NO_FIT else "error"
        return {**result, "outcome": outcome, "message": line["err"], "preemption": preemption}

    def _preemption(self, name, node):
        by_uid = {pod["metadata"]["uid"]: key(pod) for pod in self.plane.list("v1", "Pod")}
        candidates = {
            candidate: sorted(by_uid[pod["UID"]] for pod in victims["Pods"])
            for candidate, victims in self.witness.candidates[name].items()
        }
        for victim in candidates[node]:
            path = path_of(self.manifests[victim])
            wait_for(lambda path=path: "deletionTimestamp" in self.plane.request("GET", path)["metadata"], victim)
        time.sleep(0.1)  # eviction runs beside the scheduling loop; let its last call end
        return {"node": node, "victims": candidates[node], "candidates": candidates}

    def _restore(self, victim):
        self.log.forget(victim)
        self.plane.delete(self.manifests[victim])
        self.log.wait(victim, "Delete event for scheduled pod")
        self._create(self.manifests[victim])
        self.log.wait(victim, "Add event for scheduled pod")
        time.sleep(0.1)  # its status follows in a second event

    def _filters_alone(self, pod):
        scheduler = pod["spec"].get("schedulerName", "default-scheduler")
        profile = next(p for p in self.profiles if p["schedulerName"] == scheduler)
        twins = {}
        for plugin in self._filters(profile):
            twins[plugin] = twin = copy.deepcopy(pod)
            twin["metadata"]["name"] += f"-{plugin.lower()}"
            twin["spec"]["schedulerName"] = f"{ALONE}{scheduler}-{plugin.lower()}"
            self.plane.create(twin)
        rejected_by = {}
        for plugin, twin in twins.items():
            line = self.log.wait(key(twin), NO_FIT, ERRORED)
            self.plane.delete(twin)
            refused = sorted(set(self.nodes) - set(self.witness.feasible.get(key(twin), [])))
            if line["msg"] == ERRORED:
                rejected_by[plugin] = {"error": line["err"]}
            elif refused:
                rejected_by[plugin] = {"nodes": refused, "reasons": count_reasons(line["err"], len(refused))}
        return rejected_by


def count_reasons(message, refused):
    """A FailedScheduling message as {reason: nodes}. A pre-filter's reason holds for every node."""
    body = message.split(" nodes are available: ", 1)[1].removesuffix(".")
    if not body[0].isdigit():
        return {body: refused}
    parts = (part.split(" ", 1) for part in re.split(r", (?=\d+ )", body))
    return {reason: int(count) for count, reason in parts if reason != PASSED}
