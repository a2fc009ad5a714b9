"""Where a new volume could be made for a claim."""

import numpy as np

from scheduling.engine.arrays import Ints, Mask
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.quantity import amount
from scheduling.kube.selectors import NodeTerm, Requirement, Selector

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
NO_CAPACITY = -1


def provisioner_of(storage_class: Resource) -> str:
    provisioner = storage_class.manifest.get("provisioner", "")
    return "" if provisioner == _NO_PROVISIONER else str(provisioner)


def allowed_topologies(storage_class: Resource) -> tuple[NodeTerm, ...]:
    def requirement(expression: Manifest) -> Requirement:
        return Requirement(expression.get("key", ""), "In", tuple(expression.get("values", ())))

    terms = storage_class.manifest.get("allowedTopologies", ())
    return tuple(NodeTerm(tuple(map(requirement, term.get("matchLabelExpressions", ())))) for term in terms)


def can_provision(storage_class: Resource, table: NodeTable) -> Mask:
    if not provisioner_of(storage_class):
        return np.zeros(table.size, np.bool_)
    return table.matching_terms(allowed_topologies(storage_class) or None)


def largest_volumes(storage_class: Resource, snapshot: Snapshot) -> Ints | None:
    """Returns the size of the largest volume each node can get, or None if the driver reports no capacity."""
    driver = snapshot.get("CSIDriver", provisioner_of(storage_class))
    if driver is None or not driver.spec.get("storageCapacity"):
        return None

    def build() -> Ints:
        largest = np.full(snapshot.nodes.size, NO_CAPACITY)
        for report in (resource.manifest for resource in snapshot.all("CSIStorageCapacity")):
            size = report.get("maximumVolumeSize", report.get("capacity"))
            topology = Selector.parse(report.get("nodeTopology"))
            if report.get("storageClassName") == storage_class.name and size is not None and topology is not None:
                served = snapshot.nodes.matching_selector(topology)
                np.maximum(largest, amount("storage", size), out=largest, where=served)
        return largest

    return snapshot.memo(("largest volumes", storage_class.name), ("CSIStorageCapacity", "Node"), build)
