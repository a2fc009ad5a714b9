"""Seeded clusters on which both schedulers are timed."""

import random
import sys

WORKLOADS = ("basic", "spread", "unschedulable", "affinity", "mixed", "preemption")
PRIORITIES = {"low": 1, "normal": 10, "high": 100, "urgent": 1000}
APPS, NAMESPACES = 300, 50
IMAGES = [f"registry.example/service-{index}:v1" for index in range(120)]
SOLITARY = range(0, APPS, 7)  # the apps that keep to one pod a node
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
POOLS = {  # percent of the nodes, cores, GiB, effect of the pool's taint
    "general": (25, 8, 32, ""),
    "large": (20, 16, 64, ""),
    "compute": (12, 32, 64, ""),
    "memory": (10, 16, 128, ""),
    "spot": (13, 8, 32, "PreferNoSchedule"),
    "arm": (10, 16, 64, "NoSchedule"),
    "gpu": (5, 48, 192, "NoSchedule"),
    "system": (5, 4, 16, "NoSchedule"),
}


def node(index, pool, rng):
    _, cores, gib, effect = POOLS[pool]
    name, zone, size = f"node-{index:05}", f"east-1{'abc'[index % 3]}", f"c{cores}-m{gib}"
    arch = "arm64" if pool == "arm" else "amd64"
    labels = {
        HOST: name,
        ZONE: zone,
        "topology.kubernetes.io/region": "east-1",
        "disk.example/zone": zone,
        "kubernetes.io/os": "linux",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": arch,
        "beta.kubernetes.io/arch": arch,
        "node.kubernetes.io/instance-type": size,
        "pool": pool,
        "beta.kubernetes.io/instance-type": size,
        "capacity": "spot" if pool == "spot" else "on-demand",
        "disk": rng.choice(("ssd", "nvme")),
        "rack": f"rack-{index % 120}",
        "os-image": f"r{index % 4}",
    }
    room = {"cpu": str(cores), "memory": f"{gib}Gi", "pods": "110"}
    images = [{"names": [IMAGES[i]], "sizeBytes": (40 + 7 * i) << 20} for i in rng.sample(range(120), 20)]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": [{"key": "pool", "value": pool, "effect": effect}] if effect else []},
        "status": {"capacity": room, "allocatable": room, "images": images},
    }


def selector(app):
    return {"matchLabels": {"app": f"app-{app}"}}


def pod_spec(app, millicores, mib):
    resources = {"requests": {"cpu": f"{millicores}m", "memory": f"{mib}Mi"}}
    return {"containers": [{"name": "main", "image": IMAGES[app % len(IMAGES)], "resources": resources}]}


def replica_set(app, spec):
    template = {"metadata": {"labels": selector(app)["matchLabels"]}, "spec": spec}
    metadata = {"name": f"app-{app}", "namespace": f"team-{app % NAMESPACES}"}
    wanted = {"selector": selector(app), "template": template}
    return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": wanted}


def pod(app, suffix, spec):
    name, uid = f"app-{app}", f"00000000-0000-4000-8000-{app:012}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": True}
    metadata = {
        "name": f"{name}-{suffix}",
        "namespace": f"team-{app % NAMESPACES}",
        "labels": {"app": name, "tier": f"tier-{app % 4}"},
        "ownerReferences": [owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def anti_affinity(app):
    term = {"topologyKey": HOST, "labelSelector": selector(app)}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def constraints(name, app):
    """What a pending pod of that workload asks for, besides resources."""
    spec = {}
    if name in ("spread", "mixed"):
        spec["topologySpreadConstraints"] = [
            {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": action, "labelSelector": selector(app)}
            for key, action in ((ZONE, "DoNotSchedule"), (HOST, "ScheduleAnyway"))
        ]
    if name in ("affinity", "mixed"):
        term = {"topologyKey": ZONE, "labelSelector": selector((app + NAMESPACES) % APPS)}
        near = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": term}]}
        spec["affinity"] = {**anti_affinity(app), "podAffinity": near}
    if name == "mixed":
        pools = [pool for index, pool in enumerate(POOLS) if index != app % len(POOLS)]
        within = {"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]}
        fast = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["nvme"]}]}
        spec["affinity"]["nodeAffinity"] = {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [within]},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 20, "preference": fast}],
        }
        spec["nodeSelector"] = {"kubernetes.io/os": "linux"}
        spec["tolerations"] = [{"key": "pool", "value": ("spot", "arm", "gpu")[app % 3]}]
    return spec


def workload(name, nodes, bound, pending, seed):
    """Pods belong to ReplicaSets, so the default soft spreading applies wherever they set none."""
    if name == "preemption":
        yield from full_cluster(nodes, bound, pending, seed)
        return
    rng = random.Random(seed)
    sizes = [(rng.choice((50, 100, 100, 200, 250, 500)), 128 << rng.randrange(5)) for _ in range(APPS)]
    pools = rng.choices(list(POOLS), [share for share, *_ in POOLS.values()], k=nodes)
    for index in range(NAMESPACES):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{index}"}}
    yield from (node(index, pool, rng) for index, pool in enumerate(pools))
    yield from (replica_set(app, pod_spec(app, *sizes[app])) for app in range(APPS))

    free = [(POOLS[pool][1] * 1000, POOLS[pool][2] * 1024, 110) for pool in pools]
    usable = [index for index, pool in enumerate(pools) if POOLS[pool][3] != "NoSchedule"]
    taken = set()
    has_affinity = name in ("affinity", "mixed")
    for serial, app in enumerate(rng.choices(range(APPS), [1 / (30 + a) for a in range(APPS)], k=bound)):
        for index in (rng.choice(usable) for _ in range(20 * len(usable))):
            left = (free[index][0] - sizes[app][0], free[index][1] - sizes[app][1], free[index][2] - 1)
            if min(left) >= 0 and not (app in SOLITARY and (app, index) in taken):
                break
        else:
            sys.exit(f"{nodes} nodes have no room for {bound} bound pods")
        free[index] = left
        taken.add((app, index))
        apart = {"affinity": anti_affinity(app)} if has_affinity and app in SOLITARY else {}
        yield pod(app, f"b{serial}", {**pod_spec(app, *sizes[app]), **apart, "nodeName": f"node-{index:05}"})

    too_much = max((free[index][0] for index in usable), default=0) + 1
    for serial, app in enumerate(rng.choices(SOLITARY if has_affinity else range(APPS), k=pending)):
        millicores, mib = sizes[app]
        if name == "mixed":
            millicores, mib = 100 + serial % 997, 128 + serial % 1999
        elif name == "unschedulable":  # and every pod has the same priority, so there are no victims
            millicores = too_much
        yield pod(app, f"p{serial}", {**pod_spec(app, millicores, mib), **constraints(name, app)})


def full_cluster(nodes, bound, pending, seed):
    """Every node's CPU is taken by pods of three priorities, some under budgets. No two pending pods are alike."""
    rng = random.Random(seed)
    for index in range(NAMESPACES):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"team-{index}"}}
    for name, value in PRIORITIES.items():
        yield {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }
    for app in range(0, APPS, 10):
        metadata = {"name": f"app-{app}", "namespace": f"team-{app % NAMESPACES}"}
        spec = {"selector": selector(app), "minAvailable": 1}
        yield {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}
    yield from (node(index, "general", rng) for index in range(nodes))
    yield from (replica_set(app, pod_spec(app, 100, 128)) for app in range(APPS))
    share = POOLS["general"][1] * 1000 // -(-bound // nodes)
    for serial in range(bound):
        app = rng.randrange(APPS)
        placed = {"priorityClassName": list(PRIORITIES)[app % 3], "nodeName": f"node-{serial % nodes:05}"}
        yield pod(app, f"b{serial}", {**pod_spec(app, share, 128), **placed})
    for serial in range(pending):
        app = rng.randrange(APPS)
        yield pod(app, f"p{serial}", {**pod_spec(app, 2100 + serial, 128), "priorityClassName": "urgent"})


def is_pending(obj):
    return obj["kind"] == "Pod" and "nodeName" not in obj["spec"]
