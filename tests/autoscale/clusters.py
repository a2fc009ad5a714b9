"""Node groups and backlogs for tests."""

from scheduling.autoscale.expanders import Option
from scheduling.autoscale.groups import NodeGroup
from scheduling.kube.objects import parse_object
from tests.engine.manifests import node, obj, pod
from tests.whatif.workloads import owned

POOL = "cloud.google.com/gke-nodepool"
GIB = 2**30
CLOSED = node("control", taints=[{"key": "control", "effect": "NoSchedule"}])


def group(name, cpu="4", memory="16Gi", labels=None, **fields):
    return {"name": name, "template": node("template", cpu, memory, labels), **fields}


def groups(*entries):
    return "--node-groups", {"groups": list(entries)}


def replicas(name, count, cpu="1", memory="64Mi", **spec):
    made = (pod(f"{name}-{n}", cpu, memory, {"app": name}, **spec) for n in range(count))
    return [owned(each, "Job", name) for each in made]


def config_map(name, **data):
    return obj("v1", "ConfigMap", name, "kube-system", data=data)


def option(name, count=1, pods=1, cpu="4", memory="16Gi", requested=None, status=None, **of_group):
    made = [parse_object(pod(f"p{n}")) for n in range(pods)]
    template = parse_object(node(name, cpu, memory, status=status))
    return Option(NodeGroup(name, **of_group), template, count, made, requested or {})


def kept(narrowed):
    return [each.group.name for each in narrowed.kept]


def steps(answer):
    return [(step["group"], step["nodes"], len(step["pods"])) for step in answer.json["steps"]]


def reasons(answer):
    return {entry["pod"].removeprefix("default/"): entry["reasons"] for entry in answer.json["not_helped"]}
