"""Writing the matrices of many attempts. Attempts that share a matrix share its row."""

import zlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from scheduling.engine.attempt import Matrix, Preemption
from scheduling.engine.memo import Memo
from scheduling.kube.manifest import Manifest
from scheduling.models import Cluster, NodeSet, StoredMatrix
from scheduling.services import bulk
from scheduling.services.attempts import matrix_format
from scheduling.services.attempts.name_sets import NameSet, NameSetBuilder
from scheduling.services.attempts.packing import Packer

# Packing between every two attempts drives each job's code out of the processor's caches.
_PACKED_TOGETHER = 16


class _Packed(NamedTuple):
    name_set: NameSet
    blob: bytes


class MatrixBatch:
    def __init__(self, name_sets: NameSetBuilder) -> None:
        self._name_sets, self._packer = name_sets, Packer()
        self._waiting: list[tuple[Matrix, Preemption | None, Sequence[Manifest]]] = []
        self._packed: list[_Packed] = []
        self._places: WeakKeyDictionary[Matrix, tuple[Preemption | None, int]] = WeakKeyDictionary()
        self._rejections = Memo(16)

    def add(self, matrix: Matrix, preemption: Preemption | None, replies: Sequence[Manifest]) -> int:
        """Returns the place of its id in what `store` returns."""
        known = None if replies else self._places.get(matrix)
        if known and known[0] is preemption:
            return known[1]
        place = len(self._packed) + len(self._waiting)
        self._waiting.append((matrix, preemption, replies))
        if not replies:
            self._places[matrix] = (preemption, place)
        if len(self._waiting) >= _PACKED_TOGETHER:
            self._pack_waiting()
        return place

    def store(self, cluster: Cluster) -> list[int]:
        self._pack_waiting()
        distinct = dict.fromkeys(self._packed)
        name_sets = dict(packed.name_set for packed in distinct)
        set_ids = dict(NodeSet.objects.filter(cluster=cluster, digest__in=name_sets).values_list("digest", "id"))
        for digest in name_sets.keys() - set_ids.keys():
            set_ids[digest] = NodeSet.objects.create(cluster=cluster, digest=digest, data=name_sets[digest]).id
        rows = [(cluster.id, set_ids[name_set.digest], blob) for name_set, blob in distinct]
        ids = bulk.insert_for_ids(StoredMatrix, ("cluster_id", "node_set_id", "data"), rows)
        id_of = dict(zip(distinct, ids, strict=True))
        return [id_of[packed] for packed in self._packed]

    def _pack_waiting(self) -> None:
        self._packed += [self._pack(*each) for each in self._waiting]
        self._waiting = []

    def _pack(self, matrix: Matrix, preemption: Preemption | None, replies: Sequence[Manifest]) -> _Packed:
        name_set, victim_places = self._name_sets.name(matrix.names, preemption)

        def encode() -> tuple[Matrix, bytes]:  # holding the matrix keeps the ids in its key valid
            return matrix, matrix_format.encode(self._packer, matrix, preemption, replies, victim_places)

        key = None if preemption or replies else _rejection_key(matrix)
        return _Packed(name_set, (self._rejections.get(key, encode) if key else encode())[1])


def checksum_of(matrix: Matrix) -> int:
    """Returns a checksum of which nodes fit and how they scored. It is stored, so it must not change."""
    return zlib.crc32(matrix.totals.astype("<i8").tobytes(), zlib.crc32(matrix.feasible.tobytes()))


def _rejection_key(matrix: Matrix) -> Hashable:
    """Returns a key that is equal for matrices in which the very same findings rule out every node."""
    if len(matrix.scored) or matrix.feasible.any() or matrix.sampled is not None:
        return None
    if any(column.asked is not None for column in matrix.filters):
        return None
    return len(matrix.names), *((c.plugin, c.skipped, *map(id, c.findings)) for c in matrix.filters)
