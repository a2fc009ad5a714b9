"""kube-scheduler's FailedScheduling text."""

from collections.abc import Mapping

NO_NODES = "no nodes available to schedule pods"


def histogram(reasons: Mapping[str, int]) -> str:
    """Joins the reasons with their counts. They sort as whole strings, as upstream's do, so 10 comes before 2."""
    return ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count and reason))


def no_fit(node_count: int, body: str, post_filter: str = "") -> str:
    return f"0/{node_count} nodes are available:" + (f" {body}." if body else "") + (post_filter and f" {post_filter}")
