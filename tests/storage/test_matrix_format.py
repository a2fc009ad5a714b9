import random
from contextlib import suppress

import numpy as np
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduling.engine.attempt import FilterColumn, Matrix, Preemption, ScoreColumn
from scheduling.engine.verdict import Finding, OnlyNodes
from scheduling.kube.errors import DamagedRecord
from scheduling.services.attempts import matrix_format
from scheduling.services.attempts.name_sets import NOT_SHARED, StoredNames
from scheduling.services.attempts.packing import Packer

RANGES = [(7, 7), (0, 100), (-200, 55), (250, 505), (0, 256), (-(2**40), 2**40), (-(2**63), 2**63 - 1)]
SHARED_VICTIMS = ("shop/victim-4", "shop/gone", "shop/victim-0", "shop/victim-1")


def encode(matrix, preemption, replies):
    victims = preemption.all_victims if preemption else ()
    places = [SHARED_VICTIMS.index(name) if name in SHARED_VICTIMS else NOT_SHARED for name in victims]
    return matrix_format.encode(Packer(), matrix, preemption, replies, np.array(places, np.intp))


def decode(blob, nodes):
    return matrix_format.decode(blob, StoredNames(nodes, SHARED_VICTIMS))


def random_record(seed, size):
    chance = np.random.default_rng(seed)

    def mask():
        return chance.random(size) < chance.choice([0, 0.1, 0.5, 1])

    def numbers(count):
        least, most = RANGES[chance.integers(len(RANGES))]
        return chance.integers(least, most, count, np.int64, endpoint=True) & -(1 << int(chance.choice([0, 0, 20])))

    def finding():
        faults = tuple(
            OnlyNodes(f"why {n}", n % 2 == 0, "x", only=[f"{n}é\0"]) for n in range(chance.choice([1, 3, 300]))
        )
        codes = (chance.integers(1, len(faults), size, endpoint=True) * mask()).astype(np.uint16)
        return Finding(
            codes != 0, codes, faults, {name: numbers(size) for name in ("free", "used")[: chance.integers(3)]}
        )

    def score(name):
        raw = numbers(len(scored))
        return ScoreColumn(name, 3, raw, raw if chance.random() < 0.5 else numbers(len(scored)))

    names = tuple(f"node-{n:05}" for n in range(size))
    filters = tuple(
        FilterColumn(name, [finding() for _ in range(chance.integers(3))], name == "A", mask() if name == "C" else None)
        for name in "ABC"
    )
    feasible, sampled = mask(), mask() if chance.random() < 0.5 else None
    scored = np.flatnonzero(feasible if sampled is None else feasible & sampled)
    hosts = [names[row] for row in chance.permutation(size)[: chance.integers(5)]]
    counts = chance.integers(1, 4, len(hosts)).tolist()
    victims = [f"shop/victim-{n}" for n in range(sum(counts))]
    preemption = (
        Preemption(hosts[-1], "rule", hosts, np.array(counts), np.ones(len(hosts), int), victims) if hosts else None
    )
    return Matrix(names, filters, feasible, sampled, scored, (score("S"), score("T"))), preemption, [{"verb": "filter"}]


def plain(matrix, preemption, replies):
    def listed(array):
        return None if array is None else array.tolist()

    return (
        [(column.plugin, column.skipped, listed(column.asked), listed(column.failed)) for column in matrix.filters],
        [list(matrix.failures(row)) for row in range(len(matrix.names))],
        [listed(array) for array in (matrix.feasible, matrix.sampled, matrix.scored, matrix.totals)],
        [(plugin, weight, listed(raw), listed(normalized)) for plugin, weight, raw, normalized in matrix.scores],
        preemption
        and (preemption.node, preemption.victims, preemption.candidates, preemption.budget_violations.tolist()),
        replies,
    )


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.sampled_from([0, 1, 7, 8, 9, 70, 600]))
def test_any_matrix_comes_back_the_same(seed, size):
    record = random_record(seed, size)

    assert plain(*decode(encode(*record), record[0].names)) == plain(*record)


def test_a_blob_that_is_cut_or_altered_is_refused():
    record = random_record(1, 9)
    blob, names = encode(*record), record[0].names

    for place in range(0, len(blob), max(1, len(blob) // 150)):
        with pytest.raises(DamagedRecord):
            decode(blob[:place], names)
        with suppress(DamagedRecord):  # a few bits of a frame carry nothing
            altered = blob[:place] + bytes([blob[place] ^ 4]) + blob[place + 1 :]
            assert plain(*decode(altered, names)) == plain(*record)
    with pytest.raises(DamagedRecord, match="another set of nodes"):
        decode(blob, names[1:])
    with pytest.raises(DamagedRecord, match="newer schedviz"):
        decode(b"\2" + blob[1:], names)


def test_nonsense_under_a_good_checksum_is_refused_or_usable():
    chance, refused, rounds = random.Random(0), 0, 600
    records = [random_record(seed, 9) for seed in range(12)]
    bodies = [zstandard.decompress(encode(*record)[1:]) for record in records]
    for _ in range(rounds):
        body = bytearray(chance.choice(bodies))
        body[chance.choice([chance.randrange(len(body)), -chance.randrange(1, 300) % len(body)])] = chance.choice(
            b"0129-\xff"
        )
        try:
            plain(*decode(b"\1" + zstandard.compress(body), records[0][0].names))
        except DamagedRecord:
            refused += 1
    assert 0 < refused < rounds


def test_constant_columns_take_no_room():
    everywhere, hundreds = np.ones(5000, np.bool_), np.full(5000, 100)
    names = tuple(map(str, range(5000)))
    matrix = Matrix(names, (), everywhere, None, np.arange(5000), (ScoreColumn("S", 1, hundreds * 0, hundreds),))

    assert len(encode(matrix, None, [])) < 100
