"""Features that a pod needs of the kubelet."""

from collections.abc import Iterator
from functools import partial

from scheduling.diagnosis.context import DiagnosisContext, Topic
from scheduling.diagnosis.remedy import Remedy, merging
from scheduling.diagnosis.stages import Description, Stage
from scheduling.diagnosis.topics.other import plain_cause
from scheduling.engine.attempt import Failure
from scheduling.engine.plugins.node_declared_features import MissingFeatures
from scheduling.kube.manifest import section
from scheduling.text.words import listing


def _remedies(context: DiagnosisContext, row: int, failure: Failure[MissingFeatures]) -> Iterator[Remedy]:
    node, missing = context.node(row), failure.fault.features
    declared = sorted({*section(node.manifest, "status").get("declaredFeatures", ()), *missing})
    text = f"enable {listing(missing)} in the kubelet of {node.name}"
    edit = merging(node, {"status": {"declaredFeatures": declared}})
    yield Remedy("feature", 8, text, [edit], disruption="That kubelet must restart.")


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
TOPICS = (Topic(FEATURES, partial(plain_cause, FEATURES), _remedies),)
