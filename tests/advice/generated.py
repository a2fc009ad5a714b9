"""Clusters from seeds: one with a stuck workload whose first fix is pasted, or a sound one that is then changed."""

import random
from typing import NamedTuple

from tests.advice.scenes import claim_template
from tests.advice.stage import GPU, STUCK, ZONE, apart, pod_spec, rolling, spread

OWNERS = (
    *(("Deployment", {"strategy": strategy}) for strategy in ({}, rolling(1, 0), rolling(0, 1), {"type": "Recreate"})),
    ("StatefulSet", {}),
    ("StatefulSet", {"podManagementPolicy": "Parallel"}),
    ("StatefulSet", {"updateStrategy": {"type": "RollingUpdate"}}),
    ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 2}}}),
    ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}),
    *(("DaemonSet", {"updateStrategy": strategy}) for strategy in ({}, rolling(1, 0), {"type": "OnDelete"})),
    ("Job", {}),
    ("Job", {"manualSelector": True}),
    ("CronJob", {}),
    ("CronJob", {"concurrencyPolicy": "Forbid"}),
    ("ReplicaSet", {}),
    ("ReplicationController", {}),
    ("Pod", {}),
)
FAMILIES = (
    *("cpu", "many", "memory", "fragments", "typo", "label", "zone", "taint", "start-up", "cordon", "anti-affinity"),
    *(
        "affinity",
        "spread",
        "port",
        "rollout",
        "quota",
        "unstated",
        "limit-range",
        "ratio",
        "wrong-class",
        "no-default",
        "scheduler",
    ),
)


class Result(NamedTuple):
    seed: int
    about: str
    verdict: str  # "ok", "wrong" or "no fix"
    detail: str = ""
    destroyed: tuple = ()


def fix_result(new_stage, seed):
    """Draws clusters until one is stuck, and pastes the first fix."""
    rng = random.Random(f"stuck {seed}")
    while True:
        stage = new_stage()
        about = _Trouble(stage, rng).build()
        if about and stage.settle() and stage.short() == [STUCK]:
            break
    if not (fixes := stage.fixes()):
        return Result(seed, about, "no fix")
    faults, destroyed = stage.paste(fixes[0])
    detail = " -> ".join((f"{fixes[0]['summary']} {fixes[0]['helps']}", *faults))
    return Result(seed, about, "wrong" if faults or destroyed else "ok", detail, tuple(destroyed))


def what_if_result(new_stage, seed):
    """Draws clusters until one is whole, and compares our answer with what a real change does."""
    rng = random.Random(f"what-if {seed}")
    while True:
        stage = new_stage()
        names = _nodes(stage, rng)
        for number in range(rng.randint(2, 4)):
            _neighbour(stage, rng, f"app-{number}", len(names), is_varied=True)
        if stage.settle(1) and not stage.short():
            break
    name = rng.choice(list(stage.workloads))
    kind, replicas = stage.workloads[name]
    target, action = f"{kind.lower()}/{name}", rng.choice(("drain", "drain", "scale", "restart", "set-requests"))
    if action == "drain" or kind not in ("Deployment", "StatefulSet"):
        node = rng.choice(names)
        words, command = ("--drain", node), f"drain {node} --ignore-daemonsets --timeout=25s"
    elif action == "scale":
        replicas += rng.randint(1, 6)
        words, command = ("--scale", target, str(replicas)), f"scale {target} --replicas={replicas}"
    elif action == "restart":
        words, command = ("--restart", target), f"rollout restart {target}"
    else:
        amount = f"cpu={rng.choice((700, 1300, 1900, 2600))}m"
        words, command = ("--set-requests", target, amount), f"set resources {target} --requests={amount}"
    answer = stage.ask("simulate", "-n", stage.namespace, *words)["what_if"]
    done = stage.sh(f"kubectl -n {stage.namespace} {command}")
    stage.settle(2)
    short = stage.short()
    detail = f"{answer['summary']} Really: exit {done.returncode}, short {short}"
    is_same = answer["fits"] == (not done.returncode and not short)
    return Result(seed, f"{words[0]} {'fits' if answer['fits'] else 'fails'}", "ok" if is_same else "wrong", detail)


def _nodes(stage, rng, **spec):
    names = [f"node-{number}" for number in range(rng.randint(2, 4))]
    for number, name in enumerate(names):
        stage.node(name, {GPU: "4"}, {ZONE: f"zone-{number % 3}", "disk": "ssd", "pool": "general"}, **spec)
    return names


def _neighbour(stage, rng, name, nodes, is_varied=False):
    kind = rng.choice(("Deployment",) * 6 + ("StatefulSet",) * 3 + ("DaemonSet", "Job", "Pod"))
    replicas = 1 if kind == "Pod" else rng.randint(1, nodes)
    spec, sizes = {}, (500, 900, 1400, 1800) if is_varied else (200, 400, 700)
    if kind == "Deployment":
        spec["strategy"] = rng.choice(({}, rolling(1, 0), rolling(0, 1), {"type": "Recreate"}))
    rules = [{}, {}, {"priorityClassName": "low"}, {"priorityClassName": "high"}]
    if is_varied and kind != "DaemonSet":
        rules += [{"affinity": apart(name)}, {"topologySpreadConstraints": spread(name)}]
    own = rng.choice(rules) | ({"volumes": [{"name": "cache", "emptyDir": {}}]} if rng.random() < 0.08 else {})
    stage.workload(
        kind,
        name,
        replicas,
        pod_spec({"cpu": "100m" if kind == "DaemonSet" else f"{rng.choice(sizes)}m"}, **own),
        **spec,
    )
    if kind in ("Deployment", "StatefulSet") and rng.random() < 0.3:
        stage.budget(name, **rng.choice(({"maxUnavailable": 1}, {"minAvailable": 1}, {"minAvailable": "50%"})))


class _Trouble:
    """Each family of cause is a method that changes the cluster or the pod. It returns False if it does not apply."""

    def __init__(self, stage, rng):
        self.stage, self.rng = stage, rng
        (self.kind, spec), self.family = rng.choice(OWNERS), rng.choice(FAMILIES)
        self.spec, self.requests, self.pod = dict(spec), {"cpu": "300m"}, {}
        self.replicas = 1 if self.kind == "Pod" else rng.randint(1, 4)

    def build(self):
        stage, self.nodes = self.stage, _nodes(self.stage, self.rng)
        for number in range(self.rng.randint(0, 2)):
            _neighbour(stage, self.rng, f"app-{number}", len(self.nodes))
        if not stage.settle(0.4) or stage.short() or getattr(self, self.family.replace("-", "_"))() is False:
            return ""
        if STUCK not in stage.workloads:
            self._start()
        return f"{self.family}, {self.replicas} of {self.kind} {self.spec}"

    def _start(self):
        self.stage.workload(self.kind, STUCK, self.replicas, pod_spec(self.requests, **self.pod), **self.spec)

    def _after_running(self, *commands):
        """Half the time the workload runs first, and loses a pod after the commands."""
        is_late = self.kind in ("Deployment", "StatefulSet", "ReplicaSet") and self.rng.random() < 0.5
        if is_late:
            self._start()
            self.stage.settle(0.6)
        for command in commands:
            self.stage.kubectl(command)
        if is_late:
            own = sorted(
                pod["metadata"]["name"] for pod in self.stage.all("Pod") if pod["metadata"]["labels"]["app"] == STUCK
            )
            self.stage.kubectl(f"delete pod {self.rng.choice(own)}")

    def cpu(self):
        self.requests = {"cpu": f"{self.rng.choice((3900, 4100, 4600))}m"}

    def many(self):
        self.requests, self.replicas = {"cpu": f"{self.rng.choice((1400, 2100))}m"}, self.rng.randint(5, 10)
        return self.kind not in ("Pod", "DaemonSet")

    def memory(self):
        self.requests |= {"memory": self.rng.choice(("9Gi", "17Gi", "24Gi") if self.kind != "DaemonSet" else ("17Gi",))}

    def fragments(self):
        if self.kind == "DaemonSet":
            return False
        for number, name in enumerate(self.nodes):
            self.stage.running("Deployment", f"holder-{number}", 1, pod_spec({GPU: self.rng.choice("112")}), on=[name])
        self.requests, self.replicas = {GPU: "4"}, min(self.replicas, 2)
        return True

    def typo(self):
        self.pod = {"nodeSelector": {"disk": "ssd"}}
        self._after_running("label nodes --all disk=SSD --overwrite")
        return self.kind != "DaemonSet"  # it would only want no pods

    def label(self):
        self.pod = {"nodeSelector": {"team": "search"}}
        return self.kind != "DaemonSet"

    def zone(self):
        self.pod = {"nodeSelector": {ZONE: "elsewhere"}}
        return self.kind != "DaemonSet"

    def taint(self):
        self._after_running("taint nodes --all dedicated=batch:NoSchedule")
        return self.kind != "DaemonSet"

    def start_up(self):
        self.stage.node(
            "fresh", {"cpu": "8"}, taints=[{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]
        )
        self.requests = {"cpu": "4200m"}

    def cordon(self):
        self.requests = {"cpu": self.rng.choice(("300m", "1700m"))}
        self._after_running(f"cordon {' '.join(self.nodes)}")
        return self.kind != "DaemonSet"

    def anti_affinity(self):
        self.pod, self.replicas = {"affinity": apart(STUCK)}, len(self.nodes) + self.rng.randint(1, 2)
        return self.kind not in ("Pod", "DaemonSet")

    def affinity(self):
        self.stage.running("Deployment", "cache", 1, pod_spec({"cpu": "100m"}))
        self.pod = {"affinity": {"podAffinity": apart(self.rng.choice(("Cache", "absent")))["podAntiAffinity"]}}

    def spread(self):
        self.pod, self.replicas = {"topologySpreadConstraints": spread(STUCK)}, self.rng.randint(4, 6)
        self.stage.kubectl(self.rng.choice(("cordon node-1", "taint node node-1 dedicated=batch:NoSchedule")))
        return self.kind not in ("Pod", "DaemonSet")

    def port(self):
        self.pod = {"ports": [{"containerPort": 80, "hostPort": 8080}]}
        self.stage.running(
            "Deployment", "proxy", len(self.nodes) - self.rng.randint(0, 1), pod_spec({"cpu": "100m"}, **self.pod)
        )

    def rollout(self):
        if self.kind not in ("Deployment", "DaemonSet"):
            return False
        self.spec = {"strategy" if self.kind == "Deployment" else "updateStrategy": rolling(1, 0)}
        self.replicas = len(self.nodes)
        self.requests, self.pod = self.rng.choice(
            (({"cpu": "2100m"}, {}), ({"cpu": "100m"}, {"affinity": apart(STUCK)}))
        )
        self._start()
        self.stage.settle(0.6)
        self.stage.kubectl(f"set env {self.kind.lower()}/{STUCK} VERSION=2")
        return True

    def quota(self):
        self.stage.quota({"pods": str(len(self.stage.all("Pod")) + self.rng.randint(0, 1))})
        return self.kind != "Pod"

    def unstated(self):
        self.stage.quota({"limits.cpu": "100"})
        return self.kind != "Pod"

    def limit_range(self):
        self.stage.add("LimitRange", "bounds", spec={"limits": [{"type": "Container", "min": {"cpu": "350m"}}]})
        return self.kind != "Pod"

    def ratio(self):
        self.stage.add(
            "LimitRange", "ratio", spec={"limits": [{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]}
        )
        self.requests, self.pod = {"cpu": "4100m"}, {"limits": {"cpu": "8200m"}}

    def _claims(self, **spec):
        self.stage.storage_class("standard")
        if self.kind == "StatefulSet":
            self.spec["volumeClaimTemplates"] = [claim_template(**spec)]
        else:
            self.stage.add(
                "PersistentVolumeClaim",
                "data",
                spec=claim_template(**spec)["spec"] | {"accessModes": ["ReadWriteMany"]},
            )
            self.pod = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}

    def wrong_class(self):
        self._claims(storageClassName="standart")

    def no_default(self):
        self._claims()

    def scheduler(self):
        self.pod = {"schedulerName": "default-schedular"}
