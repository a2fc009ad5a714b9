"""Random scheduler profiles."""

from tests.lab.scenarios.dice import GPU, ZONE, Dice


class Profiles(Dice):
    def set_up_profiles(self):
        self.scenario.config = {"profiles": [self.profile(name) for name in ("default-scheduler", "packer")]}

    def profile(self, name):
        resources = ["cpu", "memory", *self.some((GPU, "ephemeral-storage"))]
        strategy = {
            "type": self.pick("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"),
            "resources": [{"name": resource, "weight": self.rng.randint(1, 5)} for resource in resources],
        }
        if strategy["type"] == "RequestedToCapacityRatio":
            shape = [{"utilization": u, "score": self.rng.randint(0, 10)} for u in (0, self.pick(30, 70), 100)]
            strategy["requestedToCapacityRatio"] = {"shape": shape}
        spread = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": self.pick("DoNotSchedule", "ScheduleAnyway")}
        args = {
            "NodeResourcesFit": {"scoringStrategy": strategy, "ignoredResourceGroups": self.pick([], ["nvidia.com"])},
            "NodeResourcesBalancedAllocation": {"resources": [{"name": r, "weight": 1} for r in resources]},
            "InterPodAffinity": {
                "hardPodAffinityWeight": self.pick(0, 30),
                "ignorePreferredTermsOfExistingPods": self.chance(0.5),
            },
            "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": self.pick([], [spread])},
            "NodeAffinity": {"addedAffinity": self.node_affinity(by_name=False)},
        }
        scorers = ["TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "ImageLocality"]
        self.rng.shuffle(scorers)
        score = {
            "enabled": [{"name": plugin, "weight": self.rng.randint(1, 9)} for plugin in scorers[:2]],
            "disabled": [{"name": scorers[2]}],
        }
        chosen = [
            {"name": plugin, "args": args[plugin]}
            for plugin in args
            if plugin == "NodeResourcesFit" or self.chance(0.5)
        ]
        plugins = {"score": score, "multiPoint": {"disabled": self.pick([], [{"name": "NodePorts"}])}}
        return {"schedulerName": name, "plugins": plugins, "pluginConfig": chosen}
