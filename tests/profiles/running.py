"""Short ways to write a configuration and to run it."""

import json
import re
from pathlib import Path

from scheduling.engine.release import release_for
from scheduling.kube.objects import parse_object
from scheduling.profiles import SchedulerSpec, build_scheduler
from tests.engine.manifests import snapshot_of

MANUAL = Path(__file__).parents[2] / "docs" / "profiles-and-plugins.md"


def configuration(*profiles, **fields):
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return {**header, "profiles": list(profiles), **fields}


def plugin_set(*enabled, disabled=()):
    """Each is a name, or a name and a weight."""
    entries = [
        {"name": entry} if isinstance(entry, str) else {"name": entry[0], "weight": entry[1]} for entry in enabled
    ]
    return {"enabled": entries, "disabled": [{"name": name} for name in disabled]}


def with_args(plugin, **args):
    return {"pluginConfig": [{"name": plugin, "args": args}]}


def scheduler_of(document=None, algorithm=None, version="1.34", seed=0, ignore_unknown=False, **options):
    return build_scheduler(SchedulerSpec.of(document, algorithm, ignore_unknown), release_for(version), seed, **options)


def judge(scheduler, pending, *manifests):
    return scheduler.schedule(parse_object(pending), snapshot_of(*manifests))


def reasons(attempt):
    """By node, for those that are rejected."""
    matrix = attempt.matrix
    found = {name: [failure.fault.reason for failure in matrix.failures(row)] for row, name in enumerate(matrix.names)}
    return {name: texts for name, texts in found.items() if texts}


def write_cluster(folder, *manifests):
    path = folder / "cluster.json"
    path.write_text(json.dumps({"kind": "List", "items": manifests}))
    return path


def write_examples(folder):
    """The files that the manual shows."""
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", MANUAL.read_text(), re.S):
        (folder / name).write_text(text)
