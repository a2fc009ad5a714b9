"""How much longer a command takes on four times the input. Linear growth is 4."""

import json
import random
import resource

from benchmarks.measures import command_seconds, print_table
from benchmarks.workloads import HOST, ZONE, node, pod_spec, selector

FACTOR, RUNS = 4, 3


def report(folder, nodes):
    size = max(nodes // 10, 1)
    rows = [
        measure(folder, "Scale-up of ownerless pods with zone spread; pods", "scale-up", ownerless_pods, size),
        measure(folder, "`simulate` with local volumes; nodes, with two claims each", "simulate", local_volumes, size),
    ]
    print(f"Processor seconds of a command with its JSON, without start-up: the least of {RUNS} runs\n")
    print_table(["Work", f"{size:,}", f"{FACTOR * size:,}", "Ratio"], rows)


def measure(folder, title, command, cluster, size):
    paths = [folder / f"{cluster.__name__}-{count}.json" for count in (1, size, FACTOR * size)]
    for path, count in zip(paths, (1, size, FACTOR * size), strict=True):
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": list(cluster(count))}))
    runs = [[processor_seconds(command, path, "--output", "json") for path in paths] for _ in range(RUNS)]
    start_up, small, large = map(min, zip(*runs, strict=True))
    small, large = small - start_up, large - start_up
    return [title, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}" if small > 0 else "too quick to tell"]


def processor_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command_seconds(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def bare_pod(name, app, spec):
    metadata = {"name": name, "namespace": "default", "labels": selector(app)["matchLabels"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def ownerless_pods(pods):
    """Three zones have one full node each. No two pending pods are alike, and all spread together."""
    rng = random.Random(1)
    for index in range(3):
        yield node(index, "general", rng)
        yield bare_pod(f"held-{index}", 0, pod_spec(0, 8000, 128) | {"nodeName": f"node-{index:05}"})
    spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(1)}
    for serial in range(pods):
        yield bare_pod(f"web-{serial}", 1, pod_spec(1, 1000, 128 + serial) | {"topologySpreadConstraints": [spread]})


def local_volumes(nodes):
    """Each node has two volumes, of three sizes in all. There is a pod for each, and some find none large enough."""
    rng = random.Random(1)
    waiting = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    yield {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"}, **waiting}
    yield from (node(index, "general", rng) for index in range(nodes))
    for serial in range(2 * nodes):
        common = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
        offered, wanted = ({"storage": f"{rng.choice((50, 100, 200))}Gi"} for _ in range(2))
        host = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [f"node-{serial // 2:05}"]}]}
        place = {"local": {"path": f"/disks/{serial % 2}"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [host]}}}
        yield {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"disk-{serial}"},
            "spec": common | place | {"capacity": offered},
            "status": {"phase": "Available"},
        }
        yield {
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": f"data-{serial}", "namespace": "default"},
            "spec": common | {"resources": {"requests": wanted}},
        }
        mounted = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{serial}"}}]}
        yield bare_pod(f"db-{serial}", 0, pod_spec(0, 100, 128) | mounted)
