"""The API server's defaults and admission plugins for a new pod, in its order. Every step edits in place."""

from collections.abc import Callable, Iterable
from types import MappingProxyType

from scheduling.controllers.admission.limit_ranges import defaults_of
from scheduling.controllers.admission.pod_validation import check_pod
from scheduling.controllers.admission.refusal import Refusal, RefusedField
from scheduling.controllers.admission.totals import containers_of, containers_total
from scheduling.kube.errors import Warn
from scheduling.kube.kinds import how_to_export
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.placement import affinity_terms_in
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
        requests, limits = defaults_of(limit_range)
        for _, container in containers_of(spec):
            _fill(container, "limits", limits)
            _fill(container, "requests", requests)
    _set_priority(spec, list(lookup("PriorityClass")), warn)
    _tolerate_brief_outages(spec)
    if spec.get("runtimeClassName"):
        _apply_runtime_class(spec, lookup("RuntimeClass"))
    for term in affinity_terms_in(spec):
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
        totals = containers_total(spec, "requests")
        _fill(spec, "requests", limits | {name: str(totals[name]) for name in ("cpu", "memory") if name in totals})


def _set_priority(spec: Manifest, classes: list[Resource], warn: Warn) -> None:
    name = spec.get("priorityClassName", "")
    matching = [c.manifest for c in classes if (c.name == name if name else c.manifest.get("globalDefault"))]
    chosen = min(matching, key=lambda found: found.get("value", 0), default=None)
    if chosen is None and name in _SYSTEM_PRIORITIES:
        chosen = {"metadata": {"name": name}, "value": _SYSTEM_PRIORITIES[name]}
    if chosen is None or (not name and spec.get("priority", chosen.get("value", 0)) != chosen.get("value", 0)):
        # A stated priority is all that the scheduler reads, and exports that were stripped of uids state one.
        if name and "priority" not in spec:
            refusal = Refusal("PriorityClass", name, f"no PriorityClass with name {name} was found")
            raise _missing(refusal, "priorityClassName")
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


def _missing(refusal: Refusal, field: str) -> RefusedField:
    return RefusedField(refusal, f"{refusal.message}; add it to the input. {how_to_export()}", "spec", field)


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
        raise _missing(
            Refusal("RuntimeClass", name, f'pod rejected: RuntimeClass "{name}" not found'), "runtimeClassName"
        )
    if spec.get("overhead") and quantities(spec, "overhead") != quantities(runtime, "overhead", "podFixed"):
        raise FieldError(f"differs from that of RuntimeClass {name}; leave it out", "spec", "overhead")
    if overhead := section(runtime, "overhead", "podFixed"):
        spec["overhead"] = dict(overhead)
    for key, value in section(runtime, "scheduling", "nodeSelector").items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            sides = f"runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = "
            refusal = Refusal("RuntimeClass", name, f"conflict: {sides}{spec['nodeSelector'][key]}")
            problem = f"conflicts with RuntimeClass {name}, which needs {value!r}"
            raise RefusedField(refusal, problem, "spec", "nodeSelector", key)
    added = section(runtime, "scheduling").get("tolerations", ())
    spec["tolerations"] += [dict(entry) for entry in added if entry not in spec["tolerations"]]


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
