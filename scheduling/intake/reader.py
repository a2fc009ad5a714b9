"""Turns the documents of one load into objects, events and changes."""

from collections import Counter
from typing import Any

from scheduling.intake import limits
from scheduling.intake.bundles import bears_on_scheduling, is_named_for_nodes_or_pods, sampled
from scheduling.intake.coverage import CoverageBuilder, Seen
from scheduling.intake.custom_resources import custom_resource, is_custom_manifest
from scheduling.intake.documents import documents
from scheduling.intake.duplicate_keys import repeated_in_json
from scheduling.intake.events import SchedulerEvent, trim_event
from scheduling.intake.export import Export, WatchEvent
from scheduling.intake.inventory import HasLabelKeys, Inventory, InventoryEntry
from scheduling.intake.json_stream import as_listing, decode
from scheduling.intake.listing import JsonText, StreamedList, snapshot_parts
from scheduling.intake.parser import ObjectParser, Parsed
from scheduling.intake.timestamps import newest_time
from scheduling.intake.unpack import File
from scheduling.intake.wrong_input import failure_in, no_objects_error
from scheduling.kube.errors import InputError
from scheduling.kube.kinds import KINDS, WORKLOAD_KINDS, how_to_export
from scheduling.kube.kinds.kind import Lookup
from scheduling.kube.manifest import Manifest, Resource, group_of, qualified_kind
from scheduling.kube.node import Node
from scheduling.kube.objections import Objection
from scheduling.kube.objects import KubeObject
from scheduling.kube.trimming import title, value_at
from scheduling.kube.workloads import WorkloadRef


def guess_kind(manifest: Manifest) -> str:
    """Guesses the kind of an API server's object that names none, as after jq splits a raw list. Else returns ""."""
    if not value_at(manifest, "metadata", "uid"):
        return ""
    if value_at(manifest, "spec", "containers"):
        return "Pod"
    if value_at(manifest, "status", "nodeInfo"):
        return "Node"
    return "Event" if manifest.keys() & {"involvedObject", "regarding"} else ""


def refuse_non_object(manifest: Manifest, kind: object) -> None:
    if kind == "Status" and manifest.get("status") == "Failure":
        failure = failure_in(f"{manifest.get('reason')} {manifest.get('message')}") or "it gives no objects"
        raise InputError(f"this is the API server's refusal: {failure}\n{how_to_export()}")
    if kind == "Table" and "rows" in manifest:
        raise InputError(f"this is a table of printed columns, which omits too much. {how_to_export()}")
    name = value_at(manifest, "metadata", "name")
    if not kind and isinstance(name, str):
        raise InputError(f"{name[:253]}: kind: is required; add one such as `kind: Pod`")
    if not kind and manifest.keys() & {"spec", "status"}:
        raise InputError(
            "a spec or status stands alone, with no kind or name; look for a stray --- or a key that is there twice"
        )


_MOST_WARNINGS = 30
_WATCHED = ("ADDED", "MODIFIED", "DELETED")


class Reader:
    def __init__(self, namespace: str = "") -> None:
        self._namespace = namespace
        self._custom: dict[tuple[str, str], Resource] = {}
        self._typos: list[Objection] = []
        self.count = 0  # documents and items read, whatever their kind
        self.recognised = 0  # of the objects and lists that name a kind
        self._file = File("", iter(()), False)
        self._last: KubeObject | None = None  # of that file, to place an object that has no name
        self._warnings: dict[str, None] = {}
        self._parser = ObjectParser()
        # Not self._warn: a cycle would outlive the load.
        self._inventory = Inventory(self._parser.pods, self._warnings.setdefault)
        self._coverage = CoverageBuilder()
        self._unlisted: Seen = set()
        self._unlisted_served = Counter[bool]()
        self._events: dict[tuple[str, str, str], SchedulerEvent] = {}
        self._changes: list[WatchEvent] = []
        self._generated = Counter[str]()
        self._newest = ""
        self._resource_version = 0
        self._kept = 0
        self._strays = self._count_before_file = 0

    def read(self, file: File) -> None:
        self._file, self._last, self._count_before_file = file, None, self.count
        before, count, sample = self._kept, self.count, bytearray()
        try:
            for document in documents(sampled(file, sample) if file.bundled else file, self._warn, self._warn):
                self._take(document, "", self._unlisted, 0)
            is_empty_list = b"".join(sample.split()) in (b"[]", b"null")
            if file.bundled and self.count == count and not is_empty_list and is_named_for_nodes_or_pods(file.name):
                raise no_objects_error(file.name, sample.decode(errors="replace"))
        except InputError as error:
            unrelated = file.bundled and self._kept == before and not bears_on_scheduling(file.name, bytes(sample))
            if not unrelated or isinstance(error, limits.LimitError):
                raise
            self._warn(f"passed over what does not bear on scheduling: {error}")
        self._coverage.end_section()
        # A file's loose objects stand for a list when jq took one apart, or when they describe a whole cluster.
        taken_apart = self._unlisted_served[True] > 1 and not self._unlisted_served[False]
        if taken_apart or {"Node", "Pod"} <= {kind for kind, _ in self._unlisted}:
            self._coverage.add_list(self._unlisted)
        self._unlisted.clear()
        self._unlisted_served.clear()

    def finish(self, known: Lookup | None, label_keys: HasLabelKeys | None) -> Export:
        objects = list(self._inventory.admitted(known, label_keys))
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
            coverage=self._coverage.result([found.name for found in objects if found.kind == "Namespace"], kinds),
            resource_version=self._resource_version,
            origins=self._inventory.origins(),
            custom=[self._custom[key] for key in sorted(self._custom)],
            typos=sorted(set(self._typos)),
        )

    @property
    def _opens_file(self) -> bool:
        """Whether this object is a file's first and in no list, as one is that was exported in order to be edited."""
        return self.count == self._count_before_file + 1 and not self._file.bundled

    def _warn(self, text: str) -> None:
        self._warnings[text] = None

    def _warn_of_file(self, text: str) -> None:
        self._warn(f"{self._file.name}: {text}")

    def _take(self, value: Any, listed_as: str, seen: Seen, depth: int, may_wait: bool = False) -> bool:
        """Reads a document or item. Returns False if it names no kind and `may_wait` for its list to name one."""
        self._count(depth)
        written = value.data if isinstance(value, JsonText) else value if isinstance(value, dict) else None
        parsed = self._parser.parse_fast(written, listed_as) if written else None
        if parsed and (parsed.served or not self._namespace):
            self.recognised += 1
            self._newest = max(self._newest, parsed.newest)
            self._keep(parsed, seen)
            return True
        if isinstance(value, JsonText):
            value = as_listing(value) or self._decoded(value)
        if isinstance(value, list):
            value = StreamedList(value, {})
        elif isinstance(value, dict) and "items" in value and isinstance(value["items"] or [], list):
            value = StreamedList(value["items"] or [], value)
        elif isinstance(value, dict) and (parts := snapshot_parts(value)):
            value = StreamedList(parts, {"kind": "List"})
        if isinstance(value, StreamedList):
            self._take_list(value, depth)
        elif not isinstance(value, dict) or not value.keys() & {"kind", "metadata", "object", "spec", "status"}:
            self._count_stray()
            if value and not self._file.bundled:
                self._warn_of_file("passed over something that is not a Kubernetes object: it has no kind")
        else:
            if may_wait and not listed_as and not value.keys() & {"kind", "object"} and not guess_kind(value):
                return False
            try:
                self._take_mapping(value, listed_as, seen)
            except InputError as error:
                nameless = not value_at(value, "metadata", "name")
                after = f", after {self._last.kind} {self._last.key}" if self._last and nameless else ""
                raise InputError(f"{self._file.name}{after}: {error}") from None
        return True

    def _decoded(self, text: JsonText) -> Any:
        value, place = decode(text, self._file.name), self._file.name
        if isinstance(value, dict) and "kind" in value:
            place += f": {title(value)}"
        for remark in repeated_in_json(text.data, value, place):
            self._warn(remark)
        return value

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

    def _take_list(self, listing: StreamedList, depth: int) -> None:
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
        if value_at(listing.head, "metadata", "continue"):
            self._warn_of_file("this is one page of a longer list; export it with `kubectl get`")
            if kind in ("Node", "Pod"):
                self._coverage.cut.append(f"it holds one page of a longer list of {kind.lower()}s")
        else:
            self._coverage.add_list(seen, kind, self._file.name if self._file.bundled else "", listing.all_namespaces)

    def _take_mapping(self, manifest: Manifest, listed_as: str, seen: Seen) -> None:
        change = manifest.get("type") if isinstance(manifest.get("object"), dict) and "kind" not in manifest else None
        if change == "BOOKMARK":
            return
        if change == "ERROR":
            self._warn_of_file("the watch ended in an error, so later changes are missing")
            return
        if change in _WATCHED:
            manifest = manifest["object"]
        kind = manifest.get("kind") or listed_as or guess_kind(manifest)
        if not self._file.bundled:
            refuse_non_object(manifest, kind)
        if not kind:
            return
        self.recognised += 1
        parsed = None
        if kind == "Event":
            self._take_event(manifest, seen)
            if group_of(manifest.get("apiVersion")) in ("", "events.k8s.io"):
                parsed = self._parser.parse_validating(manifest | {"apiVersion": "v1"}, kind)
        elif is_custom_manifest(manifest):
            self._take_custom(manifest)
        elif kind == "KubeSchedulerConfiguration":
            self._warn_of_file("a scheduler configuration is passed over in an export; give it as --config")
        else:
            parsed = self._parser.parse_fast(manifest, listed_as) if change in _WATCHED else None
            parsed = parsed or self._validated(self._named(manifest), kind)
        self._newest = max(self._newest, parsed.newest if parsed else newest_time(manifest))
        if parsed and change in _WATCHED:
            self._take_change(change, parsed)
        elif parsed:
            self._keep(parsed, seen)

    def _validated(self, manifest: Manifest, kind: str) -> Parsed | None:
        typos: list[str] = []
        parsed = self._parser.parse_validating(manifest, kind, self._warn_of_file, typos.append)
        if parsed and not isinstance(found := parsed.object, Node) and found.kind in ("Pod", *WORKLOAD_KINDS):
            if (stated := manifest.get("apiVersion")) and stated not in KINDS[found.kind].api_versions:
                typos.append(f"apiVersion must be {KINDS[found.kind].api_version}")
            # In an exported list, such a field comes from a newer API server.
            self._typos += [
                Objection(WorkloadRef.to(found), each) for each in typos if not parsed.served or self._opens_file
            ]
        return parsed

    def _take_custom(self, manifest: Manifest) -> None:
        """Keeps a custom resource if it is a manifest: hand-typed, or exported alone."""
        is_exported = value_at(manifest, "metadata", "uid") or manifest.get("status")
        if not is_exported or self._opens_file:
            typos: list[str] = []
            found = custom_resource(self._named(manifest), self._warn_of_file, typos.append)
            self._custom[found.kind, found.key] = found
            self._typos += [Objection(WorkloadRef.to(found), typo) for typo in typos]

    def _take_change(self, change: str, parsed: Parsed) -> None:
        self._changes.append(WatchEvent(change, parsed.object, parsed.newest))
        if change == "DELETED":
            self._inventory.remove(self._entry(parsed))
        else:
            self._inventory.add(self._entry(parsed), watched=True)

    def _take_event(self, manifest: Manifest, seen: Seen) -> None:
        self._coverage.kinds.add("Event")
        if isinstance(namespace := value_at(manifest, "metadata", "namespace"), str) and seen is not self._unlisted:
            seen.add(("Event", namespace))
        if event := trim_event(manifest):
            identity = (event.uid, event.key, event.message)
            earlier = self._events.get(identity, event)
            self._events[identity] = max(event, earlier, key=lambda version: (version.last_seen, version.count))

    def _entry(self, parsed: Parsed) -> InventoryEntry:
        self._kept += 1
        self._resource_version = max(self._resource_version, parsed.version)
        return InventoryEntry(parsed.object, self._file.name, parsed.served, parsed.version)

    def _keep(self, parsed: Parsed, seen: Seen) -> None:
        entry = self._entry(parsed)
        self._inventory.add(entry)
        self._last = entry.object
        seen.add((entry.object.kind, entry.object.namespace))
        if seen is self._unlisted:
            self._unlisted_served[entry.served] += 1

    def _named(self, manifest: Manifest) -> Manifest:
        """Returns the manifest with the default namespace, and with `generateName` and a counter for a name."""
        if self._namespace and isinstance(metadata := manifest.get("metadata"), dict) and not metadata.get("namespace"):
            manifest = manifest | {"metadata": metadata | {"namespace": self._namespace}}
        prefix = value_at(manifest, "metadata", "generateName")
        if not isinstance(prefix, str) or manifest["metadata"].get("name"):
            return manifest
        self._generated[prefix] += 1
        return manifest | {"metadata": manifest["metadata"] | {"name": f"{prefix}{self._generated[prefix]:05}"}}


def _item_kind(head: Manifest) -> str:
    kind = head.get("kind")
    if not isinstance(kind, str) or not kind.endswith("List"):
        return ""
    return kind.removesuffix("List") and qualified_kind(group_of(head.get("apiVersion")), kind.removesuffix("List"))
