"""The API server's defaults and admission plugins for a new pod, in its order. Every step edits in place."""

from collections.abc import Callable, Iterable, Iterator
from types import MappingProxyType

from scheduling.controllers.pod_validation import check_pod, containers_of
from scheduling.kube.errors import Warn
from scheduling.kube.kinds import how_to_export
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.placement import PREFERRED, REQUIRED
from scheduling.kube.quantity import format_amount
from scheduling.kube.schema.fields import FieldError
from scheduling.kube.shape import DEFAULT_SCHEDULER, quantities

_SYSTEM_PRIORITIES = MappingProxyType({"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000})
_TOLERATED_BRIEFLY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_LABEL_KEY_OPERATORS = MappingProxyType({"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"})


def admit_pod(pod: Manifest, lookup: Callable[[str], Iterable[Resource]], warn: Warn, label_keys: bool) -> None:
    spec, namespace = pod["spec"], pod["metadata"].get("namespace", "default")
    _set_defaults(spec)
    limit_ranges = [found for found in lookup("LimitRange") if found.namespace == namespace]
    for limit_range in limit_ranges:
        _apply_limit_range(spec, limit_range)
    _set_priority(spec, list(lookup("PriorityClass")), warn)
    _tolerate_brief_outages(spec)
    if spec.get("runtimeClassName"):
        _apply_runtime_class(spec, lookup("RuntimeClass"))
    for term in _affinity_terms(spec):
        if label_keys:
            _merge_label_keys(term, section(pod, "metadata", "labels"))
        else:
            _drop_label_keys(term, warn)
    check_pod(pod, limit_ranges, warn)
    pod.setdefault("status", {}).setdefault("phase", "Pending")


def _fill(container: Manifest, side: str, defaults: Manifest) -> None:
    if defaults:
        resources = container.setdefault("resources", {})
        resources[side] = defaults | resources.get(side, {})


def _set_defaults(spec: Manifest) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or DEFAULT_SCHEDULER
    for _, container in containers_of(spec):
        _fill(container, "requests", section(container, "resources", "limits"))
        for port in container.get("ports", ()):
            port["protocol"] = port.get("protocol") or "TCP"
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)
    for volume in spec.get("volumes", ()):
        if "rbd" in volume:
            volume["rbd"].setdefault("pool", "rbd")
    if limits := section(spec, "resources", "limits"):
        _fill(spec, "requests", limits | _container_totals(spec))


def _container_totals(spec: Manifest) -> dict[str, str]:
    totals = {}
    for resource in ("cpu", "memory"):
        running = peak = 0
        requested = False
        for path, container in containers_of(spec):
            requests = quantities(container, "resources", "requests")
            requested |= resource in requests
            if "initContainers" in path and container.get("restartPolicy") != "Always":
                peak = max(peak, running + requests.get(resource, 0))
            else:
                running += requests.get(resource, 0)
        if requested:
            total = max(running, peak)
            whole_bytes = resource == "memory" and total % 1000 == 0
            totals[resource] = format_amount("memory", total // 1000) if whole_bytes else format_amount("cpu", total)
    return totals


def _apply_limit_range(spec: Manifest, limit_range: Resource) -> None:
    limits: Manifest = {}
    requests: Manifest = {}
    for entry in limit_range.spec.get("limits", ()):
        if entry["type"] == "Container":
            default = section(entry, "max") | section(entry, "default")
            limits |= default
            requests |= section(entry, "min") | default | section(entry, "defaultRequest")
    for _, container in containers_of(spec):
        _fill(container, "limits", limits)
        _fill(container, "requests", requests)


def _set_priority(spec: Manifest, classes: list[Resource], warn: Warn) -> None:
    name = spec.get("priorityClassName", "")
    matching = [c.manifest for c in classes if (c.name == name if name else c.manifest.get("globalDefault"))]
    chosen = min(matching, key=lambda found: found.get("value", 0), default=None)
    if chosen is None and name in _SYSTEM_PRIORITIES:
        chosen = {"metadata": {"name": name}, "value": _SYSTEM_PRIORITIES[name]}
    if chosen is None or (not name and spec.get("priority", chosen.get("value", 0)) != chosen.get("value", 0)):
        # A stated priority is all that the scheduler reads, and exports that were stripped of uids state one.
        if name and "priority" not in spec:
            raise FieldError(
                f"no PriorityClass with name {name} was found; add it to the input. {how_to_export()}",
                "spec",
                "priorityClassName",
            )
        if spec.setdefault("priority", 0) and not name:
            warn("spec.priority is used as given, but an API server takes it only from a priorityClassName")
        spec.setdefault("preemptionPolicy", "PreemptLowerPriority")
        return
    spec["priorityClassName"] = chosen["metadata"]["name"]
    for field, value in (
        ("priority", chosen.get("value", 0)),
        ("preemptionPolicy", chosen.get("preemptionPolicy", "PreemptLowerPriority")),
    ):
        if spec.setdefault(field, value) != value:
            raise FieldError(
                f"is {spec[field]}, but PriorityClass {spec['priorityClassName']} gives {value}; leave it out",
                "spec",
                field,
            )


def _tolerate_brief_outages(spec: Manifest) -> None:
    tolerations = spec.setdefault("tolerations", [])
    covered = {entry.get("key", "") for entry in tolerations if entry.get("effect", "") in ("", "NoExecute")}
    tolerations += (
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _TOLERATED_BRIEFLY
        if not covered & {"", key}
    )


def _apply_runtime_class(spec: Manifest, classes: Iterable[Resource]) -> None:
    name = spec["runtimeClassName"]
    runtime = next((found.manifest for found in classes if found.name == name), None)
    if runtime is None:
        if "overhead" in spec:  # only admission sets it, so the class has been applied
            return
        raise FieldError(
            f'pod rejected: RuntimeClass "{name}" not found; add it to the input. {how_to_export()}',
            "spec",
            "runtimeClassName",
        )
    if spec.get("overhead") and quantities(spec, "overhead") != quantities(runtime, "overhead", "podFixed"):
        raise FieldError(f"differs from that of RuntimeClass {name}; leave it out", "spec", "overhead")
    if overhead := section(runtime, "overhead", "podFixed"):
        spec["overhead"] = dict(overhead)
    for key, value in section(runtime, "scheduling", "nodeSelector").items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise FieldError(f"conflicts with RuntimeClass {name}, which needs {value!r}", "spec", "nodeSelector", key)
    added = section(runtime, "scheduling").get("tolerations", ())
    spec["tolerations"] += [dict(entry) for entry in added if entry not in spec["tolerations"]]


def _affinity_terms(spec: Manifest) -> Iterator[Manifest]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = section(spec, "affinity", side)
        yield from rules.get(REQUIRED, ())
        yield from (entry["podAffinityTerm"] for entry in rules.get(PREFERRED, ()))


def _merge_label_keys(term: Manifest, labels: dict[str, str]) -> None:
    for field, operator in _LABEL_KEY_OPERATORS.items():
        for key in term.get(field, ()):
            if key in labels and "labelSelector" in term:
                expressions = term["labelSelector"].setdefault("matchExpressions", [])
                if (added := {"key": key, "operator": operator, "values": [labels[key]]}) not in expressions:
                    expressions.append(added)


def _drop_label_keys(term: Manifest, warn: Warn) -> None:
    for field in _LABEL_KEY_OPERATORS:
        if term.pop(field, None):
            warn(f"{field} in an affinity term has no effect, since an API server before 1.31 drops it")
