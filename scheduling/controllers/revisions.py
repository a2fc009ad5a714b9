"""Telling whether a pod was made from a template. Only scheduling fields and images are kept, so only they count."""

import hashlib

import msgspec

from scheduling.kube.manifest import Manifest, section
from scheduling.kube.pod import Pod
from scheduling.kube.shape import Shape, quantities

TEMPLATE_HASH = "pod-template-hash"
REVISION_HASH = "controller-revision-hash"
_PLAIN_FIELDS = (
    "priorityClassName",
    "runtimeClassName",
    "hostNetwork",
    "schedulingGates",
    "resourceClaims",
    "nodeName",
)


def hash_of(template: Manifest, salt: str = "") -> str:
    return hashlib.blake2b(msgspec.json.encode([template, salt], order="sorted"), digest_size=5).hexdigest()


def revision_of(pod: Pod) -> str:
    return pod.labels.get(TEMPLATE_HASH) or pod.labels.get(REVISION_HASH, "")


def same_template(one: Manifest, other: Manifest) -> bool:
    """Returns whether two pod templates are equivalent, ignoring API-server defaults and quantity spelling."""
    return _comparable_fields(one) == _comparable_fields(other)


def could_be_from(pod: Pod, fresh: Pod, template: Manifest) -> bool:
    """Returns whether a running pod has all that a fresh one gets from the template. Webhooks may add more."""
    running, wanted = pod.shape, fresh.shape
    containers = {container.name: (container.image, container.requests) for container in running.containers}
    return (
        all(containers.get(each.name) == (each.image, each.requests) for each in wanted.containers)
        and section(template, "metadata", "labels").items() <= running.labels.items()
        and running.node_rules.selector == wanted.node_rules.selector
        and (running.node_rules.terms == wanted.node_rules.terms or "pin" in (fresh.extras or {}))
        and _topology(running) == _topology(wanted)
        and {each.key for each in wanted.tolerations if not each.key.startswith("node.kubernetes.io/")}
        <= {each.key for each in running.tolerations}
    )


def _topology(shape: Shape) -> object:
    """Returns the affinity and spread rules without selectors, into which admission merges revision labels."""
    return (
        [(term.anti, term.weight, term.topology_key) for term in shape.affinity_terms],
        [(each.topology_key, each.max_skew, each.hard) for each in shape.spread_constraints],
    )


def _comparable_fields(template: Manifest) -> object:
    spec = section(template, "spec")
    shape = Shape.parse("", {"metadata": section(template, "metadata"), "spec": spec})
    volumes = [each for each in spec.get("volumes", ()) if "emptyDir" not in each]  # formats 1 and 2 lack them
    return (
        {key: value for key, value in shape.labels.items() if key != TEMPLATE_HASH},
        shape.containers,
        shape.scheduler_name,
        shape.node_rules,
        shape.node_preferences,
        shape.tolerations,
        shape.affinity_terms,
        shape.spread_constraints,
        quantities(spec, "resources", "requests"),
        [(each["name"], section(each, "persistentVolumeClaim").get("claimName")) for each in volumes],
        [spec.get(name) or None for name in _PLAIN_FIELDS],
    )
