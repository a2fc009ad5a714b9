"""Keeping other namespaces' pods from a viewer who may not see them.

Two rules make this possible. Text names another namespace's object only as `namespace/name`, and whatever else
is drawn from a pod sits in a mapping that has that pod under `pod`.
"""

import re
from collections.abc import Collection
from typing import Any

HIDDEN = "(hidden)"
# A namespace has no dots, which tells a name from `nvidia.com/gpu`. A label key such as `team/tier` is hidden too.
_NAME = re.compile(r"(?<![\w./-])(?!\d+/\d+(?![\w-]))([a-z0-9][a-z0-9-]*)/[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")
_SAFE_BESIDE_A_POD = ("amount", "text", "node")
_OWN_TEXT = ("changes", "commands", "patch")  # drawn from a fix's own objects, which are checked as a whole


def redact(value: Any, visible_namespaces: Collection[str]) -> Any:
    """A copy of any JSON value from this package. Fixes that touch a hidden namespace are left out."""

    def hide(text: str) -> str:
        return _NAME.sub(lambda found: found[0] if found[1] in visible_namespaces else HIDDEN, text)

    def is_visible(fix: dict[str, Any]) -> bool:
        targets = (change.get("object", {}).get("metadata", change) for change in fix["changes"])
        return all(not target.get("namespace") or target["namespace"] in visible_namespaces for target in targets)

    def walk(item: Any) -> Any:
        if isinstance(item, str):
            return hide(item)
        if isinstance(item, list | tuple):
            return [walk(part) for part in item if not (_is_fix(part) and not is_visible(part))]
        if not isinstance(item, dict):
            return item
        if isinstance(pod := item.get("pod"), str) and pod.partition("/")[0] not in visible_namespaces:
            return {"pod": HIDDEN} | {key: walk(item[key]) for key in _SAFE_BESIDE_A_POD if key in item}
        return {key: part if key in _OWN_TEXT else walk(part) for key, part in item.items()}

    return walk(value)


def _is_fix(item: object) -> bool:
    return isinstance(item, dict) and "changes" in item
