"""Turns the documents of one load into objects, events and changes."""

import re
from collections import Counter
from typing import Any

from scheduling.kube.errors import InputError
from scheduling.kube.intake import limits
from scheduling.kube.intake.admission import Lookup
from scheduling.kube.intake.age import newest_pod_time, newest_time
from scheduling.kube.intake.bulk import decode_usual
from scheduling.kube.intake.coverage import Coverage, Seen
from scheduling.kube.intake.documents import documents
from scheduling.kube.intake.events import SchedulerEvent, trim_event
from scheduling.kube.intake.export import Change, Export
from scheduling.kube.intake.inventory import Entry, Inventory
from scheduling.kube.intake.json_stream import as_listing, decode
from scheduling.kube.intake.kindless import kind_by_shape, refuse_non_object
from scheduling.kube.intake.listing import JsonText, Listing
from scheduling.kube.intake.trimming import found_at, is_foreign, tidied, trim
from scheduling.kube.intake.unpack import File
from scheduling.kube.manifest import Manifest
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod

# Only the careful way notices a misspelt field, so it takes all of a file small enough to have been edited.
_CAREFUL_OBJECTS = 300
_MOST_WARNINGS = 30
_NAMED_AS_DATA = re.compile(r"\.(json|jsonl|ya?ml)\b", re.I)
_WATCHED = ("ADDED", "MODIFIED", "DELETED")


class Reader:
    def __init__(self) -> None:
        self.count = 0  # of all that was met, whatever its kind
        self.recognised = 0  # of the objects and lists that name a kind
        self._file = File("", iter(()), False)
        self._last: KubeObject | None = None  # of that file, to place an object that has no name
        self._warnings: dict[str, None] = {}
        self._inventory = Inventory(self._warnings.setdefault)  # not self._warn: a cycle would outlive the load
        self._coverage = Coverage()
        self._unlisted: Seen = set()
        self._unlisted_served = Counter[bool]()
        self._events: dict[tuple[str, str, str], SchedulerEvent] = {}
        self._changes: list[Change] = []
        self._generated = Counter[str]()
        self._checked_shapes: set[str] = set()
        self._newest = ""
        self._strays = 0

    def read(self, file: File) -> None:
        self._file, self._last = file, None
        before = self.recognised
        try:
            for document in documents(file, self._warn):
                self._take(document, "", self._unlisted, 0)
        except InputError as error:
            # A bundle holds all sorts of text, some of which only resembles YAML.
            stray = file.bundled and self.recognised == before and not _NAMED_AS_DATA.search(file.name)
            if not stray or isinstance(error, limits.LimitError):
                raise
            self._warn(f"passed over {error}")
        self._coverage.end_section()
        # A file's loose objects stand for a list when jq took one apart, or when they describe a whole cluster.
        taken_apart = self._unlisted_served[True] > 1 and not self._unlisted_served[False]
        if taken_apart or {"Node", "Pod"} <= {kind for kind, _ in self._unlisted}:
            self._coverage.add_list(self._unlisted)
        self._unlisted.clear()
        self._unlisted_served.clear()

    def finish(self, known: Lookup | None) -> Export:
        objects = list(self._inventory.admitted(known))
        kinds = frozenset(found.kind for found in objects)
        warnings = list(self._warnings)
        if len(warnings) > _MOST_WARNINGS:
            warnings[_MOST_WARNINGS:] = [f"and {len(warnings) - _MOST_WARNINGS:,} more warnings"]
        return Export(
            objects=objects,
            kinds=kinds | self._coverage.kinds,
            warnings=warnings,
            newest=self._newest,
            events=sorted(self._events.values(), key=lambda event: (event.last_seen, event.first_seen, event)),
            changes=self._changes,
            superseded=self._inventory.superseded,
            coverage=self._coverage.result(),
            origins=self._inventory.origins(),
        )

    def _warn(self, text: str) -> None:
        self._warnings[text] = None

    def _take(self, value: Any, listed_as: str, seen: Seen, depth: int, may_wait: bool = False) -> bool:
        """False for an item that names no kind, if it may wait for its list to name one."""
        self._count(depth)
        if isinstance(value, JsonText):
            if self.count > _CAREFUL_OBJECTS and self._take_usual(value, listed_as, seen):
                return True
            value = as_listing(value) or decode(value, self._file.name)
        if isinstance(value, list):
            value = Listing(value, {})
        elif isinstance(value, dict) and "items" in value and isinstance(value["items"] or [], list):
            value = Listing(value["items"] or [], value)
        if isinstance(value, Listing):
            self._take_list(value, depth)
        elif not isinstance(value, dict) or not value.keys() & {"kind", "metadata", "object", "spec", "status"}:
            self._count_stray()
            if value and not self._file.bundled:
                self._warn(f"{self._file.name}: passed over something that is not a Kubernetes object: it has no kind")
        else:
            if may_wait and not listed_as and not value.keys() & {"kind", "object"} and not kind_by_shape(value):
                return False
            try:
                self._take_mapping(value, listed_as, seen)
            except InputError as error:
                nameless = not found_at(value, "metadata", "name")
                after = f", after {self._last.kind} {self._last.key}" if self._last and nameless else ""
                raise InputError(f"{self._file.name}{after}: {error}") from None
        return True

    def _count(self, depth: int) -> None:
        self.count += 1
        if self.count > limits.MAX_OBJECTS:
            raise limits.LimitError(
                f"{self._file.name}: the input has more than {limits.MAX_OBJECTS:,} objects; "
                "leave out events and the kinds that do not bear on scheduling"
            )
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(self._file.name)

    def _count_stray(self) -> None:
        self._strays += 1
        if self._strays > limits.MAX_STRAY_VALUES:
            raise limits.LimitError(
                f"{self._file.name}: more than {limits.MAX_STRAY_VALUES:,} entries are not Kubernetes objects; "
                "pass only the exports"
            )

    def _take_list(self, listing: Listing, depth: int) -> None:
        seen: Seen = set()
        kind, waiting, held = _item_kind(listing.head), [], 0
        for item in listing.items:
            if not self._take(item, kind := kind or _item_kind(listing.head), seen, depth + 1, may_wait=True):
                waiting.append(item)
                held += len(item.data) if isinstance(item, JsonText) else 0
                if held > limits.MAX_HELD_BYTES:
                    raise limits.LimitError(f"{self._file.name}: its items name no kind; export it with `kubectl get`")
        kind = _item_kind(listing.head)
        self.count -= len(waiting)  # they are met again
        for item in waiting:
            self._take(item, kind, seen, depth + 1)
        if "kind" in listing.head:
            self.recognised += 1
        elif not seen:
            self._count_stray()
        if found_at(listing.head, "metadata", "continue"):
            self._warn(f"{self._file.name}: this is one page of a longer list; export it with `kubectl get`")
        else:
            self._coverage.add_list(seen, kind, self._file.name if self._file.bundled else "")

    def _take_usual(self, text: JsonText, listed_as: str, seen: Seen) -> bool:
        """False for what needs the careful way: pending pods, and what a person wrote. Nobody types 300 nodes."""
        manifest = decode_usual(text.data, listed_as)
        if manifest is None:
            return False
        kind, (served, version) = manifest["kind"], _provenance(manifest["metadata"])
        if not (manifest["spec"].get("nodeName") if kind == "Pod" else served or kind == "Node"):
            return False
        manifest["metadata"].pop("resourceVersion", None)
        self._newest = max(self._newest, newest_pod_time(manifest) if kind == "Pod" else newest_time(manifest))
        found = parse_object(tidied(manifest, kind), self._inventory.pods)
        if not served and isinstance(found, Pod) and found.shape.digest not in self._checked_shapes:
            self._checked_shapes.add(found.shape.digest)
            return False
        self.recognised += 1
        self._keep(Entry(found, self._file.name, served, version), seen)
        return True

    def _take_mapping(self, manifest: Manifest, listed_as: str, seen: Seen) -> None:
        change = manifest.get("type") if isinstance(manifest.get("object"), dict) and "kind" not in manifest else None
        if change == "BOOKMARK":
            return
        if change == "ERROR":
            self._warn(f"{self._file.name}: the watch ended in an error, so later changes are missing")
            return
        if change in _WATCHED:
            manifest = manifest["object"]
        kind = manifest.get("kind") or listed_as or kind_by_shape(manifest)
        if not self._file.bundled:
            refuse_non_object(manifest, kind)
        if not kind:
            return
        self.recognised += 1
        time = newest_time(manifest)
        self._newest = max(self._newest, time)
        if kind == "Event":
            self._take_event(manifest, seen)
        elif kind == "KubeSchedulerConfiguration":
            self._warn(f"{self._file.name}: a scheduler configuration is passed over in an export; give it as --config")
        elif trimmed := trim(self._named(manifest), kind, lambda text: self._warn(f"{self._file.name}: {text}")):
            found = parse_object(trimmed, self._inventory.pods)
            entry = Entry(found, self._file.name, *_provenance(manifest["metadata"]))
            if change not in _WATCHED:
                self._keep(entry, seen)
                return
            self._changes.append(Change(change, found, time))
            if change == "DELETED":
                self._inventory.remove(entry)
            else:
                self._inventory.add(entry, watched=True)

    def _take_event(self, manifest: Manifest, seen: Seen) -> None:
        if isinstance(namespace := found_at(manifest, "metadata", "namespace"), str) and seen is not self._unlisted:
            seen.add(("Event", namespace))
        if event := trim_event(manifest):
            identity = (event.uid, event.key, event.message)
            earlier = self._events.get(identity, event)
            self._events[identity] = max(event, earlier, key=lambda version: (version.last_seen, version.count))

    def _keep(self, entry: Entry, seen: Seen) -> None:
        self._inventory.add(entry)
        self._last = entry.object
        seen.add((entry.object.kind, entry.object.namespace))
        if seen is self._unlisted:
            self._unlisted_served[entry.served] += 1

    def _named(self, manifest: Manifest) -> Manifest:
        """With a number where the API server would put random letters."""
        prefix = found_at(manifest, "metadata", "generateName")
        if not isinstance(prefix, str) or manifest["metadata"].get("name"):
            return manifest
        self._generated[prefix] += 1
        return manifest | {"metadata": manifest["metadata"] | {"name": f"{prefix}{self._generated[prefix]:05}"}}


def _item_kind(head: Manifest) -> str:
    kind, group = head.get("kind"), str(head.get("apiVersion")).rpartition("/")[0]
    if not isinstance(kind, str) or not kind.endswith("List"):
        return ""
    kind = kind.removesuffix("List")
    return f"{kind}.{group}" if kind and is_foreign(group) else kind


def _provenance(metadata: Manifest) -> tuple[bool, int]:
    """Whether an API server wrote the object, and its resourceVersion."""
    version = str(metadata.get("resourceVersion") or "")
    served = bool(metadata.get("uid") and (version or metadata.get("creationTimestamp")))
    return served, int(version) if version.isdecimal() and len(version) < 40 else 0
