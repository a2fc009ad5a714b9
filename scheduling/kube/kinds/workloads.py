"""The built-in kinds that make pods."""

from functools import partial

from scheduling.kube.kinds.kind import Kind, Lookup
from scheduling.kube.manifest import Manifest, section
from scheduling.kube.schema.common import SELECTOR, metadata
from scheduling.kube.schema.fields import Field, ListOf, Record
from scheduling.kube.schema.pod import CLAIM_TEMPLATE, TEMPLATE
from scheduling.kube.schema.scalars import (
    CONDITION_STATUS,
    COUNT,
    COUNT_OR_PERCENTAGE,
    FLAG,
    LABELS,
    TEXT,
    TIME,
    one_of,
)

_STRATEGY = Record(
    type=TEXT, rollingUpdate=Record(maxSurge=COUNT_OR_PERCENTAGE, maxUnavailable=COUNT_OR_PERCENTAGE, partition=COUNT)
)


_JOB_SPEC = Record(
    parallelism=COUNT,
    completions=COUNT,
    completionMode=one_of("NonIndexed", "Indexed"),
    suspend=FLAG,
    selector=SELECTOR,
    template=TEMPLATE,
    needs=("template",),
)


def _workload(**spec: Field) -> Record:
    """Returns a workload's schema. The template is optional, as default spreading needs only the selector."""
    return Record(
        metadata=metadata("deployment.kubernetes.io/revision"),
        spec=Record({"selector": SELECTOR, "template": TEMPLATE, **spec}),
        status=Record(replicas=COUNT, desiredNumberScheduled=COUNT, currentRevision=TEXT, updateRevision=TEXT),
        needs=("spec",),
    )


def _default_workload(workload: Manifest, _: Lookup) -> None:
    spec = workload["spec"]
    if workload["kind"] != "Job":
        spec.setdefault("replicas", 1)
    elif "parallelism" not in spec:
        spec["parallelism"] = 1
        spec.setdefault("completions", 1)
    labels = section(spec, "template", "metadata", "labels")
    if workload["kind"] == "ReplicationController" and labels and not spec.get("selector"):
        spec["selector"] = dict(labels)


_kind = partial(Kind, template=("spec", "template"), read_by="none", set_defaults=_default_workload)
KINDS = (
    _kind(
        "",
        "ReplicationController",
        "replicationcontrollers",
        _workload(replicas=COUNT, selector=LABELS),
        short_name="rc",
        read_by="selected",
    ),
    _kind("apps", "ReplicaSet", "replicasets", _workload(replicas=COUNT), short_name="rs", read_by="selected"),
    _kind(
        "apps",
        "StatefulSet",
        "statefulsets",
        _workload(
            replicas=COUNT,
            updateStrategy=_STRATEGY,
            podManagementPolicy=TEXT,
            ordinals=Record(start=COUNT),
            volumeClaimTemplates=ListOf(CLAIM_TEMPLATE),
        ),
        short_name="sts",
        read_by="selected",
    ),
    _kind("apps", "DaemonSet", "daemonsets", _workload(updateStrategy=_STRATEGY), short_name="ds", set_defaults=None),
    _kind(
        "apps",
        "Deployment",
        "deployments",
        _workload(replicas=COUNT, strategy=_STRATEGY, paused=FLAG),
        short_name="deploy",
    ),
    _kind(
        "batch",
        "Job",
        "jobs",
        Record(
            metadata=metadata(),
            spec=_JOB_SPEC,
            status=Record(
                active=COUNT,
                succeeded=COUNT,
                completionTime=TIME,
                conditions=ListOf(Record(type=TEXT, status=CONDITION_STATUS)),
            ),
            needs=("spec",),
        ),
    ),
    _kind(
        "batch",
        "CronJob",
        "cronjobs",
        Record(
            metadata=metadata(),
            spec=Record(
                suspend=FLAG,
                jobTemplate=Record(metadata=Record(labels=LABELS), spec=_JOB_SPEC, needs=("spec",)),
                needs=("jobTemplate",),
            ),
            needs=("spec",),
        ),
        short_name="cj",
        template=("spec", "jobTemplate", "spec", "template"),
        set_defaults=None,
    ),
)
