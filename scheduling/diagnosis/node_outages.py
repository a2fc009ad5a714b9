"""Nodes whose pods may be down."""

from scheduling.kube.node_states import NodeState
from scheduling.text.words import agreeing, counted

DOWN: frozenset[NodeState] = frozenset(("unreachable", "not-ready"))


def nodes_down(count: int) -> str:
    """Says why all may not be well though no pod waits, or returns nothing."""
    state = f"{counted(count, 'node')} with pods {agreeing(count, 'is', 'are')} unreachable or not ready"
    return f"{state}, so those pods may be down." if count else ""
