"""Features that a pod needs of the kubelet."""

from collections.abc import Iterator
from functools import partial

from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.other import plain_cause
from scheduling.engine.arrays import Mask
from scheduling.engine.plugins.node_declared_features import MissingFeatures
from scheduling.text.references import Piece, Text
from scheduling.text.words import listing


def _next_steps(context: DiagnosisContext, among: Mask) -> Iterator[Piece]:
    row = context.analysis.closest(1, among)[0]
    missing = listing(context.failures(row, FEATURES)[0].fault.features)
    yield Text(f"Enable {missing} in the kubelet of ", context.node(row), ", and restart that kubelet.")


FEATURES = Stage(
    "features",
    60,
    (MissingFeatures,),
    lambda failure, pod, node: Description(f"its kubelet does not declare {listing(failure.fault.features)}"),
    category=("features", "Node features"),
    passing_nodes="have the features that it needs",
    obstacle="missing features",
    distance=50,
)
TOPICS = (Topic(FEATURES, partial(plain_cause, FEATURES), next_steps=_next_steps),)
