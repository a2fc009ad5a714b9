"""Text that knows which objects it names, so that pages can link them and redaction can hide them."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NoReturn, Union

import msgspec
from msgspec import Struct

from scheduling.kube.objects import KubeObject
from scheduling.kube.workloads import WorkloadRef
from scheduling.text.words import capitalised, listing_parts

Span = tuple[int, int, str]  # where a part starts and ends, and the kind of its object or another mark


class ObjectRef(Struct, frozen=True):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, kind: str, key: str) -> "ObjectRef":
        namespace, _, name = key.rpartition("/")
        return cls(kind, namespace, name)

    @classmethod
    def to_workload(cls, ref: WorkloadRef) -> "ObjectRef":
        return cls(ref.qualified_kind, ref.namespace, ref.name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Quote(Struct, frozen=True):
    """Words that are not ours, such as a scheduler's or an extender's. They may name any object."""

    words: str

    def __str__(self) -> str:
        return self.words


class Command(Struct, frozen=True):
    """A command that we advise, which pages show as code. In plain text, backticks can set it off from its sentence."""

    words: str
    in_backticks: bool = False

    def __str__(self) -> str:
        return f"`{self.words}`" if self.in_backticks else self.words


class Break(Struct, frozen=True):
    """Separates the items of a text that is shown as a list. In plain text it is a space."""

    def __str__(self) -> str:
        return " "


# What a span has in place of an object's kind.
_QUOTE, _BREAK, _COMMAND, _COMMAND_IN_BACKTICKS = "", "-", "$", "`"
Part = str | ObjectRef | Quote | Command | Break
Piece = Union[Part, KubeObject, "Text"]


class Text:
    """Our own words, references, quotes and commands, in order: `Text("held by ", pod)`.

    A plain string is taken for our own words, so it must not name an object of another namespace than the pod's.
    """

    __slots__ = ("_stored", "parts")
    parts: tuple[Part, ...]

    def __init__(self, *pieces: Piece) -> None:
        parts: list[Part] = []
        for piece in pieces:
            if isinstance(piece, Text):
                parts += piece.parts
            elif not isinstance(piece, Part):
                parts.append(ObjectRef(piece.kind, piece.namespace, piece.name))
            elif piece:
                parts.append(piece)
        self.parts = tuple(parts)
        self._stored: tuple[str, list[Span]] | None = None

    @classmethod
    def join(cls, separator: Part, pieces: Iterable[Piece]) -> "Text":
        """Joins the pieces that are not empty."""
        return cls(*[part for piece in pieces if piece for part in (separator, piece)][1:])

    @classmethod
    def listing(cls, items: Sequence[Piece], limit: int = 3, total: int | None = None, joint: str = "and") -> "Text":
        return cls(*listing_parts(items, limit, total, joint))

    @classmethod
    def sentences(cls, *pieces: Piece) -> "Text":
        """Joins the pieces that are not empty, each with a full stop."""
        texts = filter(None, map(cls, pieces))
        return cls.join(" ", (text if str(text.parts[-1]).endswith(".") else text + "." for text in texts))

    @classmethod
    def from_spans(cls, plain: str, spans: Iterable[Span] | None) -> "Text":
        """Rebuilds stored text. Formats 1 and 2 have no spans, so their text counts as one quote."""
        if spans is None:
            return cls(Quote(plain))
        pieces: list[Piece] = []
        done = 0
        for start, end, kind in spans:
            pieces += (plain[done:start], _part_of(kind, plain[start:end]))
            done = end
        return cls(*pieces, plain[done:])

    def with_spans(self) -> tuple[str, list[Span]]:
        """Returns the plain text and its spans, as they are stored. Alike pods share texts, so they are kept."""
        if self._stored is None:
            plain, spans = "", []
            for part in self.parts:
                if isinstance(part, str):
                    plain += part
                else:
                    start, plain = len(plain), plain + str(part)
                    spans.append((start, len(plain), _kind_of(part)))
            self._stored = plain, spans
        return self._stored

    def items(self) -> list["Text"]:
        """Splits it at its breaks."""
        groups = groupby(self.parts, lambda part: isinstance(part, Break))
        return [Text(*parts) for is_break, parts in groups if not is_break] or [self]

    def names_of(self, kind: str) -> list[str]:
        """Returns the objects of that kind that it refers to."""
        return [str(part) for part in self.parts if isinstance(part, ObjectRef) and part.kind == kind]

    @property
    def word_count(self) -> int:
        return len(str(self).split())

    def capitalised(self) -> "Text":
        first = self.parts[0] if self.parts else ""
        if isinstance(first, ObjectRef | Command | Break):
            return self
        return Text(capitalised(first) if isinstance(first, str) else Quote(capitalised(first.words)), *self.parts[1:])

    def __contains__(self, piece: Piece) -> bool:
        """Returns whether it was built from this object or clause."""
        wanted = Text(piece).parts
        return any(self.parts[start : start + len(wanted)] == wanted for start in range(len(self.parts)))

    def __add__(self, other: Piece) -> "Text":
        return Text(self, other)

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def __repr__(self) -> str:
        return f"Text{self.parts!r}"

    def __format__(self, spec: str) -> NoReturn:
        raise TypeError("An f-string would drop the references. Build a Text, or use !s where the text is shown.")


def _kind_of(part: ObjectRef | Quote | Command | Break) -> str:
    if isinstance(part, Command):
        return _COMMAND_IN_BACKTICKS if part.in_backticks else _COMMAND
    return part.kind if isinstance(part, ObjectRef) else _BREAK if isinstance(part, Break) else _QUOTE


def _part_of(kind: str, words: str) -> Part:
    if kind in (_COMMAND, _COMMAND_IN_BACKTICKS):
        return Command(words) if kind == _COMMAND else Command(words[1:-1], in_backticks=True)
    return Break() if kind == _BREAK else Quote(words) if kind == _QUOTE else ObjectRef.of(kind, words)


def with_command(before: Piece, command: str, after: Piece = "") -> Text:
    """Returns advice that names a command. One that does not end the text is set off by backticks."""
    return Text(before, Command(command, in_backticks=bool(after)), after)


def quoted(words: str) -> Text:
    return Text(Quote(words)) if words else Text()


def as_json(result: object) -> Any:
    """Converts a result to the plain values that commands print and the API sends."""
    return msgspec.to_builtins(result, enc_hook=str)
