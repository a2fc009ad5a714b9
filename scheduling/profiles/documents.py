"""Finds the scheduler's configuration in what a user hands over: itself, a ConfigMap, or a List that holds one."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scheduling.intake import read_documents
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest, group_of

CONFIGURATION, POLICY = "KubeSchedulerConfiguration", "Policy"
_DEEPEST_WRAPPING = 4


def scheduler_document(document: Any) -> Manifest:
    found = list(_search(document, "the file", _DEEPEST_WRAPPING))
    if len(found) > 1:
        places = "; ".join(place for place, _ in found[:5])
        raise InputError(f"there are {len(found)} scheduler configurations ({places}); keep only the one that is meant")
    if not found:
        raise InputError(_absence(document))
    try:
        # What is run now must equal what a replay reads back from JSON.
        plain: Manifest = msgspec.json.decode(msgspec.json.encode(found[0][1]))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"the configuration holds a value that JSON cannot: {error}") from None
    return plain


def _search(document: Any, place: str, depth: int) -> Iterator[tuple[str, Manifest]]:
    if not depth:
        return
    match document:
        case {"kind": "KubeSchedulerConfiguration" | "Policy"}:
            if (
                group_of(str(document.get("apiVersion"))) in ("", "kubescheduler.config.k8s.io")
                or document["kind"] != POLICY
            ):
                yield place, document  # Kyverno and others have a Policy too
        case {"predicates": _} | {"priorities": _} if "kind" not in document:
            yield place, {"kind": POLICY, **document}
        case {"kind": "ConfigMap", "data": dict(data)} | {"data": dict(data), "metadata": _}:
            for key, text in data.items():
                if isinstance(text, str) and any(word in text for word in (CONFIGURATION, POLICY, "predicates")):
                    inside = f"ConfigMap {_name(document)}, key {key}"
                    yield from _search(_parsed(text, inside), inside, depth - 1)
        case {"schedulerConfig": dict(inner)}:  # kube-scheduler-simulator's snapshot
            yield place, {"kind": CONFIGURATION, "apiVersion": "kubescheduler.config.k8s.io/v1", **inner}
        case {"items": list(items)} | list(items):
            for item in items:
                yield from _search(item, place, depth - 1)


def _parsed(text: str, place: str) -> list[Any]:
    try:
        return read_documents(text.encode(errors="replace"), place)
    except InputError:
        # Other programs' files mention a policy too, and need not be YAML.
        if CONFIGURATION in text or "predicates" in text:
            raise
        return []


def _name(document: Manifest) -> str:
    metadata = document.get("metadata")
    return str(metadata.get("name", "")) if isinstance(metadata, dict) else ""


def _absence(document: Any) -> str:
    wanted = f"a {CONFIGURATION} or a {POLICY}"
    match document:
        case {"kind": "ConfigMap"}:
            return f"no key of ConfigMap {_name(document)} holds {wanted}"
        case {"items": list()} | list():
            return f"nothing in the list is {wanted}, or a ConfigMap that holds one"
        case {"kind": kind}:
            return f"kind: the configuration must be {wanted}, not {str(kind)[:60]!r}"
        case dict():
            return f"kind: Required value: the configuration must be {wanted}"
    return f"the configuration must be {wanted}, in JSON or YAML"
