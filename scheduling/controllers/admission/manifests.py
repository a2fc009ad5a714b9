"""What the API server would object to in a workload, a pod or an autoscaler that is applied."""

import re
from collections.abc import Iterator
from types import MappingProxyType

from scheduling.controllers.admission.pod_validation import LABEL_VALUE, STANDARD_RESOURCE
from scheduling.controllers.admission.totals import containers_of
from scheduling.controllers.revisions import same_template
from scheduling.engine.demand import is_extended, is_scalar
from scheduling.kube.kinds import WORKLOAD_KINDS
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.objects import KubeObject
from scheduling.kube.pod import Pod
from scheduling.kube.shape import quantities
from scheduling.kube.workloads import selector_of, template_of

_SUBDOMAIN = re.compile(r"(?=.{1,253}\Z)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_STRATEGIES = MappingProxyType(
    {"strategy": ("RollingUpdate", "Recreate"), "updateStrategy": ("RollingUpdate", "OnDelete")}
)
_BATCH_KINDS = ("Job", "CronJob")


def objections_to(new: Pod | Resource, old: KubeObject | None, in_full: bool) -> Iterator[str]:
    """Yields the reasons to refuse it. Without `in_full`, what a sketch of a cluster leaves out is overlooked."""
    if new.kind in ("Pod", *WORKLOAD_KINDS) and not _SUBDOMAIN.fullmatch(new.name):
        yield "metadata.name must be lower-case letters, digits, '-' and '.'"
    if isinstance(new, Pod):
        yield from _pod_objections(new.manifest, in_full)
    elif new.kind == "HorizontalPodAutoscaler" and new.spec.get("minReplicas", 1) > new.spec["maxReplicas"]:
        yield "spec.maxReplicas must be at least minReplicas"
    elif new.kind in WORKLOAD_KINDS and (template := template_of(new)):
        yield from _pod_objections(template, in_full)
        yield from _workload_objections(new, template, in_full)
        yield from _strategy_objections(new)
        if isinstance(old, Resource) and old.uid:
            yield from (f"{field} cannot change; the {new.kind} must be deleted first" for field in _changed(new, old))


def _pod_objections(pod: Manifest, in_full: bool) -> Iterator[str]:
    spec = pod["spec"]
    for key, value in (*section(pod, "metadata", "labels").items(), *section(spec, "nodeSelector").items()):
        prefix, slash, name = key.rpartition("/")
        if not (name and LABEL_VALUE.fullmatch(name)) or (slash and not _SUBDOMAIN.fullmatch(prefix)):
            yield f"no label can have the key {key[:70]!r}"
        if not LABEL_VALUE.fullmatch(value):
            yield f"no label can have the value {value[:70]!r}"
    if any("tolerationSeconds" in each and each.get("effect") != "NoExecute" for each in spec.get("tolerations", ())):
        yield "a toleration with tolerationSeconds needs the effect NoExecute"
    spreads = [(each["topologyKey"], each["whenUnsatisfiable"]) for each in spec.get("topologySpreadConstraints", ())]
    if len(set(spreads)) < len(spreads):
        yield "two spread constraints have the same topologyKey and whenUnsatisfiable"
    for _, container in containers_of(spec):
        yield from _container_objections(container, in_full)


def _container_objections(container: Manifest, in_full: bool) -> Iterator[str]:
    name, limits = container["name"], quantities(container, "resources", "limits")
    if not _DNS_LABEL.fullmatch(name):
        yield f"the container name {name[:70]!r} must be lower-case letters, digits and '-'"
    if in_full and not container.get("image"):
        yield f"container {name} has no image"
    for resource, request in (limits | quantities(container, "resources", "requests")).items():
        if not STANDARD_RESOURCE.fullmatch(resource):
            yield f"container {name} asks for {resource[:70]!r}, which is no resource"
        elif is_extended(resource) and request % 1000:
            yield f"container {name} must ask for a whole number of {resource}"
        elif is_scalar(resource) and limits.get(resource, None if in_full else request) != request:
            yield f"container {name} needs a limit of {resource} that equals its request"
        elif request > limits.get(resource, request):
            yield f"container {name} requests more {resource} than its limit"


def _workload_objections(workload: Resource, template: Manifest, in_full: bool) -> Iterator[str]:
    policy = template["spec"].get("restartPolicy")
    if workload.kind in _BATCH_KINDS:
        if policy == "Always" or (in_full and policy is None):
            yield "its template's restartPolicy must be Never or OnFailure"
        return
    if policy not in (None, "Always"):
        yield "its template's restartPolicy must be Always"
    if "activeDeadlineSeconds" in template["spec"]:
        yield "only a Job's template may have activeDeadlineSeconds"
    if _pod_management(workload) not in ("OrderedReady", "Parallel"):
        yield "spec.podManagementPolicy must be OrderedReady or Parallel"
    selector = selector_of(workload)
    if in_full and not (selector and selector.requirements):
        yield "spec.selector is required"
    elif selector and not selector.matches(section(template, "metadata", "labels")):
        yield "spec.selector does not match its template's labels"


def _strategy_objections(workload: Resource) -> Iterator[str]:
    for field, types in _STRATEGIES.items():
        strategy = section(workload.spec, field)
        settings, chosen = section(strategy, "rollingUpdate"), strategy.get("type", types[0])
        if chosen not in types:
            yield f"spec.{field}.type must be {' or '.join(types)}"
        elif chosen != types[0] and settings and workload.kind != "DaemonSet":
            yield f"spec.{field}.rollingUpdate does not go with {chosen}"
        elif (most := str(settings.get("maxUnavailable"))).endswith("%") and int(most[:-1]) > 100:
            yield "maxUnavailable cannot be above 100%"
        elif chosen == types[0] and workload.kind != "StatefulSet":
            surge = settings.get("maxSurge", 0 if workload.kind == "DaemonSet" else 1) not in (0, "0%")
            unavailable = settings.get("maxUnavailable", 1) not in (0, "0%")
            if not (surge or unavailable):
                yield "maxSurge and maxUnavailable cannot both be 0"
            elif surge and unavailable and workload.kind == "DaemonSet":
                yield "one of maxSurge and maxUnavailable must be 0"


def _changed(new: Resource, old: Resource) -> Iterator[str]:
    """Yields the immutable fields that differ."""
    if new.kind == "Job" and template_of(old) and not same_template(template_of(new), _without_job_labels(old, new)):
        yield "spec.template"
    if new.kind not in (*_BATCH_KINDS, "ReplicationController") and selector_of(new) not in (None, selector_of(old)):
        yield "spec.selector"
    if new.kind == "StatefulSet" and _claim_templates(new) != _claim_templates(old):
        yield "spec.volumeClaimTemplates"
    if "podManagementPolicy" in new.spec and _pod_management(new) != _pod_management(old):
        yield "spec.podManagementPolicy"


def _pod_management(workload: Resource) -> str:
    return str(workload.spec.get("podManagementPolicy", "OrderedReady"))


def _without_job_labels(old: Resource, new: Resource) -> Manifest:
    """Returns the old Job's template with the new one's labels, since the API server adds its own."""
    return template_of(old) | {"metadata": section(template_of(new), "metadata")}


def _claim_templates(stateful_set: Resource) -> list[object]:
    return [
        (section(each, "metadata").get("name"), spec.get("storageClassName"), quantities(spec, "resources", "requests"))
        for each in stateful_set.spec.get("volumeClaimTemplates", ())
        for spec in [section(each, "spec")]
    ]
