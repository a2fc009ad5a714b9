"""Reading PersistentVolumeClaims and PersistentVolumes."""

import numpy as np

from scheduling.engine.arrays import Mask, Rows
from scheduling.engine.node_table import NodeTable
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.manifest import Resource, section
from scheduling.kube.quantity import amount
from scheduling.kube.schema.pod import BETA_STORAGE_CLASS
from scheduling.kube.selectors import NodeTerm, Selector, node_terms

CLAIM, VOLUME, CLASS = "PersistentVolumeClaim", "PersistentVolume", "StorageClass"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_FEW_NODES = 8


def class_name(claim_or_volume: Resource) -> str:
    return str(claim_or_volume.annotations.get(BETA_STORAGE_CLASS, claim_or_volume.spec.get("storageClassName", "")))


def class_of(claim: Resource, snapshot: Snapshot) -> Resource | None:
    return snapshot.get(CLASS, class_name(claim))


def volume_name(claim: Resource) -> str:
    return str(claim.spec.get("volumeName", ""))


def awaited_node(claim: Resource) -> str:
    """Returns the node for which its volume is being provisioned, if it is."""
    return "" if volume_name(claim) else str(claim.annotations.get(SELECTED_NODE, ""))


def is_bound(claim: Resource) -> bool:
    return bool(volume_name(claim)) and BIND_COMPLETED in claim.annotations


def waits_for_consumer(storage_class: Resource | None) -> bool:
    return storage_class is not None and storage_class.manifest.get("volumeBindingMode") == "WaitForFirstConsumer"


def requested_bytes(claim: Resource) -> int:
    return amount("storage", section(claim.spec, "resources", "requests").get("storage", "0"))


def capacity_bytes(volume: Resource) -> int:
    return amount("storage", section(volume.spec, "capacity").get("storage", "0"))


def volume_terms(volume: Resource) -> tuple[NodeTerm, ...] | None:
    return node_terms(section(volume.spec, "nodeAffinity").get("required"))


def nodes_in_affinity(terms: tuple[NodeTerm, ...] | None, table: NodeTable) -> Mask:
    """Returns the nodes that a volume's affinity admits. Only labels are read, so matchFields always hold."""
    reach = np.full(table.size, terms is None)
    for term in terms or ():
        if term.usable:
            reach[_matching(term, table)] = True
    return reach


def rows_in_affinity(terms: tuple[NodeTerm, ...] | None, table: NodeTable) -> Rows:
    """Returns the same nodes as rows."""
    if terms and len(terms) == 1 and terms[0].usable:
        return _matching(terms[0], table)
    return np.flatnonzero(nodes_in_affinity(terms, table))


def _matching(term: NodeTerm, table: NodeTable) -> Rows:
    # Each local volume names another node, and a mask for each would crowd everything else out of the table's cache.
    selector = Selector(term.expressions)
    for expression in term.expressions:
        if expression.operator == "In" and len(expression.values) <= _FEW_NODES:
            named = [table.labelled(expression.key, value) for value in set(expression.values)]
            if len(named) == len(term.expressions) == 1:
                return named[0]
            if sum(map(len, named)) <= _FEW_NODES:
                rows = np.concatenate(named).tolist()
                return np.array([row for row in rows if selector.matches(table.nodes[row].labels)], np.intp)
    return np.flatnonzero(table.matching_selector(selector))
