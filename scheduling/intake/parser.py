"""Parses an object by the fastest of four paths that give the same result.

Full validation (`trimming`) takes anything and reports every error. It also teaches the fast paths which fields this
input has: `bulk`, for objects as an API server writes them, `replicas`, for pods like one already read, and
`pieces`, for other pods.
"""

import re
from collections import Counter
from weakref import WeakValueDictionary

from msgspec import DecodeError, Struct

from scheduling.intake.bulk import BulkTrimmer
from scheduling.intake.json_stream import decode, encoded
from scheduling.intake.known_fields import KnownFields
from scheduling.intake.listing import JsonText
from scheduling.intake.pieces import PieceTrimmer
from scheduling.intake.replicas import Outline, Outliner
from scheduling.intake.timestamps import decode_stamps, newest_time
from scheduling.kube.errors import Warn
from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest
from scheduling.kube.objects import KubeObject, parse_object
from scheduling.kube.pod import Pod, PodParser
from scheduling.kube.shape import Shape
from scheduling.kube.trimming import trim

_KIND = re.compile(rb'"kind" ?: *"(\w+)"')
# Building a kind's decoders costs about as much as fully validating this many objects.
CAREFUL_BEFORE_BUILDING = 40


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
        self._careful = Counter[str]()
        self._built_with: dict[str, int] = {}
        self._trimmers: dict[str, BulkTrimmer] = {}
        self._outliner: Outliner | None = None
        self._pieces = PieceTrimmer(self._known_fields)
        # The first shape with each body, and all shapes by that one's digest and their labelling.
        self._bodies: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
        self._shapes: WeakValueDictionary[tuple[str, bytes], Shape] = WeakValueDictionary()

    def parse(self, written: bytes | Manifest, kind: str) -> KubeObject | None:
        """Parses one item of an API server's list or watch. Returns None if it does not affect scheduling."""
        parsed = self.parse_fast(written, kind)
        if parsed is None:
            manifest = decode(JsonText(written), kind) if isinstance(written, bytes) else written
            parsed = self.parse_validating(manifest, kind) if isinstance(manifest, dict) else None
        return parsed.object if parsed else None

    def parse_validating(self, manifest: Manifest, kind: str, warn: Warn | None = None) -> Parsed | None:
        trimmed = trim(manifest, kind, warn, self._known_fields.learn)
        if trimmed is None:
            return None
        self._build_when_due(trimmed["kind"])
        return _stamped(parse_object(trimmed, self.pods), manifest)

    def parse_fast(self, written: bytes | Manifest, listed_as: str) -> Parsed | None:
        """Parses by a fast path. Returns None if full validation is needed."""
        data = written if isinstance(written, bytes) else self._trimmers and encoded(written)
        if not data:
            return None
        outline = self._outliner.outline(data, listed_as) if self._outliner else None
        if outline is None:
            return self._of_any_kind(data, listed_as)
        like = self._bodies.get(outline.body)
        pod = self._pod_like(like, outline) if like else self._first_of_its_body(outline)
        return _parsed(pod, outline.version, outline.created, outline.newest) if pod else None

    def _pod_like(self, like: Shape, outline: Outline) -> Pod | None:
        key = like.digest, outline.labelling
        if (shape := self._shapes.get(key)) is None:
            if (labelling := self._pieces.labelling(outline.levels)) is None:
                return None
            shape = self._shapes[key] = self.pods.relabelled(like, *labelling)
        return outline.pod(shape)

    def _first_of_its_body(self, outline: Outline) -> Pod | None:
        if (levels := outline.to_trim()) is None or (trimmed := self._pieces.trim(levels)) is None:
            return None
        pod = self.pods.parse(trimmed)
        if pod.extras == outline.extras:
            self._bodies[outline.body] = pod.shape.base or pod.shape
        return pod

    def _of_any_kind(self, data: bytes, listed_as: str) -> Parsed | None:
        named = None if listed_as else _KIND.search(data)  # a wrong guess fails to decode
        trimmer = self._trimmers.get(named[1].decode() if named else listed_as)
        if trimmer is None or (trimmed := trimmer.trim(data, listed_as)) is None:
            return None
        try:
            return _stamped(parse_object(trimmed, self.pods), decode_stamps(data))
        except (DecodeError, UnicodeDecodeError):
            return None

    def _build_when_due(self, kind: str) -> None:
        self._careful[kind] += 1
        due = self._careful[kind] % CAREFUL_BEFORE_BUILDING == 0
        if due and kind in KINDS and self._built_with.get(kind) != self._known_fields.learnt:
            self._built_with[kind] = self._known_fields.learnt
            self._trimmers[kind] = BulkTrimmer(kind, self._known_fields)
            if kind == "Pod":
                self._outliner, self._pieces = Outliner(self._known_fields), PieceTrimmer(self._known_fields)


def _stamped(found: KubeObject, untrimmed: Manifest) -> Parsed:
    metadata = untrimmed["metadata"]
    version = str(metadata.get("resourceVersion") or "")
    return _parsed(found, version, metadata.get("creationTimestamp"), newest_time(untrimmed))


def _parsed(found: KubeObject, version: str, created: object, newest: str) -> Parsed:
    number = int(version) if version.isdecimal() and len(version) < 40 else 0
    return Parsed(found, bool(found.uid and (version or created)), number, newest)
