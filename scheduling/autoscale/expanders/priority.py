"""The priority expander: the groups that match a pattern of the highest priority in its ConfigMap."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from scheduling.autoscale.expanders.base import Context, Narrowed, Option, keeping
from scheduling.autoscale.groups import NodeGroup
from scheduling.engine.patterns import Patterns, TooCostly
from scheduling.intake import read_documents
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Resource

CONFIG_MAP = "cluster-autoscaler-priority-expander"
_LEVEL = re.compile(r"[+-]?\d{1,18}", re.A)
_LOWEST_WINNER = -1
_NO_MATCH = "Priority expander: no priorities info found for any of the expansion options. No options filtered."

PriorityRule = tuple[int, Callable[[str], object]]


class ByPriority:
    """Keeps the options of the highest priority. Without a usable ConfigMap or any match, it keeps them all."""

    def __init__(self, config_map: Resource | None) -> None:
        self._rules: list[PriorityRule] = []
        self._priority_of = cache(self._highest_match)
        self._problem = ""
        if config_map is None:
            self._problem = f"Priority expander: the data has no ConfigMap {CONFIG_MAP}. No options filtered."
        elif "priorities" not in config_map.manifest["data"]:
            self._problem = "Wrong configmap for priority expander, doesn't contain priorities key. Ignoring update."
        else:
            try:
                self._rules = _rules(config_map.manifest["data"]["priorities"])
            except TooCostly as error:
                # The autoscaler would follow this configuration, so a plan that ignored it would be wrong.
                raise InputError(f"ConfigMap {CONFIG_MAP}: {error}; simplify them, or use another expander") from None
            except InputError as error:
                self._problem = f"Wrong configuration for priority expander: {error}. Ignoring update."

    def __call__(self, options: Sequence[Option], context: Context) -> Narrowed:
        if self._problem:
            return Narrowed(options, notes=[self._problem])
        priorities, notes = {}, []
        for group in (option.group for option in options):
            if (priority := self._priority_of(group)) is not None:
                priorities[group.name] = priority
            else:
                notes.append(
                    f"Priority expander: node group {group.id} not found in priority expander configuration. "
                    "The group won't be used."
                )
        if not any(priority >= _LOWEST_WINNER for priority in priorities.values()):
            return Narrowed(options, priorities, [*notes, _NO_MATCH])
        return Narrowed(keeping(max, priorities, options).kept, priorities, notes)

    def _highest_match(self, group: NodeGroup) -> int | None:
        names = group.ids or [group.name]
        return max((level for level, search in self._rules if any(map(search, names))), default=None)


def _rules(text: str) -> list[PriorityRule]:
    documents = read_documents(text.encode(), "priorities") if text.strip() else []
    if not documents or not isinstance(documents[0], dict):
        raise InputError("priorities must map whole numbers to lists of patterns")
    compiler, highest = Patterns(), dict[str, int]()
    for level, patterns in documents[0].items():
        if not _LEVEL.fullmatch(str(level)) or not isinstance(patterns or [], list):
            raise InputError(f"{str(level)[:40]!r} must be a whole number with a list of patterns under it")
        for pattern in map(str, patterns or ()):
            try:
                compiler.compile(pattern)
            except ValueError:
                raise InputError(f"{pattern[:80]!r} under {level} is not an RE2 pattern") from None
            highest[pattern] = max(int(level), highest.get(pattern, int(level)))
    return [(level, compiler.compile(pattern).search) for pattern, level in highest.items()]
