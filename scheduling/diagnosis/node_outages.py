"""Nodes whose pods may be down."""

from collections.abc import Iterable

from scheduling.kube.node_states import node_states
from scheduling.kube.taints import Taint
from scheduling.text.words import agreeing, counted


def is_down(taints: Iterable[Taint]) -> bool:
    return any(state in ("unreachable", "not-ready") for state in node_states(False, taints))


def nodes_down(count: int) -> str:
    """Says why all may not be well though no pod waits, or returns nothing."""
    state = f"{counted(count, 'node')} with pods {agreeing(count, 'is', 'are')} unreachable or not ready"
    return f"{state}, so those pods may be down." if count else ""
