"""`simulate --output json`. A preemption lists the victims on every candidate node, which is most of the output."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Raw, structs
from msgspec.json import encode

from scheduling.diagnosis.documents import AttemptOutcome, ChosenPreemption
from scheduling.engine.arrays import Array, Rows
from scheduling.engine.attempt import Attempt, Preemption
from scheduling.engine.lazy_names import NamesByIndex

_OPENING = b'{"attempts":['


class _EncodedNames:
    """The names of one long list as JSON strings, each with the punctuation around it."""

    def __init__(self, before: bytes, after: bytes) -> None:
        self._before, self._after = before, after
        self._names: Sequence[str] = ()
        self._encoded: Array = np.zeros(0, object)
        self._count = 0

    def of(self, names: Sequence[str], places: Rows) -> Array:
        if names is not self._names:
            self._names, self._count = names, 0
        if added := self._names[self._count :]:
            if len(self._names) > len(self._encoded):
                self._encoded = np.resize(self._encoded, 2 * len(self._names))
            self._encoded[self._count : len(self._names)] = [self._before + encode(n) + self._after for n in added]
            self._count = len(self._names)
        return self._encoded.take(places)


class SimulationJson:
    """Writes each attempt as its `AttemptOutcome` when it is made, since a wave of preemptions can fill gigabytes."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._has_begun = write, False
        self._nodes = _EncodedNames(b"],", b":[")
        self._first_victims, self._further_victims = _EncodedNames(b"", b""), _EncodedNames(b",", b"")

    def add(self, attempt: Attempt) -> None:
        self._write(b"," if self._has_begun else _OPENING)
        self._has_begun, preemption = True, attempt.preemption
        if preemption is None or (candidates := self._candidates(preemption)) is None:
            self._write(encode(AttemptOutcome.of(attempt)))
            return
        outcome = AttemptOutcome(attempt.pod.key, attempt.outcome, attempt.node, attempt.message, None)
        entry = structs.asdict(ChosenPreemption(preemption.node, preemption.victims)) | {"candidates": Raw(candidates)}
        self._write(encode(structs.asdict(outcome) | {"preemption": entry}))

    def finish(self, more: Mapping[str, object]) -> None:
        """Ends the list of attempts, and adds these fields."""
        rest = b"," + encode(more).removeprefix(b"{") if more else b"}"
        self._write((b"" if self._has_begun else _OPENING) + b"]" + rest + b"\n")

    def _candidates(self, preemption: Preemption) -> bytes | None:
        """Returns the JSON of `preemption.candidates`, or None for one that a plugin made in another way."""
        nodes, victims, counts = preemption.candidate_nodes, preemption.all_victims, preemption.victim_counts
        if not (isinstance(nodes, NamesByIndex) and isinstance(victims, NamesByIndex) and counts.all()):
            return None
        starts = np.cumsum(counts) - counts
        at_node, pieces = starts + np.arange(len(nodes)), np.empty(len(nodes) + len(victims) + 1, object)
        is_further = np.ones(len(victims), np.bool_)
        is_further[starts] = False
        further = np.flatnonzero(is_further)
        pieces[at_node] = self._nodes.of(nodes.names, nodes.places)
        pieces[at_node + 1] = self._first_victims.of(victims.names, victims.places.take(starts))
        at_further = further + np.repeat(np.arange(1, len(nodes) + 1), counts - 1)
        pieces[at_further] = self._further_victims.of(victims.names, victims.places.take(further))
        pieces[0], pieces[-1] = b"{" + pieces[0].removeprefix(b"],"), b"]}"
        return b"".join(pieces.tolist())
