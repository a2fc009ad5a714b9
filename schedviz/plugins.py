"""The public Python API: write a scheduler plugin, and try it on an export. It needs no Django.

docs/profiles-and-plugins.md describes it.
"""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from scheduling.diagnosis.diagnoser import Diagnoser
from scheduling.diagnosis.documents import explained
from scheduling.diagnosis.held_nodes import HeldNodes
from scheduling.engine.release import choose_release
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.profiles import SchedulerSpec, build_scheduler
from scheduling.profiles.out_of_tree.api import Plugin, Verdict
from scheduling.profiles.out_of_tree.objects import Cluster, Node, Pod, PodTemplate
from scheduling.text.references import as_json
from scheduling.whatif.scenario import WhatIf
from scheduling.whatif.unapplied import take_unapplied
from schedviz.cli.paths import document_at
from schedviz.cli.shared import AllowedExtenders, read_paths

__all__ = ["Cluster", "InputError", "Node", "Plugin", "Pod", "PodTemplate", "Verdict", "explain", "read_cluster"]


def explain(
    *paths: str | PathLike[str],
    config: str | PathLike[str] | dict[str, Any] | None = None,
    registry: Mapping[str, type[Plugin]] | None = None,
    kube_version: str | None = None,
    seed: int = 0,
) -> list[dict[str, Any]]:
    """Returns the attempts that `schedviz explain -o json` prints. Raises InputError where that exits with 2.

    `config` is a file or its content. It enables plugins of `registry` by name, as it does installed ones.
    """
    scheduler, snapshot = read_cluster(*paths, config=config, registry=registry, kube_version=kube_version, seed=seed)
    diagnoser, pods = Diagnoser(scheduler, snapshot), list(snapshot.pending.values())
    return [
        as_json(explained(attempt, diagnoser.diagnose(attempt), diagnoser.nodes(attempt)))
        for attempt in HeldNodes(scheduler, snapshot).explain(pods)
    ]


def read_cluster(
    *paths: str | PathLike[str],
    config: str | PathLike[str] | dict[str, Any] | None = None,
    registry: Mapping[str, type[Plugin]] | None = None,
    kube_version: str | None = None,
    seed: int = 0,
) -> tuple[Scheduler, Snapshot]:
    """Returns what `explain` works on, with the pods of unapplied workloads. Both are only for `plan_scale_up`."""
    spec = SchedulerSpec.of(config if config is None or isinstance(config, dict) else document_at(fspath(config)))
    export = read_paths([fspath(path) for path in paths], kube_version)
    export.require_nodes()
    snapshot = Snapshot(export.objects)
    release = choose_release(kube_version, None, snapshot.nodes.nodes).release
    scheduler = build_scheduler(spec, release, seed, connect=AllowedExtenders(), registry=registry)
    WhatIf(scheduler, snapshot, take_unapplied(export, snapshot))
    return scheduler, snapshot
