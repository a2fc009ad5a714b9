"""The part of a profile that can be learnt: NodeResourcesFit's strategy, and each plugin's weight."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduling.kube.manifest import Manifest, merge_patch
from scheduling.text.words import listing

FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"
_KIND = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}

Weights = tuple[tuple[str, int], ...]
EVEN: Weights = (("cpu", 1), ("memory", 1))


class Strategy(NamedTuple):
    type: str = "LeastAllocated"
    shape: tuple[tuple[int, int], ...] = ()  # utilization and score, for RequestedToCapacityRatio

    def __str__(self) -> str:
        points = ", ".join(f"{score} at {utilization}%" for utilization, score in self.shape)
        return f"{self.type} ({points})" if points else self.type


STRATEGIES = (
    Strategy(),
    Strategy("MostAllocated"),
    *(Strategy("RequestedToCapacityRatio", shape) for shape in (((0, 0), (100, 10)), ((0, 10), (100, 0)))),
    *(Strategy("RequestedToCapacityRatio", ((0, 0), (peak, 10), (100, 0))) for peak in (50, 60, 70, 75, 80, 90)),
)


class Scoring(NamedTuple):
    """`reweighted` has only the plugins that are not at their default weight. One at 0 is off."""

    strategy: Strategy = Strategy()
    resources: Weights = EVEN
    reweighted: Weights = ()

    @property
    def departures(self) -> float:
        """How far it is from the default, in settings."""
        strategy = (self.strategy != Strategy()) + len(self.strategy.shape) / 8
        native = tuple(each for each in self.resources if each[0] in dict(EVEN))
        return strategy + (native != EVEN) + len(self.resources) - len(native) + len(self.reweighted)

    def with_weight(self, plugin: str, weight: int, defaults: Mapping[str, int]) -> "Scoring":
        weights = dict(self.reweighted) | {plugin: weight}
        return self._replace(reweighted=tuple(sorted(each for each in weights.items() if each[1] != defaults[each[0]])))

    def with_resources(self, **weights: int) -> "Scoring":
        listed = (dict(self.resources) | weights).items()
        return self._replace(resources=tuple(sorted(each for each in listed if each[1])))

    def applied_to(self, base: Manifest | None, scheduler_name: str) -> Manifest:
        """Returns the configuration in which that profile scores so. The rest of `base` stays."""
        document: Manifest = base if base and base["kind"] == _KIND["kind"] else _KIND
        return document | {"profiles": self._profiles(document.get("profiles") or [], scheduler_name)}

    def _profiles(self, profiles: list[Manifest], scheduler_name: str) -> list[Manifest]:
        own = next((each for each in profiles if each.get("schedulerName", "default-scheduler") == scheduler_name), {})
        others = [each for each in own.get("pluginConfig", ()) if each["name"] != FIT]
        args = next((each.get("args") or {} for each in own.get("pluginConfig", ()) if each["name"] == FIT), {})
        args = merge_patch(merge_patch(args, {"scoringStrategy": None}), self._args())
        enabled = [{"name": name, "weight": weight} for name, weight in self.reweighted if weight]
        disabled = [{"name": name} for name, weight in self.reweighted if not weight]
        score = {key: listed for key, listed in (("enabled", enabled), ("disabled", disabled)) if listed}
        plugins = merge_patch(own.get("plugins") or {}, {"score": None}) | ({"score": score} if score else {})
        settings = {"plugins": plugins, "pluginConfig": [*others, *([{"name": FIT, "args": args}] if args else [])]}
        profile = {"schedulerName": scheduler_name, **own, **settings}
        stated = {key: value for key, value in profile.items() if value not in ({}, [])}
        return [stated, *(each for each in profiles if each is not own)]

    def _args(self) -> Manifest:
        if (self.strategy, self.resources) == (Strategy(), EVEN):
            return {}
        strategy: Manifest = {"type": self.strategy.type}
        strategy["resources"] = [{"name": name, "weight": weight} for name, weight in self.resources]
        if shape := [{"utilization": utilization, "score": score} for utilization, score in self.strategy.shape]:
            strategy["requestedToCapacityRatio"] = {"shape": shape}
        return {"scoringStrategy": strategy}

    def __str__(self) -> str:
        if self == Scoring():
            return "the default scoring"
        resources = ", ".join(f"{name} {weight}" for name, weight in self.resources)
        settings = [f"the resource weights {resources}"] * (self.resources != EVEN)
        settings += (f"{name} {f'at weight {weight}' if weight else 'off'}" for name, weight in self.reweighted)
        return f"{self.strategy} with {listing(settings, len(settings))}" if settings else str(self.strategy)
