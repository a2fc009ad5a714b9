"""The messages of cluster-autoscaler's grpcplugin.Expander, with the scheduling fields of core/v1 Pod and Node.

On the wire only numbers and types count, so a server that was built from upstream's definitions reads these.
"""

from functools import cache
from types import MappingProxyType
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from scheduling.kube.manifest import Manifest

METHOD = "/grpcplugin.Expander/BestOptions"
_PACKAGE = "grpcplugin"
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = ("string", "bytes", "bool", "int32", "int64")
_REQUIRED, _PREFERRED = (
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
)
_RESOURCE_LISTS = ("requests", "limits", "overhead", "capacity", "allocatable")

# Message: {field: (number, type)}. []T is repeated, and {}T is a map from strings.
_MESSAGES = MappingProxyType(
    {
        "BestOptionsRequest": {"options": (1, "[]Option"), "nodeMap": (2, "{}Node"), "nodeBytesMap": (3, "{}bytes")},
        "BestOptionsResponse": {"options": (1, "[]Option")},
        "Option": {
            "nodeGroupId": (1, "string"),
            "nodeCount": (2, "int32"),
            "debug": (3, "string"),
            "pod": (4, "[]Pod"),
            "podBytes": (5, "[]bytes"),
        },
        "Quantity": {"string": (1, "string")},
        "ObjectMeta": {
            "name": (1, "string"),
            "namespace": (3, "string"),
            "uid": (5, "string"),
            "labels": (11, "{}string"),
            "annotations": (12, "{}string"),
            "ownerReferences": (13, "[]OwnerReference"),
        },
        "OwnerReference": {
            "kind": (1, "string"),
            "name": (3, "string"),
            "uid": (4, "string"),
            "apiVersion": (5, "string"),
            "controller": (6, "bool"),
        },
        "Node": {"metadata": (1, "ObjectMeta"), "spec": (2, "NodeSpec"), "status": (3, "NodeStatus")},
        "NodeSpec": {"unschedulable": (4, "bool"), "taints": (5, "[]Taint")},
        "NodeStatus": {"capacity": (1, "{}Quantity"), "allocatable": (2, "{}Quantity")},
        "Taint": {"key": (1, "string"), "value": (2, "string"), "effect": (3, "string")},
        "Pod": {"metadata": (1, "ObjectMeta"), "spec": (2, "PodSpec")},
        "PodSpec": {
            "volumes": (1, "[]Volume"),
            "containers": (2, "[]Container"),
            "nodeSelector": (7, "{}string"),
            "hostNetwork": (11, "bool"),
            "affinity": (18, "Affinity"),
            "schedulerName": (19, "string"),
            "initContainers": (20, "[]Container"),
            "tolerations": (22, "[]Toleration"),
            "priorityClassName": (24, "string"),
            "priority": (25, "int32"),
            "runtimeClassName": (29, "string"),
            "preemptionPolicy": (31, "string"),
            "overhead": (32, "{}Quantity"),
            "topologySpreadConstraints": (33, "[]Spread"),
            "resources": (40, "Resources"),
        },
        "Volume": {"name": (1, "string"), "volumeSource": (2, "VolumeSource")},
        "VolumeSource": {"persistentVolumeClaim": (10, "ClaimSource")},
        "ClaimSource": {"claimName": (1, "string"), "readOnly": (2, "bool")},
        "Container": {
            "name": (1, "string"),
            "image": (2, "string"),
            "ports": (6, "[]Port"),
            "resources": (8, "Resources"),
            "restartPolicy": (24, "string"),
        },
        "Port": {
            "hostPort": (2, "int32"),
            "containerPort": (3, "int32"),
            "protocol": (4, "string"),
            "hostIP": (5, "string"),
        },
        "Resources": {"limits": (1, "{}Quantity"), "requests": (2, "{}Quantity")},
        "Toleration": {
            "key": (1, "string"),
            "operator": (2, "string"),
            "value": (3, "string"),
            "effect": (4, "string"),
            "tolerationSeconds": (5, "int64"),
        },
        "Affinity": {
            "nodeAffinity": (1, "NodeAffinity"),
            "podAffinity": (2, "PodAffinity"),
            "podAntiAffinity": (3, "PodAffinity"),
        },
        "NodeAffinity": {_REQUIRED: (1, "NodeSelector"), _PREFERRED: (2, "[]NodePreference")},
        "NodeSelector": {"nodeSelectorTerms": (1, "[]NodeTerm")},
        "NodePreference": {"weight": (1, "int32"), "preference": (2, "NodeTerm")},
        "NodeTerm": {"matchExpressions": (1, "[]Requirement"), "matchFields": (2, "[]Requirement")},
        "Requirement": {"key": (1, "string"), "operator": (2, "string"), "values": (3, "[]string")},
        "PodAffinity": {_REQUIRED: (1, "[]PodTerm"), _PREFERRED: (2, "[]PodPreference")},
        "PodPreference": {"weight": (1, "int32"), "podAffinityTerm": (2, "PodTerm")},
        "PodTerm": {
            "labelSelector": (1, "Selector"),
            "namespaces": (2, "[]string"),
            "topologyKey": (3, "string"),
            "namespaceSelector": (4, "Selector"),
        },
        "Selector": {"matchLabels": (1, "{}string"), "matchExpressions": (2, "[]Requirement")},
        "Spread": {
            "maxSkew": (1, "int32"),
            "topologyKey": (2, "string"),
            "whenUnsatisfiable": (3, "string"),
            "labelSelector": (4, "Selector"),
            "minDomains": (5, "int32"),
            "nodeAffinityPolicy": (6, "string"),
            "nodeTaintsPolicy": (7, "string"),
            "matchLabelKeys": (8, "[]string"),
        },
    }
)


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{_PACKAGE}.{name}"))


def object_message(manifest: Manifest) -> Any:
    """Converts a Pod or a Node to its protobuf message."""
    return json_format.ParseDict(
        _as_protobuf_has_it(manifest), message_class(manifest["kind"])(), ignore_unknown_fields=True
    )


def _as_protobuf_has_it(value: Any, key: str = "") -> Any:
    """Reshapes JSON for protobuf, where a quantity is a message and a volume's source is a field of its own."""
    if isinstance(value, list):
        return [_as_protobuf_has_it(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    if key in _RESOURCE_LISTS:
        return {resource: {"string": quantity} for resource, quantity in value.items()}
    if key == "volumes":
        return {"name": value["name"], "volumeSource": value}
    return {name: _as_protobuf_has_it(item, name) for name, item in value.items()}


@cache
def _pool() -> descriptor_pool.DescriptorPool:
    file = descriptor_pb2.FileDescriptorProto(name="expander.proto", package=_PACKAGE, syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            if kind.startswith("{}"):
                entry = message.nested_type.add(name=f"{field[0].upper()}{field[1:]}Entry")
                entry.options.map_entry = True
                _add_field(entry, "key", 1, "string")
                _add_field(entry, "value", 2, kind[2:])
                kind = f"[]{name}.{entry.name}"
            _add_field(message, field, number, kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: int, kind: str) -> None:
    field = message.field.add(name=name, number=number)
    field.label = _Field.LABEL_REPEATED if kind.startswith("[]") else _Field.LABEL_OPTIONAL
    kind = kind.removeprefix("[]")
    if kind in _SCALARS:
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = _Field.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
