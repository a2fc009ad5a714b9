"""Seeded chance that is the same on every machine and in every release, so that a replay breaks ties alike."""

import hashlib


def draw(seed: int, subject: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}:{subject}".encode(), digest_size=8).digest())
