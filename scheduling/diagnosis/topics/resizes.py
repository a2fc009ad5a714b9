"""In-place resizes that a kubelet has deferred. The scheduler counts the new size already, so it holds the room."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from scheduling.diagnosis.commands import patching
from scheduling.diagnosis.context import DiagnosisContext
from scheduling.diagnosis.likely_typos import containers_of
from scheduling.diagnosis.remedy import Edit, Remedy
from scheduling.engine.tally import ShapeIndex
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.pod import Pod
from scheduling.kube.quantity import format_amount, to_amount
from scheduling.kube.shape import Shape
from scheduling.text.references import Text
from scheduling.text.words import listing, resource_name, show_amount

_RESIZABLE = ("cpu", "memory")


class _ByGrowth(ShapeIndex, frozen=True):
    def values(self, shape: Shape) -> Iterable[Hashable]:
        return [resource for resource in _RESIZABLE if _growth(shape, resource)]


def deferred_resizes(context: DiagnosisContext) -> Mapping[str, Sequence[Pod]]:
    """Returns, by node, the pods that wait to grow."""
    snapshot = context.whole

    def build() -> dict[str, list[Pod]]:
        shapes = snapshot.placed.shapes_under(_ByGrowth(), _RESIZABLE)
        hosts = sorted({name for shape in shapes for name in snapshot.placed.hosts(shape)})
        pods = {
            name: [pod for pod in snapshot.pods_on(name) if pod.shape in shapes and _is_deferred(pod)] for name in hosts
        }
        return {name: waiting for name, waiting in pods.items() if waiting}

    is_resized = context.scheduler.release.accounting.container_resize
    return context.known.get("deferred resizes", build) if is_resized else {}


def holding_resize(context: DiagnosisContext, row: int, gaps: Mapping[str, int]) -> Pod | None:
    """Returns a pod on the node whose deferred resize is all that the pending pod lacks there."""
    pods = deferred_resizes(context).get(context.node(row).name, ())
    return next((pod for pod in pods if all(_growth(pod.shape, name) >= gap for name, gap in gaps.items())), None)


def resize_text(pod: Pod) -> str:
    """Returns a phrase such as `from 2 to 7 CPU`."""
    parts = []
    for name in (name for name in _RESIZABLE if _growth(pod.shape, name)):
        wanted = sum(
            to_amount(name, each.requests.get(name, 0)) for each in pod.shape.containers if each.role != "init"
        )
        held = wanted - _growth(pod.shape, name)
        parts.append(f"from {show_amount(name, held)} to {show_amount(name, wanted)} {resource_name(name)}")
    return listing(parts)


def resize_remedies(context: DiagnosisContext, row: int, gaps: Mapping[str, int]) -> Iterator[Remedy]:
    if not (gaps and (pod := holding_resize(context, row, gaps))):
        return
    changed = {name: resources for name, resources in _as_held(pod.shape) if resources}
    lowers_memory_limit = any("memory" in section(resources, "limits") for resources in changed.values())
    if lowers_memory_limit and not context.scheduler.release.lowers_memory_limits:
        return

    def apply(manifest: Manifest) -> None:
        for container in containers_of(manifest["spec"]):
            for side, amounts in changed.get(container["name"], {}).items():
                container["resources"][side] |= amounts

    lists = {key: [each["name"] for each in pod.shape.spec.get(key, ())] for key in ("containers", "initContainers")}
    spec = {key: [{"name": n, "resources": changed[n]} for n in names if n in changed] for key, names in lists.items()}
    patch = {"spec": {key: entries for key, entries in spec.items() if entries}}
    yield Remedy(
        "resize",
        1.2,
        Text("take back the deferred resize of ", pod, f", {resize_text(pod)}"),
        [Edit(pod, apply)],
        commands=[patching("Pod", pod.namespace, pod.name, patch, "--subresource=resize")],
        disruption="It keeps running with what it has. If an autoscaler asked for the resize, it may ask again.",
    )


def _as_held(shape: Shape) -> Iterator[tuple[str, Manifest]]:
    """Yields each container's resources as they were. A limit that equals its request must follow it."""
    for container in shape.containers:
        held, resources = container.held or {}, Manifest()
        for name in (name for name in _RESIZABLE if 0 < held.get(name, 0) < container.requests.get(name, 0)):
            is_tied = container.limits.get(name) == container.requests[name]
            for side in ("requests", "limits") if is_tied else ("requests",):
                resources.setdefault(side, {})[name] = format_amount(name, to_amount(name, held[name]))
        yield container.name, resources


def _growth(shape: Shape, resource: str) -> int:
    pairs = ((each.requests.get(resource, 0), (each.held or {}).get(resource, 0)) for each in shape.containers)
    return sum(to_amount(resource, wanted - held) for wanted, held in pairs if 0 < held < wanted)


def _is_deferred(pod: Pod) -> bool:
    return pod.condition("PodResizePending").get("reason") == "Deferred"
