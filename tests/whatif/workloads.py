"""Workloads as people type them, clusters as they are exported, and the commands run on both."""

import json
from copy import deepcopy
from typing import NamedTuple

from schedviz.cli import main
from tests.engine.manifests import container, obj, pod


class Answer(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def nodes(self):
        """Where each pod's last attempt put it."""
        return {attempt["pod"].removeprefix("default/"): attempt["node"] for attempt in self.json["attempts"]}

    @property
    def what_if(self):
        return self.json["what_if"]


def commands(tmp_path, capsys):
    """Runs a command in this process. A list among its arguments becomes a List file, and a dict a file of its own."""

    def run(command, *arguments, output="json"):
        words = []
        for argument in arguments:
            if not isinstance(argument, str):
                path = tmp_path / f"{len(words)}.json"
                path.write_text(
                    json.dumps(argument if isinstance(argument, dict) else {"kind": "List", "items": argument})
                )
                argument = str(path)
            words.append(argument)
        try:
            status = main([command, *words, "--output", output])
        except SystemExit as exit:
            status = exit.code
        return Answer(status, *capsys.readouterr())

    return run


def exported(*manifests):
    served = deepcopy(list(manifests))
    for each in served:
        each["metadata"]["uid"] = f"{each['kind']}-{each['metadata']['name']}"
    return served


def template(app, cpu="1", image="app:1", **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container(image=image, cpu=cpu)], **spec}}


def workload(kind, name, pod_template=None, **spec):
    selecting = {} if kind == "Job" else {"selector": {"matchLabels": {"app": name}}}
    spec = {**selecting, "template": pod_template or template(name), **spec}
    return obj("batch/v1" if kind == "Job" else "apps/v1", kind, name, "default", spec=spec)


def owned(manifest, kind, name, api_version="apps/v1"):
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def pod_from(pod_template, name, on):
    return pod(name, labels=pod_template["metadata"]["labels"], nodeName=on, **pod_template["spec"])


def running_deployment(name, hosts, pod_template=None, **spec):
    """With its ReplicaSet, and a pod on each of the hosts."""
    deployment = workload("Deployment", name, pod_template, replicas=len(hosts), **spec)
    hashed = deepcopy(deployment["spec"]["template"])
    hashed["metadata"]["labels"]["pod-template-hash"] = "old"
    replica_set = workload("ReplicaSet", f"{name}-old", hashed, replicas=len(hosts))
    replica_set["spec"]["selector"] = {"matchLabels": hashed["metadata"]["labels"]}
    pods = [
        owned(pod_from(hashed, f"{name}-old-{n}", host), "ReplicaSet", f"{name}-old") for n, host in enumerate(hosts)
    ]
    return [deployment, owned(replica_set, "Deployment", name), *pods]


def running_daemon_set(name, hosts, pod_template=None, **spec):
    daemon_set = workload("DaemonSet", name, pod_template, **spec)
    made = daemon_set["spec"]["template"]
    return [daemon_set, *(owned(pod_from(made, f"{name}-on-{host}", host), "DaemonSet", name) for host in hosts)]


def rolling(surge, unavailable):
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
