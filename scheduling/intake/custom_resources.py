"""Manifests of custom kinds. schedviz cannot know their controllers, so it goes by what they hold."""

from collections.abc import Callable

from scheduling.kube.errors import Warn
from scheduling.kube.kinds import kind_of
from scheduling.kube.kinds.workloads import custom_workload
from scheduling.kube.manifest import Manifest, Resource, group_of, is_custom
from scheduling.kube.trimming import trim, value_at

MAY_MAKE_PODS = "schedviz/may-make-pods"  # marks one that has no template and replicas to evaluate
_SIGNS_OF_PODS = frozenset({"containers", "replicas", "instances", "workloadRef", "podTemplate", "podSpec", "image"})
# Their objects describe or scale the pods of others.
_POLICY_GROUPS = ("kyverno.io", "gatekeeper.sh", "karpenter.sh", "kueue.x-k8s.io", "cluster.x-k8s.io")
_DEEPEST = 8


def is_custom_manifest(manifest: Manifest) -> bool:
    group, kind = group_of(manifest.get("apiVersion")), manifest.get("kind")
    is_named = isinstance(kind, str) and isinstance(value_at(manifest, "metadata", "name"), str)
    return is_custom(group) and is_named and not kind_of(group, str(kind))


def custom_resource(manifest: Manifest, warn: Warn, on_typo: Callable[[str], None]) -> Resource:
    """Returns the object with only its name, and with its pod template and replicas if it has both."""
    spec = manifest.get("spec")
    metadata = {key: manifest["metadata"].get(key) for key in ("name", "namespace")}
    kept: Manifest = {"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "metadata": metadata}
    if value_at(spec, "template", "spec", "containers") and value_at(spec, "replicas") is not None:
        kept["spec"] = spec
    trimmed = trim(kept, custom_workload(kept["apiVersion"], kept["kind"]), warn, on_typo=on_typo)
    assert trimmed is not None
    is_policy = group_of(kept["apiVersion"]).endswith(_POLICY_GROUPS) or kept["kind"] == "ScaledObject"
    if "spec" not in kept and not is_policy and _has_signs_of_pods(spec):
        trimmed["metadata"]["annotations"] = {MAY_MAKE_PODS: "true"}
    return Resource.parse(trimmed)


def _has_signs_of_pods(value: object, depth: int = 0) -> bool:
    if isinstance(value, dict) and not _SIGNS_OF_PODS.isdisjoint(value):
        return True
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < _DEEPEST and any(_has_signs_of_pods(each, depth + 1) for each in inner)
