"""How a node differs from the others in its pool."""

from collections import Counter
from typing import NamedTuple

from scheduling.kube.node import BETA_ZONE, ZONE
from scheduling.kube.taints import CORDON, Taint
from scheduling.models import Cluster, NodeVersion
from scheduling.services import inventory
from scheduling.text.words import show_amount

_PEERS_READ = 200
_MEANT_TO_DIFFER = (ZONE, BETA_ZONE)


class PeerDifference(NamedTuple):
    aspect: str
    name: str
    own: str | None
    usual: str | None
    peers: int  # how many have the usual value


class PeerComparison(NamedTuple):
    peers: int
    differences: list[PeerDifference]


def compare_with_peers(cluster: Cluster, revision: int, node: NodeVersion) -> PeerComparison:
    """Lists where the node differs from most of its pool. That leaves out values that are each node's own."""
    pool = inventory.nodes(cluster, revision).filter(pool=node.pool).exclude(name=node.name)
    first = NodeVersion.objects.filter(id__in=pool.order_by("name").values("id")[:_PEERS_READ]).defer("manifest")
    peers, own = [_traits(peer) for peer in first], _traits(node)
    differences = []
    for trait in sorted(set(own).union(*peers)) if peers else ():
        usual, count = Counter(peer.get(trait) for peer in peers).most_common(1)[0]
        if own.get(trait) != usual and 2 * count > len(peers):
            differences.append(PeerDifference(*trait, own.get(trait), usual, count))
    return PeerComparison(len(peers), differences)


def _traits(node: NodeVersion) -> dict[tuple[str, str], str]:
    taints = set(map(Taint.parse, node.taints)) - {CORDON}
    return {
        ("State", "cordoned"): "yes" if node.unschedulable else "no",
        ("Kubelet", "version"): node.kubelet_version,
        **{("Allocatable", name): show_amount(name, amount) for name, amount in node.allocatable.items()},
        **{("Taint", str(taint)): "present" for taint in taints},
        **{
            ("Label", key): value
            for key, value in node.labels.items()
            if key not in _MEANT_TO_DIFFER and not key.endswith("/hostname")
        },
    }
