"""The selectors that spreading counts by: a constraint's own, or the one deduced from Services and the controller."""

from msgspec import structs

from scheduling.engine.snapshot import Snapshot
from scheduling.kube.placement import SpreadConstraint
from scheduling.kube.selectors import Selector
from scheduling.kube.shape import Shape

_CONTROLLERS = ("ReplicationController", "ReplicaSet", "StatefulSet")


def with_label_keys(constraint: SpreadConstraint, shape: Shape) -> SpreadConstraint:
    if not constraint.match_label_keys or constraint.selector is None:
        return constraint
    own = {key: shape.labels[key] for key in constraint.match_label_keys if key in shape.labels}
    return structs.replace(constraint, selector=constraint.selector & Selector.of_labels(own))


def default_selector(shape: Shape, snapshot: Snapshot) -> Selector:
    def build() -> Selector:
        labels: dict[str, str] = {}
        for service in snapshot.all("Service", shape.namespace):
            wanted = service.spec.get("selector", {})
            if wanted.items() <= shape.labels.items():
                labels |= wanted
        owner = shape.owner
        controller = snapshot.get(owner.kind, owner.name, shape.namespace) if owner else None
        if controller is None or controller.kind not in _CONTROLLERS:
            return Selector.of_labels(labels)
        if controller.kind == "ReplicationController":
            return Selector.of_labels(labels | controller.spec.get("selector", {}))
        return Selector.of_labels(labels) & (Selector.parse(controller.spec.get("selector")) or Selector())

    key = ("default selector", shape.namespace, shape.owner, *shape.labels.items())
    return snapshot.memo(key, ("Service", *_CONTROLLERS), build)
