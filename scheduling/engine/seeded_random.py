"""Seeded random numbers that are the same on every machine and release, so that a replay breaks ties alike."""

import hashlib

from scheduling.engine.arrays import Rows

MIN_SEED, MAX_SEED = -(2**63), 2**63 - 1  # what a stored attempt can hold


def draw(seed: int, subject: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{subject}".encode(), digest_size=8).digest())


def pick(seed: int, subject: str, rows: Rows) -> int:
    return int(rows[draw(seed, subject) % len(rows)])
