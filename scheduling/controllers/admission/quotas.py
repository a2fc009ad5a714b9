"""ResourceQuotas: what a pod or a claim uses, which quotas count it, and when they refuse it."""

from collections.abc import Iterable, Iterator
from typing import Final

from scheduling.controllers.admission.refusal import Refusal, Shortfall
from scheduling.controllers.admission.totals import Quantities, added, containers_of, pod_total, stated
from scheduling.engine.demand import is_extended
from scheduling.engine.volumes.claims import class_name
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.placement import affinity_terms_in
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import Quantity
from scheduling.kube.selectors import Requirement, Selector

QUOTA: Final = "ResourceQuota"
_ONE = Quantity(1000)
_BY_CLASS = ".storageclass.storage.k8s.io/"
_NATIVE = ("cpu", "memory", "ephemeral-storage")
_POD_KEYS = frozenset(
    {"pods", "count/pods", *(f"{side}{name}" for side in ("", "requests.", "limits.") for name in _NATIVE)}
)
_MUST_BE_STATED = tuple(sorted(f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory")))
_CLAIM_KEYS = ("persistentvolumeclaims", "requests.storage")


def usage_of(user: Pod | Resource) -> Quantities:
    """Returns what a pod that has not finished, or a claim, adds to each key of a quota."""
    if isinstance(user, Resource):
        own = {"persistentvolumeclaims": _ONE}
        if size := stated(user.spec, "resources", "requests").get("storage"):
            own["requests.storage"] = size.plus(Quantity(rest)) if (rest := -size.thousandths % 1000) else size
        by_class = {f"{name}{_BY_CLASS}{key}": value for key, value in own.items() if (name := class_name(user))}
        return {"count/persistentvolumeclaims": _ONE, **own, **by_class}
    usage: Quantities | None = user.shape.derived.get(QUOTA)
    if usage is None:
        usage = user.shape.derived[QUOTA] = _pod_usage(user.shape.spec)
    return usage


def counts(quota: Resource, user: Pod | Resource) -> bool:
    """Returns whether the pod or claim is within every scope of the quota."""
    scopes = [{"scopeName": name, "operator": "Exists"} for name in quota.spec.get("scopes", ())]
    scopes += section(quota.spec, "scopeSelector").get("matchExpressions", ())
    return all(_is_in_scope(scope, user) for scope in scopes)


def quota_refusals(user: Pod | Resource, quotas: Iterable[Resource]) -> Iterator[Refusal]:
    """Yields the refusals of the quotas' first pass, or else those of their second. An API server gives any one."""
    keyed = ((quota, _keys_for(user, quota)) for quota in quotas if counts(quota, user))
    applicable = [(quota, keys) for quota, keys in keyed if keys]
    unfit = [refusal for quota, keys in applicable if (refusal := _unfit(user, quota, keys))]
    yield from unfit or (refusal for quota, keys in applicable if (refusal := _exceeded(user, quota, keys)))


def charged(quota: Resource, users: Iterable[Pod | Resource], sign: int) -> Resource:
    """Returns the quota with the pods and claims added to its usage, or with a `sign` of -1 taken off it."""
    used = before = stated(quota.status, "used")
    for user in users:
        if counts(quota, user):
            used = used | {key: used[key].plus(value, sign) for key, value in usage_of(user).items() if key in used}
    changed = {key: str(max(value, Quantity())) for key, value in used.items() if value != before[key]}
    return quota.patched({"status": {"used": changed}}) if changed else quota


def synced(quota: Resource, earlier: Resource | None, users: Iterable[Pod | Resource]) -> Resource:
    """Returns a new or edited quota with the status that its controller would give it."""
    hard = section(quota.spec, "hard")
    empty = Resource.parse(quota.manifest | {"status": {"hard": hard, "used": dict.fromkeys(hard, "0")}})
    has_same_scopes = earlier and earlier.spec | {"hard": None} == quota.spec | {"hard": None}
    known = section(earlier.status, "used") if earlier and has_same_scopes else {}
    return charged(empty, users, 1).patched({"status": {"used": {key: known[key] for key in hard if key in known}}})


def _pod_usage(spec: Manifest) -> Quantities:
    overhead, limits = stated(spec, "overhead"), pod_total(spec, "limits")
    usage = {"pods": _ONE, "count/pods": _ONE}
    for resource, request in added(pod_total(spec, "requests"), overhead).items():
        if resource in _NATIVE or resource.startswith("hugepages-"):
            usage[resource] = usage[f"requests.{resource}"] = request
        elif is_extended(resource):
            usage[f"requests.{resource}"] = request
    with_overhead = added(limits, {resource: value for resource, value in overhead.items() if resource in limits})
    return usage | {f"limits.{resource}": with_overhead[resource] for resource in _NATIVE if resource in limits}


def _keys_for(user: Pod | Resource, quota: Resource) -> list[str]:
    hard = sorted(section(quota.status, "hard"))
    if isinstance(user, Resource):
        return [
            key for key in hard if key.rpartition(_BY_CLASS)[2] in _CLAIM_KEYS or key == "count/persistentvolumeclaims"
        ]
    return [
        key
        for key in hard
        if key in _POD_KEYS
        or key.removeprefix("requests.").startswith("hugepages-")
        or (key.startswith("requests.") and "/" in key)
    ]


def _is_in_scope(scope: Manifest, user: Pod | Resource) -> bool:
    spec = user.shape.spec if isinstance(user, Pod) else user.spec
    name: str = scope["scopeName"]
    match user.kind, name:
        case "Pod", "Terminating" | "NotTerminating":
            return ("activeDeadlineSeconds" in spec) == (name == "Terminating")
        case "Pod", "BestEffort" | "NotBestEffort":
            return _is_best_effort(spec) == (name == "BestEffort")
        case "Pod", "CrossNamespacePodAffinity":
            return any(term.get("namespaces") or "namespaceSelector" in term for term in affinity_terms_in(spec))
        case ("Pod", "PriorityClass") | ("PersistentVolumeClaim", "VolumeAttributesClass"):
            value = spec.get("priorityClassName") or spec.get("volumeAttributesClassName")
            requirement = Requirement("class", scope["operator"], tuple(scope.get("values", ())))
            return Selector((requirement,)).matches({"class": value} if value else {})
    return False


def _is_best_effort(spec: Manifest) -> bool:
    holders = [spec] if _has_pod_resources(spec) else [container for _, container in containers_of(spec)]
    amounts = (stated(holder, "resources", side) for holder in holders for side in ("requests", "limits"))
    return not any(each[name].thousandths for each in amounts for name in ("cpu", "memory") if name in each)


def _has_pod_resources(spec: Manifest) -> bool:
    return any(section(spec, "resources", side) for side in ("requests", "limits"))


def _unfit(user: Pod | Resource, quota: Resource, keys: list[str]) -> Refusal | None:
    """Checks that the containers state what the quota counts, and that the quota's usage is known."""
    lacking = {}
    if isinstance(user, Pod) and not _has_pod_resources(spec := user.shape.spec):
        for key in (key for key in _MUST_BE_STATED if key in keys):
            side, _, resource = key.rpartition(".")
            containers = (container for _, container in containers_of(spec))
            if names := [c["name"] for c in containers if resource not in section(c, "resources", side or "requests")]:
                lacking[key] = ",".join(sorted(names))
    if lacking:
        listed = "; ".join(f"{key} for: {names}" for key, names in lacking.items())
        return Refusal(QUOTA, quota.name, f"failed quota: {quota.name}: must specify {listed}", unstated=tuple(lacking))
    if not section(quota.status, "used").keys() >= set(keys):
        return Refusal(QUOTA, quota.name, f"status unknown for quota: {quota.name}, resources: {','.join(keys)}")
    return None


def _exceeded(user: Pod | Resource, quota: Resource, keys: list[str]) -> Refusal | None:
    usage, used, hard = usage_of(user), stated(quota.status, "used"), stated(quota.status, "hard")
    asked = (
        Shortfall(key, usage[key], used[key], hard[key]) for key in keys if key in usage and usage[key].thousandths
    )
    short = tuple(each for each in asked if each.used.thousandths + each.requested.thousandths > each.hard.thousandths)
    if not short:
        return None
    requested, in_use, limited = (",".join(f"{each.key}={each[part]}" for each in short) for part in (1, 2, 3))
    message = f"exceeded quota: {quota.name}, requested: {requested}, used: {in_use}, limited: {limited}"
    return Refusal(QUOTA, quota.name, message, short)
