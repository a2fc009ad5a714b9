"""Which kinds and namespaces an input lists in full.

A later export closes the stored objects that it lacks, but only where it would have shown them. kubectl does not
record what it was asked for, so this is inferred from the lists.
"""

from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from scheduling.kube.kinds import KINDS, is_full_export

Seen = set[tuple[str, str]]  # kind, namespace
_BUILT_IN_NAMESPACES = 4  # so a dump of all namespaces has at least this many sections


@dataclass(frozen=True, slots=True)
class Coverage:
    namespaces: dict[str, frozenset[str] | None] = field(default_factory=dict)  # by kind; None is all of them
    listed_with: dict[str, frozenset[str]] = field(default_factory=dict)  # by kind: the kinds in the same list
    full: bool = False  # it asked for every kind, so of a kind that it lacks the cluster has none
    cut: tuple[str, ...] = ()  # reasons to think that it holds only part of the cluster

    def covers(self, kind: str, namespace: str = "") -> bool:
        """Returns whether the input lists all such objects, so that one which it lacks has been deleted."""
        namespaces = self.namespaces.get(kind, frozenset())
        return namespaces is None or namespace in namespaces


class CoverageBuilder:
    def __init__(self) -> None:
        self.kinds: set[str] = set()  # that were exported, though none of them may have been kept
        self.cut: list[str] = []
        self._everywhere: set[str] = set()
        self._namespaces: defaultdict[str, set[str]] = defaultdict(set)
        self._listed_with: dict[str, frozenset[str]] = {}
        self._empty_lists: set[str] = set()
        self._dumped: set[str] | None = None  # the namespaces in this section of a `cluster-info dump`
        self._dumped_lists: list[str] = []  # the kind of each list that follows a list of events

    def add_list(self, seen: Seen, kind: str = "", file: str = "", all_namespaces: bool = False) -> None:
        """Records a list. `kind` is the item kind of a typed list, and `file` its path in a folder or archive."""
        if kind == "Event":  # each namespace's section of a dump opens with its events
            self.end_section()
            self._dumped = set()
        namespaces = {namespace for _, namespace in seen if namespace}
        if self._dumped is not None:
            self._dumped |= namespaces
        if kind in KINDS and (self._dumped is not None or _dump_folder(kind, file)):
            self._dumped_lists.append(kind)
        kinds = frozenset(found for found, _ in seen)
        self._listed_with |= dict.fromkeys(kinds, kinds)
        # One kubectl command reads one namespace or all of them.
        for found, namespace in seen:
            self._add(found, "" if all_namespaces or len(namespaces) > 1 else namespace)
        if kind in KINDS and not seen:
            self._add_empty(kind, file, all_namespaces)

    def end_section(self) -> None:
        if self._dumped and len(self._dumped) == 1:
            for kind in self._empty_lists:
                self._add(kind, *self._dumped)
        self._dumped, self._empty_lists = None, set()

    def result(self, namespace_names: Collection[str], kinds: Container[str]) -> Coverage:
        """Returns the coverage, given the names of the input's Namespace objects and the kinds of all its objects."""
        self._close_dump()
        for kind, namespaces in self._namespaces.items():
            if namespace_names and namespaces.issuperset(namespace_names):  # a list for each, as in a support bundle
                self._everywhere.add(kind)
        scopes: dict[str, frozenset[str] | None] = {kind: frozenset(found) for kind, found in self._namespaces.items()}
        scopes |= dict.fromkeys(self._everywhere)
        full = is_full_export(self._everywhere) and is_full_export(kinds)
        if full:
            namespaced = [scopes[kind] for kind in (["Pod"] if "Pod" in scopes else scopes) if KINDS[kind].namespaced]
            reach = None if None in namespaced else frozenset().union(*filter(None, namespaced))
            for kind in KINDS:
                if reach is None or not KINDS[kind].namespaced:
                    scopes[kind] = None
                else:
                    scopes.setdefault(kind, reach)
        return Coverage(scopes, self._listed_with, full, tuple(self.cut))

    def _close_dump(self) -> None:
        """Decides whether a `cluster-info dump` is complete. Without -A it has only two, or the named, namespaces."""
        sections, dumped = self._dumped_lists.count("Pod"), sorted(self._namespaces.get("Pod", ()))
        if not sections or "ReplicationController" not in self._dumped_lists:
            return
        if sections >= _BUILT_IN_NAMESPACES and "default" in dumped:
            self._everywhere.update(self._dumped_lists)
        elif "Pod" not in self._everywhere:
            self.cut.append(f"it is a `cluster-info dump` made without -A, of {' and '.join(dumped[:3])} only")

    def _add_empty(self, kind: str, file: str, all_namespaces: bool) -> None:
        self.kinds.add(kind)
        path = PurePosixPath(file.replace("\\", "/"))
        if all_namespaces or not KINDS[kind].namespaced:
            self._add(kind, "")
        elif folder := _dump_folder(kind, file):
            self._add(kind, folder)
        elif path.parent.name == KINDS[kind].plural:  # a support bundle's pods/NAMESPACE.json
            self._add(kind, path.stem)
        elif self._dumped is not None:
            self._empty_lists.add(kind)

    def _add(self, kind: str, namespace: str) -> None:
        if kind in KINDS and not (KINDS[kind].only_names or KINDS[kind].keeps):
            if namespace:
                self._namespaces[kind].add(namespace)
            else:
                self._everywhere.add(kind)


def _dump_folder(kind: str, file: str) -> str:
    """Returns the namespace in a dump path such as NAMESPACE/pods.json, or "" if the path has another form."""
    path = PurePosixPath(file.replace("\\", "/"))
    is_list_of_kind = path.name.partition(".")[0].replace("-", "") == KINDS[kind].plural
    return path.parent.name if is_list_of_kind and KINDS[kind].namespaced else ""
