"""Tells whether a damaged file in a folder or archive can be passed over, or may hold objects that matter."""

import re
from collections.abc import Iterator

from scheduling.intake.unpack import File
from scheduling.kube.kinds import kind_of
from scheduling.kube.manifest import group_of

_SAMPLE_BYTES = 2**20
_NAMED_AS_DATA = re.compile(r"\.(json|jsonl|ya?ml)\b", re.I)
_TYPE_FIELD = re.compile(r"""(kind|apiVersion)["']? *: *["']?([\w./-]+)""")
_POD_OR_NODE_FIELD = re.compile(r"""\b(?:containers|nodeInfo|allocatable)["']? *:""")
_NODES_OR_PODS = re.compile(r"[/\\](?:nodes|pods)(?:[/\\][^/\\]+(?<!-errors))?\.(?:json|ya?ml)(?:\.gz)?$")
_CUSTOM_RESOURCES = re.compile(r"(?:^|[/\\])custom-resources[/\\]")


def sampled(file: File, sample: bytearray) -> File:
    """Returns the same file, wrapped so that its first bytes are copied into `sample` as it is read."""

    def chunks() -> Iterator[bytes]:
        for chunk in file.chunks:
            sample.extend(chunk[: _SAMPLE_BYTES - len(sample)])
            yield chunk

    return file._replace(chunks=chunks())


def bears_on_scheduling(name: str, sample: bytes) -> bool:
    """Guesses whether a file affects scheduling: by its outermost kinds, or else by its fields and its path."""
    text = sample.replace(b"\0", b"").decode(errors="replace")  # without the NULs, UTF-16 reads as ASCII
    if _CUSTOM_RESOURCES.search(name) or not (_NAMED_AS_DATA.search(name) or text.startswith(("{", "apiVersion:"))):
        return False
    if fields := _outermost_type_fields(text):
        kinds = {value.removesuffix("List") for key, value in fields if key == "kind"}
        groups = {group_of(value) for key, value in fields if key == "apiVersion"} or {""}
        known = (kind_of(group, kind) for group in groups for kind in kinds)
        return any(kind and not (kind.only_names or kind.keeps) for kind in known)
    return bool(_POD_OR_NODE_FIELD.search(text)) or is_named_for_nodes_or_pods(name)


def is_named_for_nodes_or_pods(name: str) -> bool:
    return bool(_NODES_OR_PODS.search(name)) and not _CUSTOM_RESOURCES.search(name)


def _outermost_type_fields(text: str) -> list[tuple[str, str]]:
    """Returns the kind and apiVersion fields at the least indented kind. Deeper ones refer to other objects."""
    by_indent: dict[int, list[tuple[str, str]]] = {}
    for line in text.splitlines():
        by_indent.setdefault(len(line) - len(line.lstrip(" -")), []).extend(_TYPE_FIELD.findall(line))
    levels = (fields for _, fields in sorted(by_indent.items()))
    return next((fields for fields in levels if any(k == "kind" and v != "List" for k, v in fields)), [])
