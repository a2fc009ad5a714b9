"""Exports of a chosen size, for tests that need a run to take a while."""

import json


def export(nodes, pending, placed=0, prefix="pod"):
    """Nodes of 4 CPUs. No two pending pods are alike, and every other one asks for more than a node has."""

    def node(number):
        name = f"node-{number}"
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "uid": name, "labels": {"kubernetes.io/hostname": name}},
            "status": {"allocatable": {"cpu": "4", "memory": "64Gi", "pods": "110"}},
        }

    def pod(name, millicores, **spec):
        container = {"name": "main", "image": "app", "resources": {"requests": {"cpu": f"{millicores}m"}}}
        container["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "shop", "uid": name, "creationTimestamp": "2025-01-01T00:00:00Z"},
            "spec": {"containers": [container], **spec},
        }

    items = [node(number) for number in range(nodes)]
    items += [pod(f"{prefix}-placed-{n}", 10, nodeName=f"node-{n % nodes}") for n in range(placed)]
    items += [pod(f"{prefix}-{n}", 5000 + n if n % 2 else 1 + n) for n in range(pending)]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()
