"""Prints the rules of the ClusterRole that lets a watcher read every kind. `make rbac` writes them into the chart."""

import yaml

from scheduling.kube.kinds import KINDS
from scheduling.kube.manifest import Manifest


def rbac_rules() -> list[Manifest]:
    resources = {("events.k8s.io", tuple[str, ...]()): ["events"]}
    for kind in KINDS.values():
        resources.setdefault((kind.group, kind.only_names), []).append(kind.plural)
    return [
        {"apiGroups": [group], "resources": sorted(plurals), "verbs": ["get", "list", "watch"]}
        | ({"resourceNames": sorted(names)} if names else {})
        for (group, names), plurals in sorted(resources.items())
    ]


if __name__ == "__main__":
    print("# Written by `make rbac`, from scheduling/kube/kinds/.")
    print(yaml.safe_dump(rbac_rules(), default_flow_style=None), end="")
