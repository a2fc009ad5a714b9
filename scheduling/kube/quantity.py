"""Exact parsing and formatting of resource quantities.

The API server rounds every quantity up to a thousandth, so thousandths are exact integers.
An *amount* is what the scheduler counts: millicores for CPU, whole units for the rest.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache
from types import MappingProxyType
from typing import Literal, NamedTuple

from scheduling.kube.errors import InputError

LARGEST = 2**63 - 1
_BINARY = MappingProxyType({"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60})
_DECIMAL = MappingProxyType({"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18})
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))", re.A
)
_WHOLE = re.compile(r"(\d{1,40})(\w*)", re.A)
_THOUSANDTHS_IN = MappingProxyType(
    {suffix: 1000 * size for suffix, size in _BINARY.items()}
    | {suffix: 10 ** (power + 3) for suffix, power in _DECIMAL.items() if power >= -3}
)
_BYTE_UNIT = re.compile(r"([\d.]+)\s*([kmgtpe])(i?)b?", re.I)


class QuantityError(InputError):
    pass


def exact(text: str) -> Fraction:
    found = _QUANTITY.fullmatch(text.strip())
    if not found:
        raise QuantityError(f"{text[:40]!r} is not a quantity; {_advice(text)}")
    number, exponent, suffix = found.groups()
    if suffix in _BINARY:
        return Fraction(number) * _BINARY[suffix]
    return Fraction(number) * Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])


@lru_cache(maxsize=8192)
def thousandths(text: str) -> int:
    if (whole := _WHOLE.fullmatch(text)) and whole[2] in _THOUSANDTHS_IN:  # a tenth of the cost of fractions
        return int(whole[1]) * _THOUSANDTHS_IN[whole[2]]
    return math.ceil(exact(text) * 1000)


def to_amount(resource: str, count_of_thousandths: int) -> int:
    return min(LARGEST, count_of_thousandths if resource == "cpu" else -(-count_of_thousandths // 1000))


def amount(resource: str, text: str) -> int:
    return to_amount(resource, thousandths(text))


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def format_amount(resource: str, value: int) -> str:
    """Formats an amount as the shortest usual quantity that is exact, so it is valid in a manifest."""
    if resource == "cpu":
        return str(value // 1000) if value % 1000 == 0 else f"{value}m"
    if not value or not is_bytes(resource):
        return str(value)
    units = {**_BINARY, **{suffix: 10**power for suffix, power in _DECIMAL.items() if power >= 0}}
    return min((f"{value // size}{suffix}" for suffix, size in units.items() if value % size == 0), key=len)


class Quantity(NamedTuple):
    """A quantity that remembers its notation, since the API server's messages keep it."""

    thousandths: int = 0
    notation: Literal["decimal", "binary", "exponent"] = "decimal"
    written: str = ""  # if the API server takes it for canonical already, as it does 4e0 and 1.500

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, text: str) -> "Quantity":
        count, found = thousandths(text), _QUANTITY.fullmatch(text)
        if not found or found[3] in _BINARY:
            return cls(count, "binary")
        whole, _, fraction = found[1].lstrip("+0").partition(".")
        scale = (int(found[2]) if found[2] else _DECIMAL[found[3]]) - len(fraction)
        is_kept = whole and scale % 3 == 0 and scale >= -3 and not (whole + fraction).endswith("000")
        return cls(count, "exponent" if found[2] else "decimal", text if is_kept else "")

    def plus(self, other: "Quantity", times: int = 1) -> "Quantity":
        """Adds in this one's notation, or in the other's if this is zero."""
        return Quantity(self.thousandths + times * other.thousandths, (self if self.thousandths else other).notation)

    def __str__(self) -> str:
        """Returns the canonical form: the largest suffix that leaves a whole number."""
        if self.written:
            return self.written
        number, power = self.thousandths, -3
        if self.notation == "binary" and number % 1000 == 0 and number >= 1024 * 1000:
            *_, suffix = "", *(each for each, size in _BINARY.items() if number // 1000 % size == 0)
            return f"{number // 1000 // _BINARY.get(suffix, 1)}{suffix}"
        while number % 1000 == 0 and power < (18 if number else 0):
            number, power = number // 1000, power + 3
        if self.notation == "exponent":
            return f"{number}e{power}" if power else str(number)
        return f"{number}{next(suffix for suffix, each in _DECIMAL.items() if each == power)}"


def _advice(text: str) -> str:
    if unit := _BYTE_UNIT.fullmatch(text.strip()):
        number, letter = unit[1], unit[2].upper()
        return f"write {number}{letter}i for powers of 1024, or {number}{letter.replace('K', 'k')} for powers of 1000"
    return "write a number with an optional suffix, such as 250m, 2 or 512Mi"
