"""A matrix as a blob. Stored blobs must stay readable: add fields only at the end, with defaults."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from scheduling.engine.arrays import Ints, Rows
from scheduling.engine.attempt import FilterColumn, Matrix, Preemption, ScoreColumn
from scheduling.engine.lazy_names import NamesByIndex
from scheduling.engine.verdict import Finding
from scheduling.kube.manifest import Manifest
from scheduling.services.attempts.fault_types import stored_fault
from scheduling.services.attempts.name_sets import NOT_SHARED, StoredNames
from scheduling.services.attempts.packing import Bits, Numbers, Packer, Unpacker, damaged

_MOST_VICTIMS = 2**22


class _Finding(Struct, array_like=True):
    faults: list[tuple[str, bool, dict[str, Any], str]]
    failed: Bits
    codes: Numbers  # like the operands, only of the nodes that fail
    operands: dict[str, Numbers]
    types: list[str] = []  # the class of each fault, or of all if they are alike; formats 1 and 2 lack it


class _Filter(Struct, array_like=True):
    plugin: str
    skipped: bool
    findings: list[_Finding]
    asked: list[Bits]  # one mask, or none


class _Score(Struct, array_like=True):
    plugin: str
    weight: int
    raw: Numbers
    normalized: Numbers | None  # None where it equals `raw`


class _Preemption(Struct, array_like=True):
    node: str
    rule: str
    candidates: int
    rows: Numbers  # each as its distance from the one before
    victim_counts: Numbers
    budget_violations: Numbers
    name_width: int  # of each victim's name that is spelt out
    shared: Bits = False  # the victims that the name set has; the others are spelt out
    places: Numbers = (0, 0, 0)  # in the name set, each as its distance from the one before


class _Header(Struct, array_like=True):
    size: int
    filters: list[_Filter]
    feasible: Bits
    sampled: list[Bits]
    scored: list[Bits]  # none where these are the feasible nodes
    scores: list[_Score]
    preemption: _Preemption | None
    replies: list[Manifest]


class DecodedMatrix(NamedTuple):
    matrix: Matrix
    preemption: Preemption | None
    replies: list[Manifest]


def encode(
    packer: Packer,
    matrix: Matrix,
    preemption: Preemption | None,
    replies: Sequence[Manifest],
    victim_places: Rows | None = None,
) -> bytes:
    size = len(matrix.names)
    filters = [
        _Filter(
            column.plugin,
            column.skipped,
            [_pack_finding(packer, finding) for finding in column.findings],
            [] if column.asked is None else [packer.bits(column.asked)],
        )
        for column in matrix.filters
    ]
    feasible = packer.bits(matrix.feasible)
    sampled = [] if matrix.sampled is None else [packer.bits(matrix.sampled)]
    scored = []
    if len(matrix.scored) != np.count_nonzero(matrix.feasible):
        mask = np.zeros(size, np.bool_)
        mask[matrix.scored] = True
        scored.append(packer.bits(mask))
    scores = [
        _Score(plugin, weight, packer.numbers(raw), None if normalized is raw else packer.numbers(normalized))
        for plugin, weight, raw, normalized in matrix.scores
    ]
    preempting = _pack_preemption(packer, preemption, matrix.names, victim_places) if preemption else None
    return packer.finish(_Header(size, filters, feasible, sampled, scored, scores, preempting, list(replies)))


def decode(blob: bytes | memoryview, name_set: StoredNames) -> DecodedMatrix:
    """Raises DamagedRecord rather than give a matrix that does not hold together."""
    source, names, size = Unpacker(blob), name_set.nodes, len(name_set.nodes)
    header = source.header(_Header)
    if header.size != size:
        raise damaged("it is for another set of nodes")
    filters = []
    for column in header.filters:
        findings = [_unpack_finding(source, column.plugin, finding, size) for finding in column.findings]
        asked = source.bits(column.asked[0], size) if column.asked else None
        filters.append(FilterColumn(column.plugin, findings, column.skipped, asked))
    feasible = source.bits(header.feasible, size)
    sampled = source.bits(header.sampled[0], size) if header.sampled else None
    scored = np.flatnonzero(source.bits(header.scored[0], size) if header.scored else feasible)
    scores = []
    for score in header.scores:
        if abs(score.weight) >= 2**63:
            raise damaged("a weight is out of range")
        raw = source.numbers(score.raw, len(scored))
        normalized = raw if score.normalized is None else source.numbers(score.normalized, len(scored))
        scores.append(ScoreColumn(score.plugin, score.weight, raw, normalized))
    preemption = _unpack_preemption(source, header.preemption, name_set) if header.preemption else None
    source.end()
    return DecodedMatrix(
        Matrix(names, tuple(filters), feasible, sampled, scored, tuple(scores)), preemption, header.replies
    )


def _pack_finding(packer: Packer, finding: Finding) -> _Finding:
    failed = packer.bits(finding.failed)
    one_fault, types = len(finding.faults) == 1, [type(fault).__name__ for fault in finding.faults]
    rows = None if failed or (one_fault and not finding.operands) else finding.failed.nonzero()[0]

    def pack(values: Ints) -> Numbers:
        return packer.numbers(values if rows is None else values.take(rows))

    return _Finding(
        [(fault.reason, fault.unresolvable, fault.data, fault.detail) for fault in finding.faults],
        failed,
        (1, 0, 0) if one_fault else pack(finding.codes),
        {name: pack(values) for name, values in finding.operands.items()},
        types if len(set(types)) > 1 else types[:1],
    )


def _unpack_finding(source: Unpacker, plugin: str, finding: _Finding, size: int) -> Finding:
    failed = source.bits(finding.failed, size)
    rows = np.flatnonzero(failed)

    def unpack(form: Numbers) -> Ints:
        values = np.zeros(size, np.int64)
        values[rows] = source.numbers(form, len(rows))
        return values

    codes = unpack(finding.codes)
    if not _all_within(codes[rows], 1, len(finding.faults)):
        raise damaged("a verdict has no reason")
    operands = {name: unpack(form) for name, form in finding.operands.items()}
    types = cycle(finding.types or [""])
    faults = tuple(stored_fault(next(types), plugin, *fault) for fault in finding.faults)
    return Finding(failed, codes.astype(np.min_scalar_type(len(faults))), faults, operands)


def _pack_preemption(
    packer: Packer, preemption: Preemption, names: tuple[str, ...], places: Rows | None
) -> _Preemption:
    nodes, victims = preemption.candidate_nodes, preemption.all_victims
    rows = nodes.places if isinstance(nodes, NamesByIndex) else np.array([names.index(node) for node in nodes])
    places = np.full(len(victims), NOT_SHARED) if places is None else places
    shared = places != NOT_SHARED
    # The planes lie in the order of these calls.
    return _Preemption(
        preemption.node,
        preemption.rule,
        len(rows),
        packer.numbers(np.diff(rows, prepend=0)),
        packer.numbers(preemption.victim_counts),
        packer.numbers(preemption.budget_violations),
        shared=packer.bits(shared),
        places=packer.numbers(np.diff(places[shared], prepend=0)),
        name_width=packer.texts(map(victims.__getitem__, np.flatnonzero(~shared).tolist())),
    )


def _unpack_preemption(source: Unpacker, stored: _Preemption, names: StoredNames) -> Preemption:
    if not 0 < stored.candidates <= len(names.nodes):
        raise damaged("it has more candidates than nodes")
    forms = (stored.rows, stored.victim_counts, stored.budget_violations)
    steps, counts, violations = (source.numbers(form, stored.candidates) for form in forms)
    rows = np.cumsum(steps)
    if not _all_within(rows, 0, len(names.nodes) - 1):
        raise damaged("a candidate is no node")
    if not _all_within(counts, 0, _MOST_VICTIMS) or counts.sum() > _MOST_VICTIMS:
        raise damaged("its number of victims is impossible")
    nodes = NamesByIndex(names.nodes, rows)
    try:
        nodes.index(stored.node)
    except ValueError:
        raise damaged("its chosen node is no candidate") from None
    victims = _unpack_victims(source, stored, names.victims, int(counts.sum()))
    return Preemption(stored.node, stored.rule, nodes, counts, violations, victims)


def _unpack_victims(source: Unpacker, stored: _Preemption, known: tuple[str, ...], count: int) -> NamesByIndex:
    shared = source.bits(stored.shared, count)
    in_set = np.cumsum(source.numbers(stored.places, int(np.count_nonzero(shared))))
    if not _all_within(in_set, 0, len(known) - 1):
        raise damaged("a victim has no name")
    spelt = source.texts(stored.name_width, count - len(in_set))
    places = np.zeros(count, np.intp)
    places[shared], places[~shared] = in_set, len(known) + np.arange(len(spelt))
    return NamesByIndex((*known, *spelt), places)


def _all_within(values: Ints, least: int, most: int) -> bool:
    return bool(((values >= least) & (values <= most)).all())
