"""Which kinds and namespaces an input lists in full.

A later export closes the stored objects that it lacks, but only where it would have shown them. kubectl does not
record what it was asked for, so this is inferred, and errs toward closing too little.
"""

from collections import defaultdict

from scheduling.kube.kinds import KINDS

Seen = set[tuple[str, str]]  # kind, namespace


class Coverage:
    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self._everywhere: set[str] = set()
        self._namespaces: defaultdict[str, set[str]] = defaultdict(set)
        self._empty_lists: set[str] = set()
        self._dumped: set[str] | None = None  # the namespaces in this section of a `cluster-info dump`

    def add_list(self, seen: Seen, kind: str = "", file: str = "") -> None:
        """`kind` is that of a typed list, such as a PodList."""
        if kind == "Event":  # each namespace's section of a dump opens with its events
            self.end_section()
            self._dumped = set()
        namespaces = {namespace for _, namespace in seen if namespace}
        if self._dumped is not None:
            self._dumped |= namespaces
        # One kubectl command reads one namespace or all of them.
        all_namespaces = len(namespaces) > 1 or ("Namespace", "") in seen
        for found, namespace in seen:
            self._add(found, "" if all_namespaces else namespace)
        if kind in KINDS and not seen:
            self._add_empty(kind, file)

    def end_section(self) -> None:
        if self._dumped and len(self._dumped) == 1:
            for kind in self._empty_lists:
                self._add(kind, *self._dumped)
        self._dumped, self._empty_lists = None, set()

    def result(self) -> dict[str, frozenset[str] | None]:
        partial = {kind: frozenset(namespaces) for kind, namespaces in self._namespaces.items()}
        return {**partial, **dict.fromkeys(self._everywhere)}

    def _add_empty(self, kind: str, file: str) -> None:
        self.kinds.add(kind)
        *folders, name = file.replace("\\", "/").split("/")
        if not KINDS[kind].namespaced:
            self._add(kind, "")
        elif folders and name.partition(".")[0].replace("-", "") == KINDS[kind].plural:
            self._add(kind, folders[-1])  # a dump's NAMESPACE/pods.json
        elif self._dumped is not None:
            self._empty_lists.add(kind)

    def _add(self, kind: str, namespace: str) -> None:
        if kind in KINDS:
            if namespace:
                self._namespaces[kind].add(namespace)
            else:
                self._everywhere.add(kind)
