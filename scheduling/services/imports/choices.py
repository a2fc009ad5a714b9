"""What a user may say that a doubtful export means, and the refusal that asks them."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Literal, get_args

from msgspec import Struct, to_builtins

from scheduling.services.imports.screening import Doubt, Suspicion
from scheduling.services.runs.context import RunRefused

Mode = Literal["merge", "complete", "replace"]
MODES: tuple[Mode, ...] = get_args(Mode)
MEANINGS: MappingProxyType[Mode, str] = MappingProxyType(
    {
        "merge": "add and update what it has, and close nothing",
        "complete": "close what it lacks, of the kinds and namespaces that it lists",
        "replace": "take it as the whole cluster now, and close everything else",
    }
)
_OFFERED: MappingProxyType[Suspicion, tuple[str, tuple[Mode, ...]]] = MappingProxyType(
    {
        "filtered": ("looks filtered", ("merge", "complete", "replace")),
        "foreign": ("looks like another cluster's", ("replace",)),
        "older": ("looks older than the stored data", ("complete", "replace")),
        "watched": ("is aimed at a watched cluster", ("merge", "complete", "replace")),
    }
)


class ModeChoice(Struct, frozen=True):
    mode: Mode
    meaning: str


class ModeQuestion(Struct, frozen=True):
    """The result of a refused import. Importing into another cluster is always a choice too."""

    looks: Suspicion
    evidence: str
    choices: list[ModeChoice]


def modes_for(doubt: Doubt, has_nodes: bool = True) -> list[Mode]:
    """Returns the modes that the user may choose. An export without nodes cannot replace the whole cluster."""
    return [mode for mode in _OFFERED[doubt.looks][1] if has_nodes or mode != "replace"]


def refusal(doubt: Doubt, cluster: str, modes: Sequence[Mode]) -> RunRefused:
    verdict, choices = _OFFERED[doubt.looks][0], [ModeChoice(mode, MEANINGS[mode]) for mode in modes]
    text = f"Nothing was stored in {cluster}, since the export {verdict}: {doubt.evidence}. "
    text += "Import it under another cluster name"
    if doubt.looks == "older":
        text += ", or undo the later imports and import the oldest first"
    if choices:
        text += ", or import it again with a mode (?mode= in the API, --import-mode for serve): "
        text += "; ".join(f"{choice.mode}, to {choice.meaning}" for choice in choices)
    return RunRefused(f"{text}.", {"refused": to_builtins(ModeQuestion(doubt.looks, doubt.evidence, choices))})
