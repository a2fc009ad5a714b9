"""Parses an object by full validation, or a pod as a replica of one that was validated. Both give the same result.

Full validation (`trimming`) takes anything and reports every error. It also learns which fields this input has.
"""

from typing import Any
from weakref import WeakValueDictionary

from msgspec import DecodeError, Struct, json

from scheduling.intake.duplicate_keys import may_repeat_a_key
from scheduling.intake.json_stream import decode, encoded
from scheduling.intake.known_fields import KnownFields
from scheduling.intake.listing import JsonText
from scheduling.intake.replicas import Outline, Outliner
from scheduling.intake.timestamps import newest_time
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.manifest import Manifest
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.schema.common import OWNERS
from scheduling.kube.schema.fields import FieldError, FieldPath, Record
from scheduling.kube.schema.scalars import LABELS
from scheduling.kube.shape import Shape
from scheduling.kube.trimming import trim
from scheduling.kube.typos import typo_advice

_LABELLING = Record(labels=LABELS, ownerReferences=OWNERS)
# Building the replicas' decoder costs about as much as fully validating this many pods.
VALIDATED_BEFORE_BUILDING = 40


class Parsed(Struct, gc=False):
    object: KubeObject
    served: bool  # by an API server, which has admitted it already
    version: int  # its resourceVersion, or 0
    newest: str  # the latest timestamp in it, or empty


class ObjectParser:
    """Parses objects. It learns the input's fields and gets faster as it goes, so use one for a whole input."""

    def __init__(self) -> None:
        self.pods = PodParser()
        self._known_fields = KnownFields()
        self._validated_pods, self._built_with = 0, -1
        self._outliner: Outliner | None = None
        # The first shape with each body, and all shapes by that one's digest and their labelling.
        self._bodies: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
        self._shapes: WeakValueDictionary[tuple[str, bytes], Shape] = WeakValueDictionary()

    def parse(self, written: bytes | Manifest, kind: str) -> Parsed | None:
        """Parses one item of an API server's list or watch. Returns None if it does not affect scheduling."""
        parsed = self.parse_fast(written, kind)
        if parsed is None:
            manifest = decode(JsonText(written), kind) if isinstance(written, bytes) else written
            parsed = self.parse_validating(manifest, kind) if isinstance(manifest, dict) else None
        return parsed

    def parse_validating(
        self, manifest: Manifest, kind: str, warn: Warn | None = None, on_typo: Warn | None = None
    ) -> Parsed | None:
        trimmed = trim(manifest, kind, warn, self._known_fields.learn, on_typo)
        if trimmed is None:
            return None
        if isinstance(found := parse_object(trimmed, self.pods), Pod):
            self._build_when_due()
        metadata = manifest["metadata"]
        version = str(metadata.get("resourceVersion") or "")
        return _parsed(found, version, metadata.get("creationTimestamp"), newest_time(manifest))

    def parse_fast(self, written: bytes | Manifest, listed_as: str) -> Parsed | None:
        """Parses a plainly written pod. Returns None for anything else, and for a pod that needs a warning."""
        if self._outliner is None or listed_as not in ("", "Pod"):
            return None
        data = written if isinstance(written, bytes) else written.get("kind", listed_as) == "Pod" and encoded(written)
        if not data or (outline := self._outliner.outline(data, listed_as)) is None:
            return None
        like = self._bodies.get(outline.body)
        try:
            pod = self._pod_like(like, outline) if like else self._first_of_its_body(outline, data)
        except (FieldError, InputError, DecodeError, UnicodeDecodeError, RecursionError):
            return None  # full validation says what is wrong
        return _parsed(pod, outline.version, outline.created, outline.newest)

    def _pod_like(self, like: Shape, outline: Outline) -> Pod:
        key = like.digest, outline.labelling
        if (shape := self._shapes.get(key)) is None:
            own = _LABELLING.conform(_decoded(outline.metadata), (), _refuse_typo)
            shape = self._shapes[key] = self.pods.relabelled(like, own.get("labels", {}), own.get("ownerReferences"))
        return outline.pod(shape)

    def _first_of_its_body(self, outline: Outline, data: bytes) -> Pod:
        trimmed = trim(_decoded(data), "Pod", _refuse)
        assert trimmed is not None
        pod = self.pods.parse(trimmed)
        if pod.extras == outline.extras:
            self._bodies[outline.body] = pod.shape.base or pod.shape
        return pod

    def _build_when_due(self) -> None:
        self._validated_pods += 1
        if self._validated_pods % VALIDATED_BEFORE_BUILDING == 0 and self._built_with != self._known_fields.learnt:
            self._built_with, self._outliner = self._known_fields.learnt, Outliner(self._known_fields)


def _decoded(data: bytes) -> Any:
    value = json.decode(data)
    if may_repeat_a_key(data, json.encode(value)):
        _refuse("may repeat a key")
    return value


def _refuse(warning: str) -> None:
    raise FieldError(warning)


def _refuse_typo(path: FieldPath, key: str, value: Any, record: Record) -> None:
    if advice := typo_advice(key, record):
        _refuse(advice)


def _parsed(found: KubeObject, version: str, created: object, newest: str) -> Parsed:
    number = int(version) if version.isdecimal() and len(version) < 40 else 0
    return Parsed(found, bool(found.uid and (version or created)), number, newest)
