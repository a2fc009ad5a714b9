"""Collects the objects read so far, keeps one version of each, and finally runs admission on the hand-typed ones."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from msgspec import Struct, structs

from scheduling.controllers.admission import admit
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.kinds.kind import Lookup
from scheduling.kube.manifest import Manifest, Resource, section
from scheduling.kube.node import Node
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.shape import Shape

HasLabelKeys = Callable[[Sequence[Node]], bool]


class InventoryEntry(Struct, gc=False):
    object: KubeObject
    file: str
    served: bool  # by an API server, which has admitted it already
    version: int  # its resourceVersion, or 0


class Inventory:
    def __init__(self, pods: PodParser, warn: Warn) -> None:
        self._pods = pods
        self.superseded: list[KubeObject] = []
        self._warn = warn
        self._entries: defaultdict[str, dict[str, InventoryEntry]] = defaultdict(dict)
        self._repeats = 0
        self._first_repeat = ""

    def add(self, entry: InventoryEntry, watched: bool = False) -> None:
        entries, key = self._entries[entry.object.kind], entry.object.key
        if earlier := entries.get(key):
            if _is_newer(earlier, entry):
                entry, earlier = earlier, entry
            if not watched:
                self._note_repeat(entry, earlier)
        entries[key] = entry

    def remove(self, entry: InventoryEntry) -> None:
        entries, key = self._entries[entry.object.kind], entry.object.key
        if key in entries and entries[key].object.uid == entry.object.uid:
            del entries[key]

    def origins(self) -> dict[str, dict[str, str]]:
        return {kind: {key: entry.file for key, entry in found.items()} for kind, found in self._entries.items()}

    def admitted(self, known: Lookup | None, label_keys: HasLabelKeys | None) -> Iterator[KubeObject]:
        if self._repeats:
            more = f"; likewise for {self._repeats - 1:,} more" if self._repeats > 1 else ""
            self._warn(self._first_repeat + more)
        admitting = cache(partial(self._resources, known=known))
        nodes = [entry.object for entry in self._entries.get("Node", {}).values() if isinstance(entry.object, Node)]
        admit_entry = partial(_admit, admitting, self._warn, label_keys is None or label_keys(nodes))
        shapes: dict[Shape, Shape] = {}
        for _, entries in sorted(self._entries.items()):
            for key in sorted(entries):
                entry = entries[key]
                found = entry.object
                if entry.served:
                    yield found
                elif isinstance(found, Pod) and not found.extras:  # replicas are admitted alike
                    if found.shape not in shapes:
                        shapes[found.shape] = self._pods.parse(admit_entry(entry)).shape
                    yield structs.replace(found, shape=shapes[found.shape])
                else:
                    admitted = admit_entry(entry)
                    yield found if admitted == found.manifest else parse_object(admitted, self._pods)

    def _note_repeat(self, kept: InventoryEntry, dropped: InventoryEntry) -> None:
        if not kept.served or (not _is_newer(kept, dropped) and kept.object.manifest != dropped.object.manifest):
            self.superseded.append(dropped.object)
        self._repeats += 1
        self._first_repeat = self._first_repeat or _repeat(kept, dropped)

    def _resources(self, kind: str, known: Lookup | None) -> list[Resource]:
        by_key = {found.key: found for found in (known(kind) if known else ())}
        entries = self._entries.get(kind, {})
        by_key |= {key: entry.object for key, entry in entries.items() if isinstance(entry.object, Resource)}
        return [by_key[key] for key in sorted(by_key)]


def _admit(lookup: Lookup, warn: Warn, label_keys: bool, entry: InventoryEntry) -> Manifest:
    try:
        return admit(entry.object.manifest, lookup, lambda text: warn(f"{entry.file}: {text}"), label_keys=label_keys)
    except InputError as error:
        raise InputError(f"{entry.file}: {error}") from None


def _is_newer(one: InventoryEntry, other: InventoryEntry) -> bool:
    """Returns whether `one` is known to be newer. A hand-typed object counts as newer than an exported one."""
    if one.served != other.served:
        return other.served
    if _created(one) and _created(other) and _created(one) != _created(other):
        return _created(one) > _created(other)
    return one.version > other.version > 0


def _created(entry: InventoryEntry) -> str:
    found = entry.object
    return found.created if isinstance(found, Pod) else section(found.manifest, "metadata").get("creationTimestamp", "")


def _repeat(kept: InventoryEntry, dropped: InventoryEntry) -> str:
    used = "hand-typed one" if kept.served != dropped.served else "newest" if _is_newer(kept, dropped) else "last"
    other = "" if kept.file == dropped.file else f", not the one in {dropped.file}"
    return f"{kept.object.kind} {kept.object.key} is in the input twice; the {used} is used, from {kept.file}{other}"
