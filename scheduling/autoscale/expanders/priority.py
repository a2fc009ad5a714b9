"""The priority expander: the groups that match a pattern of the highest priority in its ConfigMap."""

from collections.abc import Callable, Sequence

import re2

from scheduling.autoscale.expanders.base import Context, Narrowed, Option, keeping
from scheduling.kube.errors import InputError
from scheduling.kube.intake import read_documents
from scheduling.kube.manifest import Resource

CONFIG_MAP = "cluster-autoscaler-priority-expander"
_LOWEST_WINNER = -1
_NO_MATCH = "Priority expander: no priorities info found for any of the expansion options. No options filtered."

Rule = tuple[int, Callable[[str], object]]


class ByPriority:
    """Without a usable ConfigMap, or without any match, every option passes."""

    def __init__(self, config_map: Resource | None) -> None:
        self._rules: list[Rule] = []
        self._problem = ""
        if config_map is None:
            self._problem = f"Priority expander: the data has no ConfigMap {CONFIG_MAP}. No options filtered."
        elif "priorities" not in config_map.manifest["data"]:
            self._problem = "Wrong configmap for priority expander, doesn't contain priorities key. Ignoring update."
        else:
            try:
                self._rules = _rules(config_map.manifest["data"]["priorities"])
            except InputError as error:
                self._problem = f"Wrong configuration for priority expander: {error}. Ignoring update."

    def __call__(self, options: Sequence[Option], context: Context) -> Narrowed:
        if self._problem:
            return Narrowed(options, notes=[self._problem])
        priorities, notes = {}, []
        for group in (option.group for option in options):
            if matched := [level for level, search in self._rules if any(map(search, group.ids or [group.name]))]:
                priorities[group.name] = max(matched)
            else:
                notes.append(
                    f"Priority expander: node group {group.id} not found in priority expander configuration. "
                    "The group won't be used."
                )
        if max(priorities.values(), default=_LOWEST_WINNER - 1) < _LOWEST_WINNER:
            return Narrowed(options, priorities, [*notes, _NO_MATCH])
        return Narrowed(keeping(max, priorities, options).kept, priorities, notes)


def _rules(text: str) -> list[Rule]:
    documents = read_documents(text.encode(), "priorities") if text.strip() else []
    if not documents or not isinstance(documents[0], dict):
        raise InputError("priorities must map whole numbers to lists of patterns")
    options = re2.Options()
    options.log_errors = False
    rules = []
    for level, patterns in documents[0].items():
        if not re2.fullmatch(r"[+-]?\d{1,18}", str(level)) or not isinstance(patterns or [], list):
            raise InputError(f"{str(level)[:40]!r} must be a whole number with a list of patterns under it")
        for pattern in patterns or ():
            try:
                rules.append((int(level), re2.compile(str(pattern), options).search))
            except re2.error:
                raise InputError(f"{str(pattern)[:80]!r} under {level} is not an RE2 pattern") from None
    return rules
