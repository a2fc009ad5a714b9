"""A resolved configuration as JSON, for people to check against what they meant."""

from collections.abc import Callable

from scheduling.engine.profile import Profile
from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest
from scheduling.profiles.extenders.config import ExtenderConfig
from scheduling.profiles.kube_config.catalog import POINTS
from scheduling.profiles.resolution import ResolvedSpec


def outline(resolution: ResolvedSpec, release: Release, is_allowed: Callable[[ExtenderConfig], bool]) -> Manifest:
    return {
        "kube_version": release.version,
        "profiles": list(map(_profile, resolution.configuration.profiles)),
        "extenders": [
            {
                "name": extender.name,
                "verbs": list(extender.urls),
                "weight": extender.weight,
                "ignorable": extender.ignorable,
                "managed_resources": list(extender.managed_resources),
                "allowed": is_allowed(extender),
            }
            for extender in resolution.extenders
        ],
        "notes": list(resolution.notes),
    }


def _profile(profile: Profile) -> Manifest:
    return {
        "scheduler_name": profile.scheduler_name,
        "plugins": {point: list(profile.points[point]) for point in POINTS if profile.points.get(point)},
        "weights": dict(profile.weights),
        "args": {name: args for name, args in profile.args.items() if args},
        "percentage_of_nodes_to_score": profile.percentage_of_nodes_to_score,
        "not_evaluated": list(profile.missing_plugins),
    }
