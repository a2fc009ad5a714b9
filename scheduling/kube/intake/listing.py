"""What a file is made of."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from scheduling.kube.manifest import Manifest


class Listing(NamedTuple):
    """A list that is read item by item. kubectl writes `items` before `kind`, so `head`, which holds the
    list's other fields, is complete only once the items have been used up."""

    items: Iterable[Any]
    head: Manifest


class JsonText(Struct, gc=False):
    """Well-formed JSON, left undecoded so that only the wanted fields need be built."""

    data: bytes
