"""How a pod's request adds up from its containers."""

from types import MappingProxyType

from scheduling.diagnosis.case import Case
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.quantity import thousandths, to_amount
from scheduling.kube.shape import Container, quantities
from scheduling.text.words import amount_of, show_amount

_ROLES = MappingProxyType({"container": "container", "sidecar": "sidecar", "init": "init container"})
_FROM_LIMIT = "equals the limit, probably by default"


def request_fact(case: Case, resource: str) -> Manifest:
    parts, total = _parts(case, resource), case.requests[resource]
    terms = [f"{p['text']} for {_title(p)}" + (f" ({p['note']})" if p["note"] else "") for p in parts if p["counted"]]
    text = f"It requests {amount_of(resource, total)}: {' + '.join(terms)}."
    if any(part["role"] == "init" and part["counted"] for part in parts):
        running = sum(part["amount"] for part in parts if part["role"] in ("container", "sidecar"))
        text += f" That is its peak during start-up; afterwards its containers need {show_amount(resource, running)}."
    return {"resource": resource, "amount": total, "text": text, "parts": parts}


def request_remark(case: Case, resource: str, too_large: bool) -> str:
    """What is surprising about the total, if anything, to follow it in a sentence."""
    parts = [part for part in _parts(case, resource) if part["counted"]]
    if init := next((part for part in parts if part["role"] == "init"), None):
        return f" (the peak of init container {init['name']})"
    if added := [f"{part['text']} for {_title(part)}" for part in parts if part["role"] in ("sidecar", "overhead")]:
        return f" (with {' and '.join(added[:2])})"
    note = max(parts, key=lambda part: part["amount"])["note"] if parts else ""
    return f" (the request {note})" if note and (too_large or note != _FROM_LIMIT) else ""


def _title(part: Manifest) -> str:
    return f"{_ROLES[part['role']]} {part['name']}" if part["role"] in _ROLES else str(part["name"])


def _parts(case: Case, resource: str) -> list[Manifest]:
    shape = case.pod.shape

    def part(name: str, role: str, count: int, counts: bool, note: str = "") -> Manifest:
        amount = to_amount(resource, count)
        text = show_amount(resource, amount)
        return {"name": name, "role": role, "amount": amount, "text": text, "counted": counts, "note": note}

    whole = (
        quantities(shape.spec, "resources", "requests") if case.scheduler.release.accounting.pod_level_resources else {}
    )
    counting = [] if resource in whole else _deciding(shape.containers, resource)
    parts = [
        part(c.name, c.role, c.requests[resource], c in counting, _origin(case, c, resource))
        for c in shape.containers
        if c.requests.get(resource)
    ]
    if resource in whole:
        parts.append(part("the pod as a whole", "pod", whole[resource], True))
    if overhead := quantities(shape.spec, "overhead").get(resource):
        parts.append(part(f"{shape.spec.get('runtimeClassName', 'runtime')} overhead", "overhead", overhead, True))
    return parts


def _deciding(containers: tuple[Container, ...], resource: str) -> list[Container]:
    """Those that run for good, or one init container with the sidecars before it, whichever needs more."""
    phases = [[container for container in containers if container.role != "init"]]
    for position, container in enumerate(containers):
        if container.role == "init":
            phases.append([*(other for other in containers[:position] if other.role == "sidecar"), container])
    return max(phases, key=lambda phase: sum(container.requests.get(resource, 0) for container in phase))


def _origin(case: Case, container: Container, resource: str) -> str:
    """The API server leaves no trace of its defaults, so this is a guess."""
    request = container.requests[resource]
    for limit_range in case.snapshot.all("LimitRange", case.pod.namespace):
        for entry in limit_range.spec.get("limits", ()):
            default = (section(entry, "max") | section(entry, "default") | section(entry, "defaultRequest")).get(
                resource
            )
            if entry.get("type") == "Container" and default and thousandths(default) == request:
                return f"is probably the default of LimitRange {limit_range.name}"
    return _FROM_LIMIT if container.limits.get(resource) == request and resource in ("cpu", "memory") else ""
