"""The one way in which commands and the server get a scheduler.

Each kind of configuration is imported when it is met: most runs have none, and `explain` pays for every import.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from scheduling.engine.registry import default_configuration, in_tree_registry
from scheduling.engine.release import Release
from scheduling.engine.scheduler import Scheduler
from scheduling.kube.errors import InputError
from scheduling.profiles.documents import POLICY
from scheduling.profiles.extenders.calls import Connect, ConnectedExtender, never_asking
from scheduling.profiles.extenders.config import ExtenderConfig
from scheduling.profiles.resolution import ResolvedSpec
from scheduling.profiles.spec import SchedulerSpec

if TYPE_CHECKING:
    from scheduling.profiles.out_of_tree.loading import Given


def build_scheduler(
    spec: SchedulerSpec,
    release: Release,
    seed: int = 0,
    *,
    connect: Connect | None = None,
    registry: "Given | None" = None,
) -> Scheduler:
    """Builds a scheduler. Without `connect`, extenders are not evaluated. `registry` adds out-of-tree plugins."""
    resolution = resolve(spec, release, registry)

    def connected(config: ExtenderConfig) -> ConnectedExtender:
        return ConnectedExtender(config, connect(config) if connect else never_asking("extenders are not called here"))

    configuration = replace(resolution.configuration, extenders=tuple(map(connected, resolution.extenders)))
    return Scheduler(release, configuration, {**in_tree_registry(), **resolution.plugins}, seed)


def notes_on(spec: SchedulerSpec, release: Release) -> list[str]:
    return list(resolve(spec, release).notes)


def resolve(spec: SchedulerSpec, release: Release, registry: "Given | None" = None) -> ResolvedSpec:
    for name in in_tree_registry():
        if name in (registry or ()):
            raise InputError(f"a plugin named {name} already exists")
    if spec.algorithm or (spec.document and spec.document["kind"] == POLICY):
        return _resolve_legacy(spec, release, registry)
    if spec.document:
        from scheduling.profiles.kube_config.resolving import resolve_configuration

        return resolve_configuration(spec.document, release, spec.ignore_unknown_plugins, registry or {})
    return ResolvedSpec(default_configuration(release))


def _resolve_legacy(spec: SchedulerSpec, release: Release, registry: "Given | None") -> ResolvedSpec:
    from scheduling.profiles.legacy import baselines, classic, policy

    if spec.algorithm in ("random", "round-robin"):
        return baselines.unfiltered(spec.algorithm, resolve(replace(spec, algorithm=None), release, registry))
    if not spec.document:
        return baselines.first_fit() if spec.algorithm == "first-fit" else classic.provider(spec.algorithm or "")
    if spec.algorithm and not (spec.algorithm == "classic" and policy.is_classic(spec.document)):
        kind = spec.document["kind"]
        raise InputError(f"the {spec.algorithm} algorithm cannot run this {kind}; name only one of them")
    return policy.resolve_policy(spec.document, release, spec.ignore_unknown_plugins)
