"""The price expander: it compares the nodes' cost with the pods' worth, and penalises ill-fitting node sizes.

Nodes cost what the node-groups file says. Pods are valued at GCE's base rates, the only ones that upstream has.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from scheduling.autoscale.expanders.base import Context, Expander, Narrowed, Option, keeping
from scheduling.autoscale.groups import NodeGroup
from scheduling.kube.errors import InputError

_GPU = "nvidia.com/gpu"
_PER_CORE, _PER_GIB, _PER_GPU = 0.033174, 0.004446, 0.700
_PREFERRED_CORES = ((2, 1), (6, 2), (20, 4), (60, 8), (200, 16))  # up to so many nodes, so many cores
_GPU_UNFITNESS = 1000


def for_groups(groups: Sequence[NodeGroup]) -> Expander:
    if all(group.price is None for group in groups):
        raise InputError(
            "Couldn't access cloud provider pricing for price expander: give pricePerHour in a node-groups file"
        )
    return by_price


def by_price(options: Sequence[Option], context: Context) -> Narrowed:
    scores = {each.group.name: _score(each, context) for each in options if each.group.price is not None}
    notes = [
        f"{each.group.name} has no pricePerHour, so the price expander drops it."
        for each in options
        if each.group.price is None
    ]
    return replace(keeping(min, scores, options), notes=notes)


def _worth(requests: Mapping[str, int]) -> float:
    cores, gibibytes = requests.get("cpu", 0) / 1000, requests.get("memory", 0) / 2**30
    return cores * _PER_CORE + gibibytes * _PER_GIB + requests.get(_GPU, 0) * _PER_GPU


def price_ratio(option: Option) -> float:
    """Returns what the nodes cost over what their pods are worth."""
    stabiliser = _worth({"cpu": 500, "memory": 500 * 2**20})
    return (option.count * (option.group.price or 0) + stabiliser) / (_worth(option.requested) + stabiliser)


def has_gpus(option: Option) -> bool:
    return bool(option.node.capacity.get(_GPU)) or "cloud.google.com/gke-accelerator" in option.node.labels


def _score(option: Option, context: Context) -> float:
    preferred = next((cores for most, cores in _PREFERRED_CORES if context.cluster_size <= most), 32)
    cores = max(option.node.capacity.get("cpu", 0), 1) / 1000
    unfitness = (max(preferred / cores, cores / preferred) - 1) * (1 - math.tanh((option.count - 1) / 15)) + 1
    if has_gpus(option):
        unfitness = _GPU_UNFITNESS
    return unfitness * price_ratio(option) * (1 if option.group.exists else 2)
