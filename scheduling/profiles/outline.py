"""A resolved configuration in outline, for people to check against what they meant."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from scheduling.engine.profile import Profile
from scheduling.engine.release import Release
from scheduling.profiles.extenders.config import ExtenderConfig
from scheduling.profiles.kube_config.catalog import POINTS
from scheduling.profiles.resolution import ResolvedSpec


class ProfileOutline(Struct):
    scheduler_name: str
    plugins: dict[str, list[str]]  # by extension point
    weights: dict[str, int]
    args: dict[str, Any]
    percentage_of_nodes_to_score: int | None
    not_evaluated: list[str]

    @property
    def scores(self) -> list[tuple[str, int]]:
        return [(name, self.weights[name]) for name in self.plugins.get("score", ())]

    @property
    def heaviest(self) -> int:
        return max((weight for _, weight in self.scores), default=1)


class ExtenderOutline(Struct):
    name: str
    verbs: list[str]
    weight: int
    ignorable: bool
    managed_resources: list[str]
    allowed: bool


class ConfigurationOutline(Struct):
    kube_version: str
    profiles: list[ProfileOutline]
    extenders: list[ExtenderOutline]
    notes: list[str]


def outline(spec: ResolvedSpec, release: Release, is_allowed: Callable[[ExtenderConfig], bool]) -> ConfigurationOutline:
    extenders = [
        ExtenderOutline(e.name, list(e.urls), e.weight, e.ignorable, list(e.managed_resources), is_allowed(e))
        for e in spec.extenders
    ]
    profiles = list(map(_profile, spec.configuration.profiles))
    return ConfigurationOutline(release.version, profiles, extenders, list(spec.notes))


def _profile(profile: Profile) -> ProfileOutline:
    plugins = {point: list(profile.points[point]) for point in POINTS if profile.points.get(point)}
    args, missing = {name: args for name, args in profile.args.items() if args}, list(profile.missing_plugins)
    percentage = profile.percentage_of_nodes_to_score
    return ProfileOutline(profile.scheduler_name, plugins, dict(profile.weights), args, percentage, missing)
