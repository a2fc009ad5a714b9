"""Seeded namespaces of quotas and ranges, each with pods and claims to ask an API server about."""

import random

from tests.engine.manifests import HOST, PREFERRED, REQUIRED, obj

GPU, HUGE = "example.com/gpu", "hugepages-2Mi"
# Each list rises, and mixes notations.
AMOUNTS = {
    "cpu": ["0", "50m", "0.1", "250m", "500m", "1", "1.500", "2", "4e0"],
    "memory": ["0", "1500", "64Mi", "100M", "0.25Gi", "500e6", "512Mi", "1G", "1Gi", "1536Mi", "4Gi"],
    "ephemeral-storage": ["100Mi", "1G", "2Gi"],
    "storage": ["1500m", "500Mi", "1G", "1Gi", "5Gi", "20Gi"],
}
STANDARD_KEYS = ["pods", "cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"]
CLAIM_KEYS = ["requests.storage", "persistentvolumeclaims"]
OTHER_KEYS = [
    *("count/pods", "ephemeral-storage", "requests.ephemeral-storage", "limits.ephemeral-storage", "services"),
    *(HUGE, f"requests.{HUGE}", f"requests.{GPU}", f"limits.{GPU}", "count/persistentvolumeclaims", *CLAIM_KEYS),
    *(f"fast.storageclass.storage.k8s.io/{key}" for key in CLAIM_KEYS),
]
CLUSTER = [
    obj("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000),
    obj("scheduling.k8s.io/v1", "PriorityClass", "low", value=-5),
    obj(
        "node.k8s.io/v1",
        "RuntimeClass",
        "sandbox",
        handler="runsc",
        overhead={"podFixed": {"cpu": "250m", "memory": "120Mi"}},
        scheduling={"nodeSelector": {"sandbox": "yes"}},
    ),
]


def namespace_of(seed, pod_level=True):
    """Returns the namespace with its policies, and ten things to create in it."""
    dice, name = random.Random(seed), f"case-{seed}"
    policies = [_limit_range(dice, name)] if dice.random() < 0.45 else []
    policies += [_quota(dice, name, number) for number in range(dice.choice([0, 1, 1, 1, 2, 3]))]
    asked = [_pod(dice, name, number, pod_level) for number in range(8)] + [_claim(dice, name, n) for n in range(2)]
    return [obj("v1", "Namespace", name), *policies], asked


def _rising(dice, resource, count, least=0):
    return [AMOUNTS[resource][at] for at in sorted(dice.choices(range(least, len(AMOUNTS[resource])), k=count))]


def _limit_range(dice, namespace):
    entries = []
    for kind in dice.sample(["Container", "Pod", "PersistentVolumeClaim"], dice.choice([1, 1, 2, 3])):
        entry = {"type": kind}
        for resource in (
            ["storage"] if kind == "PersistentVolumeClaim" else dice.sample(["cpu", "memory"], dice.randint(1, 2))
        ):
            values = dict(zip(("min", "defaultRequest", "default", "max"), _rising(dice, resource, 4, 1), strict=True))
            values |= {"min": AMOUNTS[resource][1], "max": AMOUNTS[resource][-2]} if dice.random() < 0.5 else {}
            fields = (
                ["min", "max"] if kind != "Container" or values["default"] == AMOUNTS[resource][-1] else list(values)
            )
            chosen = dice.sample(fields, dice.randint(1, 2))
            for field in chosen:
                entry.setdefault(field, {})[resource] = values[field]
            if kind != "PersistentVolumeClaim" and "min" not in chosen and dice.random() < 0.3:
                entry.setdefault("maxLimitRequestRatio", {})[resource] = dice.choice(["1", "1500m", "2", "4", "10"])
        entries.append(entry)
    return obj("v1", "LimitRange", "range", namespace, spec={"limits": entries})


def _quota(dice, namespace, number):
    spec, keys = {}, STANDARD_KEYS * 2 + OTHER_KEYS
    scope = dice.choice(
        [None] * 6 + ["Terminating", "NotTerminating", "BestEffort", "NotBestEffort", "Cross", *["Class"] * 3]
    )
    if scope:
        keys = ["pods", "count/pods"] if scope == "BestEffort" else [*STANDARD_KEYS, f"requests.{GPU}"]
        named = {"Cross": "CrossNamespacePodAffinity", "Class": "PriorityClass"}.get(scope, scope)
        operator = dice.choice(["In", "NotIn", "Exists", "DoesNotExist"]) if scope == "Class" else "Exists"
        values = {"values": dice.sample(["high", "low"], dice.randint(1, 2))} if operator.endswith("In") else {}
        if operator == "Exists" and dice.random() < 0.5:
            spec["scopes"] = [named]
        else:
            spec["scopeSelector"] = {"matchExpressions": [{"scopeName": named, "operator": operator, **values}]}
        if scope == "Class" and dice.random() < 0.3:
            spec["scopes"] = [*spec.get("scopes", ()), "NotTerminating"]
    hard, used = {}, {}
    for key in dice.choices(keys, k=dice.randint(1, 5)):
        resource = key.rpartition("/")[2].removeprefix("requests.").removeprefix("limits.")
        if resource in AMOUNTS:
            used[key], _, hard[key] = _rising(dice, resource, 3, resource == "storage")
        else:
            used[key], hard[key] = (
                f"{n * 2}Mi" if resource == HUGE else str(n) for n in (dice.randint(0, 2), dice.randint(1, 4))
            )
    if dice.random() < 0.04:
        used.popitem()
    status = {"status": {"hard": hard, "used": used}} if dice.random() < 0.97 else {}
    return obj("v1", "ResourceQuota", f"quota-{number}", namespace, spec=spec | {"hard": hard}, **status)


def _container(dice, name, sides):
    requests, limits = {}, {}
    for resource in ("cpu", "memory", "ephemeral-storage"):
        request, limit = _rising(dice, resource, 2)
        chance = sides if resource != "ephemeral-storage" else sides / 4
        requests |= {resource: request} if dice.random() < chance else {}
        limits |= {resource: limit} if dice.random() < chance else {}
    if dice.random() < sides / 5:
        limits[GPU] = str(dice.randint(1, 2))
    if "memory" in requests and dice.random() < 0.15:
        limits[HUGE] = dice.choice(["2Mi", "4Mi"])
    return {"name": name, "image": "app:1", "resources": {"requests": requests, "limits": limits}}


def _pod(dice, namespace, number, pod_level):
    sides = dice.choice([0, 0.6, 1, 1, 1])
    spec = {"containers": [_container(dice, name, sides) for name in ["web", "app"][: dice.choice([1, 1, 2])]]}
    for name in ["setup", "proxy", "warm"][: dice.choice([0, 0, 0, 1, 2, 3])]:
        sidecar = {"restartPolicy": "Always"} if dice.random() < 0.5 else {}
        spec.setdefault("initContainers", []).append(_container(dice, name, sides) | sidecar)
    if pod_level and dice.random() < 0.1 and HUGE not in str(spec):
        spec["resources"] = {dice.choice(["requests", "limits"]): {"cpu": dice.choice(["2", "16"])}}
    if dice.random() < 0.4:
        spec["priorityClassName"] = dice.choices(["high", "low", "gone"], [5, 4, 1])[0]
    if dice.random() < 0.2:
        spec["runtimeClassName"] = dice.choices(["sandbox", "gone"], [6, 1])[0]
        spec |= {"nodeSelector": {"sandbox": "no"}} if dice.random() < 0.1 else {}
    if dice.random() < 0.3:
        spec["activeDeadlineSeconds"] = 600
    if dice.random() < 0.3:
        term = {"topologyKey": HOST, "labelSelector": {}} | dice.choice(
            [{}, {"namespaces": ["x"]}, {"namespaceSelector": {}}]
        )
        rule = dice.choice([{REQUIRED: [term]}, {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}])
        spec["affinity"] = {dice.choice(["podAffinity", "podAntiAffinity"]): rule}
    return obj("v1", "Pod", f"pod-{number}", namespace, spec=spec)


def _claim(dice, namespace, number):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": dice.choice(AMOUNTS["storage"])}}}
    spec |= dice.choice([{}, {"storageClassName": "fast"}, {"storageClassName": "slow"}])
    return obj("v1", "PersistentVolumeClaim", f"claim-{number}", namespace, spec=spec)
