"""Lowering a pod's requests to exactly what is free, in a way that the API server accepts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduling.diagnosis.case import Case
from scheduling.diagnosis.fixes.remedy import Edit, Remedy
from scheduling.diagnosis.slips import containers_of, huge_requests
from scheduling.engine.attempt import Failure
from scheduling.engine.demand import is_scalar
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.quantity import amount, format_amount, to_amount
from scheduling.kube.shape import Container
from scheduling.text.words import listing, resource_name, show_amount


class Cut(NamedTuple):
    container: str | None  # None for the pod's own resources
    resource: str
    before: int
    after: int

    def apply(self, pod: Manifest) -> None:
        spec = pod["spec"]
        owner = next((c for c in containers_of(spec) if c["name"] == self.container), spec)
        # Kubernetes allows no overcommitment of these, so the limit must follow.
        for side in ("requests", "limits") if is_scalar(self.resource) else ("requests",):
            owner["resources"].setdefault(side, {})[self.resource] = format_amount(self.resource, self.after)

    def __str__(self) -> str:
        whose = f"container {self.container}" if self.container else "the pod"
        what = "request and limit" if is_scalar(self.resource) else "request"
        before, after = show_amount(self.resource, self.before), format_amount(self.resource, self.after)
        return f"the {resource_name(self.resource)} {what} of {whose} from {before} to {after}"


def request_remedies(case: Case, short: Sequence[Failure]) -> Iterator[Remedy]:
    resources = [failure.fault.data["resource"] for failure in short]
    for slip in huge_requests(case.pod.shape, case.table):
        if slip.resource in resources:
            text = f"write the {resource_name(slip.resource)} request of container {slip.container} as {slip.meant}"
            yield Remedy("lower", 1, f"{text}, not {slip.written}", [Edit(case.pod, slip.correct)])
            return
    if "pods" in resources:
        return
    cuts: list[Cut] = []
    cost, savings = 0.0, []
    for resource, failure in zip(resources, short, strict=True):
        requested, free = failure.fault.data["requested"], max(failure.operands["free"], 0)
        if resource.startswith("hugepages-"):
            free -= free % amount(resource, resource.removeprefix("hugepages-"))
        if not (found := _cuts(case, resource, free)):
            return
        cuts += found
        share = 1 - free / requested
        # Too little CPU slows a pod down; too little of anything else can stop it.
        cost += (
            (1.5 + 10 * share if resource == "cpu" else 2 + 16 * share)
            + 4 * is_scalar(resource)
            + 40 * max(0, share - 0.5)
        )
        savings.append(show_amount(resource, requested - free))
    guaranteed = all(
        container.requests.get(name) == container.limits.get(name, -1)
        for container in case.pod.shape.containers
        for name in ("cpu", "memory")
    )
    yield Remedy(
        "lower",
        cost,
        f"lower {listing([str(cut) for cut in cuts], 6)} ({listing(savings, 4)} less)",
        [Edit(case.pod, cut.apply) for cut in cuts],
        disruption="It loses its Guaranteed QoS class." if guaranteed and {"cpu", "memory"} & set(resources) else "",
    )


def _cuts(case: Case, resource: str, free: int) -> list[Cut]:
    shape = case.pod.shape
    room = free - amount(resource, section(shape.spec, "overhead").get(resource, "0"))
    floor = max(_least_allowed(case, resource), 0 if is_scalar(resource) else 1)
    if room < floor:
        return []
    containers = [container for container in shape.containers if container.requests.get(resource)]
    before = {container.name: to_amount(resource, container.requests[resource]) for container in containers}
    after = before | _shrunk([c for c in containers if c.role != "init"], before, room)
    for position, container in enumerate(containers):
        if container.role == "init":
            sidecars = sum(after[other.name] for other in containers[:position] if other.role == "sidecar")
            after[container.name] = min(after[container.name], room - sidecars)
    cuts = [Cut(name, resource, before[name], after[name]) for name in before if after[name] != before[name]]
    if (whole := amount(resource, section(shape.spec, "resources", "requests").get(resource, "0"))) > room:
        cuts.append(Cut(None, resource, whole, room))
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


def _least_allowed(case: Case, resource: str) -> int:
    ranges = case.snapshot.all("LimitRange", case.pod.namespace)
    entries = (
        entry for found in ranges for entry in found.spec.get("limits", ()) if entry.get("type") in ("Container", "Pod")
    )
    return max((amount(resource, section(entry, "min").get(resource, "0")) for entry in entries), default=0)
