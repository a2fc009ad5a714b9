"""The small pieces that sentences are made of."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import TypeVar

from scheduling.kube.node import HOSTNAME
from scheduling.kube.quantity import format_amount, is_bytes

T = TypeVar("T")
_BINARY_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))
_LONGEST_EXACT = len("1536Mi")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def agreeing(number: int, singular: str, plural: str) -> str:
    return singular if number == 1 else plural


def listing(items: Sequence[str], limit: int = 3, total: int | None = None, joint: str = "and") -> str:
    """Returns `a, b and 4 more`. `total` is how many there are, when `items` holds only the first of them."""
    return "".join(listing_parts(items, limit, total, joint))


def listing_parts(items: Sequence[T], limit: int, total: int | None, joint: str) -> Iterator[T | str]:
    shown: list[T | str] = list(items[:limit])
    if rest := (len(items) if total is None else total) - len(shown):
        shown.append(f"{rest:,} more")
    for position, item in enumerate(shown):
        yield from ("" if not position else f" {joint} " if position == len(shown) - 1 else ", ", item)


def sentences(*parts: str) -> str:
    """Joins the parts that are not empty, each with a full stop. None is capitalised: many start with a name."""
    return " ".join(part if part.endswith(".") else f"{part}." for part in parts if part)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def domain_noun(topology_key: str) -> str:
    """Returns what to call one domain of a topology key, such as `zone`."""
    return "node" if topology_key == HOSTNAME else topology_key.rpartition("/")[2]


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


@lru_cache(maxsize=4096)
def show_amount(resource: str, amount: int) -> str:
    """Formats an amount, exactly where that is readable. Patches use `format_amount`, which is always exact."""
    exact = format_amount(resource, amount)
    if resource == "cpu" and amount >= 100_000:
        return f"{amount / 1000:,.3f}".rstrip("0").rstrip(".")
    if not is_bytes(resource) or amount == 0:
        return exact
    if amount < 1024:
        return counted(amount, "byte")
    if len(exact) <= _LONGEST_EXACT and (exact.endswith(("Mi", "Gi", "Ti", "Pi")) or len(exact) <= len("500M")):
        return exact
    suffix, size = next(unit for unit in _BINARY_UNITS if amount >= unit[1])
    return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix


def amount_of(resource: str, amount: int) -> str:
    return f"{show_amount(resource, amount)} {resource_name(resource)}"


def not_evaluated_notes(gaps: Iterable[str]) -> list[str]:
    return [f"Not evaluated: {gap}" for gap in islice(gaps, 20)]
