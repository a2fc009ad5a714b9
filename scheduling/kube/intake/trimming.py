"""A manifest cut down to its scheduling fields, checked and in one form."""

from collections.abc import Callable
from typing import Any

from scheduling.kube.errors import InputError, Warn
from scheduling.kube.intake.device_schema import DEVICE_SCHEMAS, tidy_devices
from scheduling.kube.intake.fields import FieldError, Path, Record, dotted
from scheduling.kube.intake.pod_schema import tidy_pod, tidy_pod_spec
from scheduling.kube.intake.schemas import CONFIG_MAP_KEYS, SCHEMAS
from scheduling.kube.intake.spelling import kind_meant, slip
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest, section

# An exported object can be evaluated without these, so an odd or redacted value in one is passed over.
_DISPENSABLE = (
    ("metadata", "creationTimestamp"),
    *(("status", key) for key in ("phase", "startTime", "completionTime", "conditions", "images", "nodeInfo")),
)


def trim(
    manifest: Manifest, kind: str = "", warn: Warn | None = None, harmless: Callable[[Record, str], None] | None = None
) -> Manifest | None:
    """None for what has no bearing on scheduling. `kind` is for the items of a typed list, which name none.
    Of the fields that are dropped, `warn` is told of the slips and `harmless` of the others."""
    kind = _kind_kept(manifest, kind)
    if not kind:
        return None

    def unknown(path: Path, key: str, value: Any, record: Record) -> None:
        advice = slip(key, record) if warn or harmless else None
        if harmless and not advice:
            harmless(record, key)
        if warn and advice and value is not None:
            warn(f"{title(manifest, kind)}: {dotted((*path, key))} is not a field there and has no effect; {advice}")

    try:
        trimmed = SCHEMAS[kind].conform(manifest, (), unknown)
        if "metadata" not in trimmed:
            raise FieldError("is required", "metadata", "name")
    except FieldError as error:
        if error.path[:2] not in _DISPENSABLE or not found_at(manifest, "metadata", "uid"):
            raise InputError(f"{title(manifest, kind)}: {error}") from None
        if warn:
            warn(f"{title(manifest, kind)}: passed over {error}")
        return trim(_without(manifest, error.path[:3]), kind, warn, harmless)
    return tidied(trimmed, kind)


def tidied(manifest: Manifest, kind: str) -> Manifest:
    """Finishes, in place, a manifest that conforms to its schema."""
    known, metadata = KINDS.get(kind), manifest["metadata"]
    manifest["kind"], manifest["apiVersion"] = kind, known.api_version if known else "v1"
    if known and not known.namespaced:
        metadata.pop("namespace", None)
    elif not metadata.get("namespace"):
        metadata["namespace"] = "default"
    if not metadata.get("annotations", True):
        del metadata["annotations"]

    if kind == "Pod":
        tidy_pod(manifest)
    elif kind == "Node":
        for condition in section(manifest, "status").get("conditions", ()):
            condition.pop("lastHeartbeatTime", None)  # read only to tell the age of an export
    elif kind in DEVICE_SCHEMAS:
        tidy_devices(manifest)
    elif kind == "ConfigMap":
        key = CONFIG_MAP_KEYS[metadata["name"]]
        manifest["data"] = {name: text for name, text in section(manifest, "data").items() if name == key}
    elif spec := section(section(manifest, "spec", "jobTemplate") or manifest, "spec", "template", "spec"):
        tidy_pod_spec(spec)
    return manifest


def title(manifest: Manifest, kind: str = "") -> str:
    """How a message names an object, however broken it is."""
    kind = str(manifest.get("kind") or kind)
    name, namespace = found_at(manifest, "metadata", "name"), found_at(manifest, "metadata", "namespace")
    if not name or not isinstance(name, str | int):
        return f"a {kind} without a name"
    return f"{kind} {f'{namespace}/{name}' if namespace and isinstance(namespace, str) else name}"[:330].replace(
        "\n", " "
    )


def found_at(value: Any, *path: str) -> Any:
    """The value at a path of something unchecked, or None."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_foreign(api_group: str) -> bool:
    """Longhorn has a Node, Knative a Service and Volcano a Job."""
    return "." in api_group and not api_group.endswith(".k8s.io")


def _without(value: Any, path: Path) -> Any:
    """A copy in which the value at the path is null, which counts as absent."""
    if not path:
        return None
    copy = value.copy()
    copy[path[0]] = _without(value[path[0]], path[1:])
    return copy


def _kind_kept(manifest: Manifest, listed_as: str) -> str:
    kind, api_version = manifest.get("kind") or listed_as, manifest.get("apiVersion")
    group = api_version.rpartition("/")[0] if isinstance(api_version, str) else ""
    if not isinstance(kind, str) or is_foreign(group):
        return ""
    if kind == "ConfigMap":
        name = found_at(manifest, "metadata", "name")
        return kind if isinstance(name, str) and name in CONFIG_MAP_KEYS else ""
    if kind in DEVICE_SCHEMAS and "v1alpha" in str(api_version):
        return ""  # another design altogether, which no default scheduler ran
    if kind in KINDS:
        return kind
    if meant := kind_meant(kind):
        raise InputError(f"{title(manifest, kind)}: kind: there is no such kind; did you mean {meant}?")
    return ""
