"""Filters that have no topic of their own, such as extenders and custom plugins."""

from functools import partial
from typing import Any

import numpy as np

from scheduling.diagnosis.cause import Cause
from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.stages import Description, Stage
from scheduling.engine.arrays import Mask
from scheduling.engine.verdict import Fault
from scheduling.text.references import Text, quoted


def plain_cause(stage: Stage[Any], context: DiagnosisContext, among: Mask, row: int) -> Cause:
    """Names the plugin, and repeats its failure on the closest node."""
    failure, count = context.failures(row, stage)[0], int(np.count_nonzero(among))
    key, title = (stage.category[0], failure.plugin), f"Rejected by {failure.plugin}"
    there = Text(context.node(row), ": ", context.describe(failure, row).text)
    if count == 1:
        return Cause.of(key, title, Text(f"{failure.plugin} rejects ", there))
    return Cause.of(key, title, f"{failure.plugin} rejects the last {count:,} nodes", Text("On ", there))


OTHER = Stage(
    "other",
    1000,
    (Fault,),
    lambda failure, pod, node: Description(quoted(failure.fault.reason)),
    category=("other", "Another filter"),
    passing_nodes="pass the other filters",
    obstacle="other filters",
    distance=30,
)
TOPICS = (Topic(OTHER, partial(plain_cause, OTHER)),)
