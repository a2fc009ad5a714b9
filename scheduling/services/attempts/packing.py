"""Blobs: a version byte, then one checksummed zstd frame that holds a JSON header and planes of bytes.

An integer array is cut into as few planes as its range needs, and a constant one into none.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
import numpy as np
import zstandard

from scheduling.engine.arithmetic import extremes
from scheduling.engine.arrays import Array, Ints, Mask
from scheduling.kube.errors import DamagedRecord
from scheduling.services.bulk import json_bytes
from scheduling.text.references import Span, Text

T = TypeVar("T")
Bits = bool | None  # a constant mask, or None for one that has a plane
Numbers = tuple[int, int, int]  # the least value, the low bits that no value adds to it, and the planes

_StoredText = tuple[str, list[Span]]
VERSION = 1
_MOST_BYTES = 1 << 28
_WIDEST_TEXT = 1 << 16
_OWN_BLOCK_BYTES = 1024  # a shorter plane would not pay for a code table of its own


def damaged(why: object) -> DamagedRecord:
    return DamagedRecord(f"The stored record of this attempt is damaged ({why}). Explain the pod again.")


class Packer:
    """Makes one blob after another."""

    def __init__(self) -> None:
        # Planes seldom repeat themselves, so a search for short matches only costs time.
        effort = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=12, write_checksum=1)
        self._compressor = zstandard.ZstdCompressor(compression_params=effort)
        self._planes: list[bytes] = []

    def bits(self, mask: Mask) -> Bits:
        count = np.count_nonzero(mask)
        if count in (0, len(mask)):
            return bool(count)
        self._planes.append(np.packbits(mask).tobytes())
        return None

    def numbers(self, values: Array) -> Numbers:
        if not len(values):
            return 0, 0, 0
        least, most = extremes(values)
        if least == most:
            return least, 0, 0
        if most - least < 256:
            plane = values.astype(np.uint8)
            self._planes.append((plane - (least & 255) if least else plane).tobytes())
            return least, 0, 1
        offsets = (values.astype(np.int64, copy=False) - least).view(np.uint64)
        used = int(np.bitwise_or.reduce(offsets))
        shift = (used & -used).bit_length() - 1
        width = (used.bit_length() - shift + 7) // 8
        self._planes += [(offsets >> np.uint64(shift + 8 * n)).astype(np.uint8).tobytes() for n in range(width)]
        return least, shift, width

    def texts(self, values: Iterable[str]) -> int:
        """Packs strings, each padded to the width of the longest, and returns that width."""
        padded = np.array([value.encode() for value in values], np.bytes_)
        self._planes.append(padded.tobytes())
        return padded.itemsize

    def finish(self, header: object) -> bytes:
        planes, self._planes = self._planes, []
        text = json_bytes(header)
        parts = [len(text).to_bytes(4, "little") + text, *planes]
        if not planes:
            return bytes([VERSION]) + self._compressor.compress(parts[0])
        stream = self._compressor.compressobj(size=sum(map(len, parts)))
        pieces = [bytes([VERSION])]
        for part in parts:
            pieces.append(stream.compress(part))
            if len(part) >= _OWN_BLOCK_BYTES and part is not parts[-1]:
                pieces.append(stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
        return b"".join([*pieces, stream.flush()])


class Unpacker:
    """Reads a blob's planes in the order in which they were packed. Raises DamagedRecord."""

    def __init__(self, blob: bytes | memoryview) -> None:
        version, frame = bytes(blob[:1]), bytes(blob[1:])
        if version != bytes([VERSION]):
            raise damaged("it has an unknown format; a newer schedviz may have written it")
        try:
            if not 0 <= zstandard.frame_content_size(frame) <= _MOST_BYTES:
                raise damaged("its size is impossible")
            self._data = zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise damaged(error) from None
        self._offset = 0

    def header(self, form: type[T]) -> T:
        length = int.from_bytes(self._take(4).tobytes(), "little")
        try:
            return msgspec.json.decode(self._take(length).tobytes(), type=form, dec_hook=unpack_text)
        except (ValueError, RecursionError) as error:
            raise damaged(error) from None

    def bits(self, constant: Bits, size: int) -> Mask:
        if constant is not None:
            return np.full(size, constant)
        return np.unpackbits(self._take((size + 7) // 8), count=size).view(np.bool_)

    def numbers(self, form: Numbers, size: int) -> Ints:
        least, shift, width = form
        if not (-(2**63) <= least < 2**63 and shift >= 0 and width >= 0 and shift + 8 * (width - 1) < 64):
            raise damaged("a column is out of range")
        offsets = np.zeros(size, np.uint64)
        for n in range(width):
            offsets |= self._take(size).astype(np.uint64) << np.uint64(shift + 8 * n)
        return offsets.view(np.int64) + least

    def texts(self, width: int, size: int) -> list[str]:
        if not 0 < width <= _WIDEST_TEXT:
            raise damaged("a name is out of range")
        return [text.decode(errors="replace") for text in self._take(width * size).view(f"S{width}").tolist()]

    def end(self) -> None:
        if self._offset != len(self._data):
            raise damaged("it is too long")

    def _take(self, size: int) -> Array:
        if self._offset + size > len(self._data):
            raise damaged("it is cut short")
        self._offset += size
        return np.frombuffer(self._data, np.uint8, size, self._offset - size)


def unpack(blob: bytes | memoryview, form: type[T]) -> T:
    """Reads a blob that is only a header."""
    unpacker = Unpacker(blob)
    value = unpacker.header(form)
    unpacker.end()
    return value


def unpack_text(form: type, stored: Any) -> Text:
    """Reads what `bulk.json_bytes` wrote, or the plain string of formats 1 and 2."""
    return (
        Text.from_spans(stored, None)
        if isinstance(stored, str)
        else Text.from_spans(*msgspec.convert(stored, _StoredText))
    )
