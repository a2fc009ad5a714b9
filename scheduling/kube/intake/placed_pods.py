"""The fast way through the bulk of a large export: pods on nodes, trimmed by msgspec while it decodes them."""

from collections.abc import Callable
from functools import cache
from typing import Literal

import msgspec

from scheduling.kube.intake.common_schema import metadata
from scheduling.kube.intake.fields import Record, Scalar
from scheduling.kube.intake.pod_schema import MIRROR, POD
from scheduling.kube.intake.scalars import TEXT
from scheduling.kube.manifest import Manifest


def decode_placed_pod(data: bytes, listed_as: str) -> Manifest | None:
    """As `POD.conform` would give it, with its resourceVersion. None for anything that needs a closer look."""
    try:
        pod = _decoder()(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    if pod.get("kind", listed_as) == "Pod" and pod["spec"].get("nodeName") and b"\\u0000" not in data:
        return pod
    return None


@cache
def _decoder() -> Callable[[bytes], Manifest]:
    schema = Record(
        POD.fields,
        apiVersion=Scalar(str, Literal["v1"]),
        kind=Scalar(str, Literal["Pod"]),
        metadata=metadata(MIRROR, resourceVersion=TEXT),
        needs=POD.needs,
    )
    return msgspec.json.Decoder(schema.strict_type()).decode
