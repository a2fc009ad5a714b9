"""What is kept of each kind. A field that is not named here never leaves this package."""

from collections.abc import Iterator
from functools import cache
from types import MappingProxyType

from scheduling.kube.intake.common_schema import NODE_SELECTOR, SELECTOR, TAINTS, TOLERATIONS, metadata
from scheduling.kube.intake.device_schema import DEVICE_SCHEMAS
from scheduling.kube.intake.fields import Field, ListOf, MapOf, Record
from scheduling.kube.intake.pod_schema import (
    ACCESS_MODES,
    BETA_STORAGE_CLASS,
    CLAIM_SPEC,
    CLAIM_TEMPLATE,
    DISKS,
    POD,
    PREEMPTION_POLICY,
    TEMPLATE,
    VOLUME_MODE,
)
from scheduling.kube.intake.scalars import (
    CONDITION_STATUS,
    COUNT,
    COUNT_OR_PERCENTAGE,
    FLAG,
    INT64,
    LABELS,
    PROSE,
    QUANTITIES,
    QUANTITY,
    TEXT,
    TEXTS,
    TIME,
    one_of,
    whole,
)
from scheduling.kube.node import CLUSTER_API_OWNER

DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
CONFIG_MAP_KEYS = MappingProxyType(
    {"cluster-autoscaler-status": "status", "cluster-autoscaler-priority-expander": "priorities"}
)

_NODE = Record(
    metadata=metadata(
        CLUSTER_API_OWNER, "cluster.x-k8s.io/owner-kind", "scheduler.alpha.kubernetes.io/preferAvoidPods"
    ),
    spec=Record(unschedulable=FLAG, taints=TAINTS),
    status=Record(
        capacity=QUANTITIES,
        allocatable=QUANTITIES,
        conditions=ListOf(Record(type=TEXT, status=CONDITION_STATUS, reason=TEXT, lastHeartbeatTime=TIME)),
        images=ListOf(Record(names=TEXTS, sizeBytes=whole(-INT64, INT64))),
        nodeInfo=Record(kubeletVersion=TEXT),
        declaredFeatures=TEXTS,
    ),
)
_VOLUME_SPEC = Record(
    DISKS,
    capacity=QUANTITIES,
    accessModes=ACCESS_MODES,
    storageClassName=TEXT,
    volumeAttributesClassName=TEXT,
    volumeMode=VOLUME_MODE,
    claimRef=Record(namespace=TEXT, name=TEXT, uid=TEXT),
    nodeAffinity=Record(required=NODE_SELECTOR),
    csi=Record(driver=TEXT, volumeHandle=TEXT, needs=("driver", "volumeHandle")),
    local=Record(path=TEXT),
    hostPath=Record(path=TEXT),
)
_TOPOLOGY_TERM = Record(matchLabelExpressions=ListOf(Record(key=TEXT, values=TEXTS, needs=("key", "values"))))
_LIMIT = Record(
    type=TEXT, default=QUANTITIES, defaultRequest=QUANTITIES, min=QUANTITIES, max=QUANTITIES, needs=("type",)
)
_STRATEGY = Record(
    type=TEXT,
    rollingUpdate=Record(maxSurge=COUNT_OR_PERCENTAGE, maxUnavailable=COUNT_OR_PERCENTAGE, partition=COUNT),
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
    """One that is there only for its selector, which drives the default spreading, may lack a template."""
    return Record(
        metadata=metadata("deployment.kubernetes.io/revision"),
        spec=Record({"selector": SELECTOR, "template": TEMPLATE, **spec}),
        status=Record(replicas=COUNT, desiredNumberScheduled=COUNT, currentRevision=TEXT, updateRevision=TEXT),
        needs=("spec",),
    )


SCHEMAS = MappingProxyType(
    {
        "Node": _NODE,
        "Pod": POD,
        "Namespace": Record(metadata=metadata()),
        "PersistentVolume": Record(metadata=metadata(BETA_STORAGE_CLASS), spec=_VOLUME_SPEC, status=Record(phase=TEXT)),
        "PersistentVolumeClaim": Record(
            metadata=metadata(
                BETA_STORAGE_CLASS, "pv.kubernetes.io/bind-completed", "volume.kubernetes.io/selected-node"
            ),
            spec=CLAIM_SPEC,
            status=Record(phase=TEXT),
        ),
        "StorageClass": Record(
            metadata=metadata(*DEFAULT_CLASS),
            provisioner=TEXT,
            volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
            allowedTopologies=ListOf(_TOPOLOGY_TERM),
            needs=("provisioner",),
        ),
        "CSINode": Record(
            metadata=metadata("storage.alpha.kubernetes.io/migrated-plugins"),
            spec=Record(
                drivers=ListOf(Record(name=TEXT, topologyKeys=TEXTS, allocatable=Record(count=COUNT), needs=("name",)))
            ),
        ),
        "CSIDriver": Record(metadata=metadata(), spec=Record(storageCapacity=FLAG, preventPodSchedulingIfMissing=FLAG)),
        "CSIStorageCapacity": Record(
            metadata=metadata(),
            storageClassName=TEXT,
            nodeTopology=SELECTOR,
            capacity=QUANTITY,
            maximumVolumeSize=QUANTITY,
            needs=("storageClassName",),
        ),
        "VolumeAttachment": Record(
            metadata=metadata(),
            spec=Record(attacher=TEXT, nodeName=TEXT, source=Record(persistentVolumeName=TEXT)),
            status=Record(attached=FLAG),
        ),
        "PriorityClass": Record(
            metadata=metadata(), value=whole(), globalDefault=FLAG, preemptionPolicy=PREEMPTION_POLICY
        ),
        "PodDisruptionBudget": Record(
            metadata=metadata(),
            spec=Record(
                selector=SELECTOR,
                minAvailable=COUNT_OR_PERCENTAGE,
                maxUnavailable=COUNT_OR_PERCENTAGE,
                unhealthyPodEvictionPolicy=TEXT,
            ),
            status=Record(
                disruptionsAllowed=COUNT,
                disruptedPods=MapOf(TEXT, TIME),
                currentHealthy=COUNT,
                desiredHealthy=COUNT,
                expectedPods=COUNT,
            ),
        ),
        "Service": Record(metadata=metadata(), spec=Record(selector=LABELS)),
        "ReplicationController": _workload(replicas=COUNT, selector=LABELS),
        "ReplicaSet": _workload(replicas=COUNT),
        "StatefulSet": _workload(
            replicas=COUNT,
            updateStrategy=_STRATEGY,
            podManagementPolicy=TEXT,
            ordinals=Record(start=COUNT),
            volumeClaimTemplates=ListOf(CLAIM_TEMPLATE),
        ),
        "DaemonSet": _workload(updateStrategy=_STRATEGY),
        "Deployment": _workload(replicas=COUNT, strategy=_STRATEGY, paused=FLAG),
        "Job": Record(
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
        "CronJob": Record(
            metadata=metadata(),
            spec=Record(
                suspend=FLAG,
                jobTemplate=Record(metadata=Record(labels=LABELS), spec=_JOB_SPEC, needs=("spec",)),
                needs=("jobTemplate",),
            ),
            needs=("spec",),
        ),
        "LimitRange": Record(metadata=metadata(), spec=Record(limits=ListOf(_LIMIT))),
        "RuntimeClass": Record(
            metadata=metadata(),
            overhead=Record(podFixed=QUANTITIES),
            scheduling=Record(nodeSelector=LABELS, tolerations=TOLERATIONS),
        ),
        "ConfigMap": Record(
            metadata=metadata(), data=Record(dict.fromkeys(CONFIG_MAP_KEYS.values(), PROSE), free_keys=True)
        ),
        **DEVICE_SCHEMAS,
    }
)


@cache
def kept_keys() -> tuple[frozenset[str], frozenset[str]]:
    """The name of every field that some schema keeps, and of those that are maps whose keys are all kept."""

    def fields(part: Field) -> Iterator[tuple[str, Field]]:
        if isinstance(part, ListOf):
            yield from fields(part.item)
        elif isinstance(part, Record):
            for key, inner in part.fields.items():
                yield from ((key, inner), *fields(inner))

    kept = [entry for schema in SCHEMAS.values() for entry in fields(schema)]
    maps = frozenset(key for key, part in kept if isinstance(part, MapOf))
    return frozenset({"apiVersion", "kind", "items", *(key for key, _ in kept)}), maps
