"""A pod's own requests: how they add up, and lowering them to what is free in a way that the API server accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Struct

from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.likely_typos import containers_of, huge_requests
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.engine.attempt import Failure
from scheduling.engine.demand import is_scalar
from scheduling.engine.plugins.node_resources_fit import Insufficient
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import amount, format_amount, is_bytes, thousandths, to_amount
from scheduling.kube.shape import Container, quantities
from scheduling.text.references import Text
from scheduling.text.words import amount_of, listing, resource_name, sentences, show_amount

_ROLES = MappingProxyType({"container": "container", "sidecar": "sidecar", "init": "init container"})
_LEVELS = 16  # of deeper cuts for more pods, each by a twentieth of the first
_SHARP_CUT = 0.2  # of memory
_SHARP_COST = 13  # above that of any new nodes
_FROM_LIMIT = "equals the limit, probably by default"


class RequestPart(Struct):
    name: str
    role: str
    amount: int
    text: str
    counted: bool
    note: str

    @property
    def title(self) -> str:
        return f"{_ROLES[self.role]} {self.name}" if self.role in _ROLES else self.name


class RequestFact(Struct):
    """How the request for one resource adds up from the containers."""

    resource: str
    amount: int
    text: Text
    parts: list[RequestPart]


def request_fact(context: DiagnosisContext, resource: str) -> RequestFact:
    parts, total = _parts(context, resource), context.requests[resource]
    terms = [f"{p.text} for {p.title}" + (f" ({p.note})" if p.note else "") for p in parts if p.counted]
    text = f"It requests {amount_of(resource, total)}: {' + '.join(terms)}."
    if any(part.role == "init" and part.counted for part in parts):
        running = sum(part.amount for part in parts if part.role in ("container", "sidecar"))
        text += f" That is its peak during start-up; afterwards its containers need {show_amount(resource, running)}."
    return RequestFact(resource, total, Text(text), parts)


def request_remark(context: DiagnosisContext, resource: str, too_large: bool) -> str:
    """Returns what is surprising about the total, if anything, to follow it in a sentence."""
    parts = [part for part in _parts(context, resource) if part.counted]
    if init := next((part for part in parts if part.role == "init"), None):
        return f" (the peak of init container {init.name})"
    if added := [f"{part.text} for {part.title}" for part in parts if part.role in ("sidecar", "overhead")]:
        return f" (with {' and '.join(added[:2])})"
    note = max(parts, key=lambda part: part.amount).note if parts else ""
    return f" (the request {note})" if note and (too_large or note != _FROM_LIMIT) else ""


def _parts(context: DiagnosisContext, resource: str) -> list[RequestPart]:
    shape = context.pod.shape

    def part(name: str, role: str, count: int, counts: bool, note: str = "") -> RequestPart:
        amount = to_amount(resource, count)
        return RequestPart(name, role, amount, show_amount(resource, amount), counts, note)

    whole = (
        quantities(shape.spec, "resources", "requests")
        if context.scheduler.release.accounting.pod_level_resources
        else {}
    )
    counting = [] if resource in whole else _deciding(shape.containers, resource)
    parts = [
        part(c.name, c.role, c.requests[resource], c in counting, _origin(context, c, resource))
        for c in shape.containers
        if c.requests.get(resource)
    ]
    if resource in whole:
        parts.append(part("the pod as a whole", "pod", whole[resource], True))
    if overhead := quantities(shape.spec, "overhead").get(resource):
        parts.append(part(f"{shape.spec.get('runtimeClassName', 'runtime')} overhead", "overhead", overhead, True))
    return parts


def _deciding(containers: tuple[Container, ...], resource: str) -> list[Container]:
    """Returns the containers that run for good, or one init container and earlier sidecars, whichever needs more."""
    phases = [[container for container in containers if container.role != "init"]]
    for position, container in enumerate(containers):
        if container.role == "init":
            phases.append([*(other for other in containers[:position] if other.role == "sidecar"), container])
    return max(phases, key=lambda phase: sum(container.requests.get(resource, 0) for container in phase))


def _origin(context: DiagnosisContext, container: Container, resource: str) -> str:
    """Guesses which default a request comes from, since the API server leaves no trace of that."""
    request = container.requests[resource]
    for limit_range in context.snapshot.all("LimitRange", context.pod.namespace):
        for entry in limit_range.spec.get("limits", ()):
            default = (section(entry, "max") | section(entry, "default") | section(entry, "defaultRequest")).get(
                resource
            )
            if entry.get("type") == "Container" and default and thousandths(default) == request:
                return f"is probably the default of LimitRange {limit_range.name}"
    return _FROM_LIMIT if container.limits.get(resource) == request and resource in ("cpu", "memory") else ""


class _Reduction(NamedTuple):
    container: str | None  # None for the pod's own resources
    resource: str
    before: int
    after: int
    limit: int | None = None  # the lower limit that a LimitRange's ratio then needs

    def apply(self, pod: Manifest) -> None:
        spec = pod["spec"]
        owner = next((c for c in containers_of(spec) if c["name"] == self.container), spec)
        # Kubernetes allows no overcommitment of these, so the limit must follow.
        for side in ("requests", "limits") if is_scalar(self.resource) else ("requests",):
            owner["resources"].setdefault(side, {})[self.resource] = format_amount(self.resource, self.after)
        if self.limit is not None:
            owner["resources"].setdefault("limits", {})[self.resource] = format_amount(self.resource, self.limit)

    def __str__(self) -> str:
        whose = f"container {self.container}" if self.container else "the pod"
        what = "request and limit" if is_scalar(self.resource) else "request"
        before, after = show_amount(self.resource, self.before), format_amount(self.resource, self.after)
        ratio = (
            ""
            if self.limit is None
            else f", with its limit to {format_amount(self.resource, self.limit)} for the LimitRange's ratio"
        )
        return f"the {resource_name(self.resource)} {what} of {whose} from {before} to {after}{ratio}"


def request_remedies(context: DiagnosisContext, short: Sequence[Failure[Insufficient]]) -> Iterator[Remedy]:
    resources = [failure.fault.resource for failure in short]
    for typo in huge_requests(context.pod.shape, context.table):
        if typo.resource in resources:
            text = f"write the {resource_name(typo.resource)} request of container {typo.container} as {typo.meant}"
            yield Remedy("lower", 1, f"{text}, not {typo.written}", [Edit(context.pod, typo.correct)])
            return
    if "pods" not in resources and (remedy := _lowering(context, short, 0)):
        yield replace(remedy, stronger=partial(_lowering, context, short), levels=_LEVELS)


def is_guaranteed(pod: Pod) -> bool:
    containers = pod.shape.containers
    return all(c.requests.get(name) == c.limits.get(name, -1) for c in containers for name in ("cpu", "memory"))


def _lowering(context: DiagnosisContext, short: Sequence[Failure[Insufficient]], level: int) -> Remedy | None:
    """Lowers each request to what is free, and at higher levels further."""
    cuts: list[_Reduction] = []
    cost, savings, resources = 0.0, [], {failure.fault.resource for failure in short}
    for failure in short:
        resource, requested = failure.fault.resource, failure.fault.requested
        free = max(failure.operands["free"], 0) * (20 - level) // 20
        if level or resource.startswith("hugepages-"):
            free -= free % _step_of(resource)
        if not (found := _cuts(context, resource, free)):
            return None
        cuts += found
        share = 1 - free / requested
        # Too little CPU slows a pod down; too little of anything else can stop it.
        cost += 1.5 + 10 * share if resource == "cpu" else 2 + 16 * share + 4 * is_scalar(resource)
        cost += 40 * max(0, share - 0.5) + _SHARP_COST * (resource == "memory" and share > _SHARP_CUT)
        saved = show_amount(resource, requested - free)
        savings.append(amount_of(resource, requested - free) if saved.isdigit() else saved)
    risks = (
        "It may be killed or evicted if it uses more memory than that" if "memory" in resources else "",
        "It loses its Guaranteed QoS class" if is_guaranteed(context.pod) and {"cpu", "memory"} & resources else "",
    )
    text = f"lower {listing([str(cut) for cut in cuts], 6)} ({listing(savings, 4)} less)"
    return Remedy("lower", cost, text, [Edit(context.pod, cut.apply) for cut in cuts], disruption=sentences(*risks))


def _step_of(resource: str) -> int:
    """Returns what an amount should be a multiple of."""
    if resource.startswith("hugepages-"):
        return amount(resource, resource.removeprefix("hugepages-"))
    return 10 if resource == "cpu" else 2**20 if is_bytes(resource) else 1


def _cuts(context: DiagnosisContext, resource: str, free: int) -> list[_Reduction]:
    shape = context.pod.shape
    room = free - amount(resource, section(shape.spec, "overhead").get(resource, "0"))
    floor = max(_least_allowed(context, resource), 1)  # with none at all, it could not work
    if room < floor:
        return []
    containers = [container for container in shape.containers if container.requests.get(resource)]
    before = {container.name: to_amount(resource, container.requests[resource]) for container in containers}
    after = before | _shrunk([c for c in containers if c.role != "init"], before, room)
    for position, container in enumerate(containers):
        if container.role == "init":
            sidecars = sum(after[other.name] for other in containers[:position] if other.role == "sidecar")
            after[container.name] = min(after[container.name], room - sidecars)
    cuts = [
        _Reduction(
            c.name, resource, before[c.name], after[c.name], _limit_within_ratio(context, c, resource, after[c.name])
        )
        for c in containers
        if after[c.name] != before[c.name]
    ]
    if (whole := amount(resource, section(shape.spec, "resources", "requests").get(resource, "0"))) > room:
        cuts.append(_Reduction(None, resource, whole, room))
    page = amount(resource, resource.removeprefix("hugepages-")) if resource.startswith("hugepages-") else 1
    return cuts if all(cut.after >= floor and cut.after % page == 0 for cut in cuts) else []


def _shrunk(running: Sequence[Container], amounts: dict[str, int], room: int) -> dict[str, int]:
    """Takes it all from the largest container if that leaves it half, and otherwise from each in proportion."""
    total = sum(amounts[container.name] for container in running)
    if total <= room:
        return {}
    largest = max(running, key=lambda container: (container.role == "container", amounts[container.name])).name
    if total - room <= amounts[largest] // 2:
        return {largest: amounts[largest] - (total - room)}
    shares = {container.name: amounts[container.name] * room // total for container in running}
    return shares | {largest: shares[largest] + room - sum(shares.values())}


def _least_allowed(context: DiagnosisContext, resource: str) -> int:
    return max((amount(resource, bound) for bound in _bounds(context, "min", resource)), default=0)


def _limit_within_ratio(context: DiagnosisContext, container: Container, resource: str, request: int) -> int | None:
    """Returns the highest limit that the namespace allows beside the new request, if the present one is above it."""
    ratio = min(map(thousandths, _bounds(context, "maxLimitRequestRatio", resource)), default=0)
    if not ratio or is_scalar(resource):
        return None
    most = request * ratio // 1000
    most = max(most - most % _step_of(resource), request)
    return most if to_amount(resource, container.limits.get(resource, 0)) > most else None


def _bounds(context: DiagnosisContext, bound: str, resource: str) -> Iterator[str]:
    for limit_range in context.snapshot.all("LimitRange", context.pod.namespace):
        for entry in limit_range.spec.get("limits", ()):
            if entry.get("type") in ("Container", "Pod") and resource in section(entry, bound):
                yield entry[bound][resource]
