"""A mixed workload for a real control plane: bursts that fill a cluster, then preemption and churn."""

import random
import threading
import time
from contextlib import contextmanager

from tests.lab.api import unless_gone
from tests.support import wait_for

ZONE, HOSTNAME = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
GPU = "example.com/gpu"
PRIORITIES = {"batch": 10, "service": 100, "urgent": 1000}


def node(name, cpu="4", memory="16Gi", labels=None, taints=(), **more):
    allocatable = {"cpu": cpu, "memory": memory, "pods": "110", **more}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **(labels or {})}},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": allocatable, "capacity": allocatable},
    }


def pod(name, cpu="100m", memory="64Mi", labels=None, container=None, **spec):
    container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}} | (
        container or {}
    )
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": labels or {}},
        "spec": {"containers": [container], **spec},
    }


def priority_classes():
    return [
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value}
        for name, value in PRIORITIES.items()
    ]


def setting(count=40):
    service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
    yield {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": service}
    yield from priority_classes()
    for number in range(count):
        labels = {ZONE: f"zone-{number % 3}", "disk": "ssd" if number % 4 else "hdd"}
        if number % 10 == 9:
            taint = {"key": "gpu", "effect": "NoSchedule"}
            yield node(f"gpu-{number}", "8", "32Gi", labels, [taint], **{GPU: "4"})
        else:
            yield node(f"node-{number}", *[("4", "16Gi"), ("8", "16Gi"), ("6", "32Gi")][number // 3 % 3], labels)


def mixed_pod(chance, name, priority):
    app = chance.choice(["plain", "plain", "plain", "web", "spread", "apart", "near", "port", "ssd", "gpu"])
    selector = {"labelSelector": {"matchLabels": {"app": app}}}
    cpu, memory = f"{chance.choice([100, 250, 500, 750, 1000, 1500])}m", f"{chance.choice([256, 512, 1024, 3072])}Mi"
    near_web = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": HOSTNAME}
    gpu = {"requests": {"cpu": cpu, GPU: "1"}, "limits": {GPU: "1"}}
    rules = {
        "spread": {
            "topologySpreadConstraints": [
                {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **selector}
            ]
        },
        "apart": {
            "affinity": {
                "podAntiAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, **selector}]
                }
            }
        },
        "near": {
            "affinity": {
                "podAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": near_web}]
                }
            }
        },
        "port": {"container": {"ports": [{"containerPort": 80, "hostPort": chance.choice([8080, 8081])}]}},
        "ssd": {"nodeSelector": {"disk": "ssd"}},
        "gpu": {"container": {"resources": gpu}, "tolerations": [{"key": "gpu", "operator": "Exists"}]},
    }
    return pod(name, cpu, memory, {"app": app}, priorityClassName=priority, **rules.get(app, {}))


def wait_until_tried(plane):
    """Until each pod is bound or has failed, and no preemption is under way."""

    def is_settled(found):
        status = found["status"]
        failed = status.get("conditions") and not status.get("nominatedNodeName")
        return "deletionTimestamp" not in found["metadata"] and (found["spec"].get("nodeName") or failed)

    def all_are_settled():
        time.sleep(0.25)  # listing is costly, and takes its time from the scheduler
        return all(map(is_settled, plane.list("v1", "Pod")))

    wait_for(all_are_settled, "the scheduler to try every pod", 300)


@contextmanager
def kubelets(plane):
    """Finishes the deletions of victims in the background."""
    stop = threading.Event()

    def finish():
        while not stop.wait(0.5):
            plane.finish_deletions()

    thread = threading.Thread(target=finish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def play(plane, seed=0):
    """Creates 500 pods on the nodes of `setting`."""
    chance = random.Random(seed)
    bursts = [
        (150, ["batch"]),
        (150, ["batch", "batch", "service"]),
        (120, list(PRIORITIES)),
        (80, ["urgent", "batch"]),
    ]
    with kubelets(plane):
        for number, (size, priorities) in enumerate(bursts):
            if number == len(bursts) - 1:
                placed = [found for found in plane.list("v1", "Pod") if found["spec"].get("nodeName")]
                for finished in chance.sample(placed, 30):
                    with unless_gone():
                        plane.delete(finished)
            plane.create_all([mixed_pod(chance, f"p{number}-{i}", chance.choice(priorities)) for i in range(size)])
            wait_until_tried(plane)


def residents(each=1, count=40):
    """Pods of the lowest priority that run before a burst. They are created on their nodes."""
    hosts = [found["metadata"]["name"] for found in setting(count) if found["kind"] == "Node"] * each
    return [pod(f"old-{n}", "1", "2Gi", nodeName=host, priorityClassName="batch") for n, host in enumerate(hosts)]


def play_delayed(plane, seed=0, size=450, priorities=("batch",), is_mixed=False, joining=3, leaving=2):
    """Creates pods while the scheduler is paused. Once it resumes, `leaving` pods go each second, and nodes join."""
    chance, old = random.Random(seed), [found for found in plane.list("v1", "Pod") if found["spec"].get("nodeName")]

    def new_pod(name):
        if is_mixed:
            return mixed_pod(chance, name, chance.choice(priorities))
        cpu, memory = chance.choice(["100m", "200m", "300m", "500m"]), chance.choice(["128Mi", "512Mi", "1Gi"])
        return pod(name, cpu, memory, priorityClassName=chance.choice(priorities))

    with plane.paused("kube-scheduler"):
        plane.create_all([new_pod(f"d{seed}-{number}") for number in range(size)])
    with kubelets(plane):
        for tick, gone in enumerate(chance.sample(old, min((size - 100) * max(leaving, 2) // 50, len(old)))):
            with unless_gone():
                if leaving:
                    plane.delete(gone)
            if tick % 4 == 1 and tick // 4 < joining:
                plane.create(node(f"joined-{seed}-{tick}", "8", "16Gi", {ZONE: f"zone-{tick % 3}", "disk": "ssd"}))
            time.sleep(1 / max(leaving, 2))
        wait_until_tried(plane)
