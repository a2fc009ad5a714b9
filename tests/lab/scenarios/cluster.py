"""Random nodes, and the objects that pods refer to."""

from tests.lab.scenarios.dice import (
    APPS,
    GPU,
    HOST,
    IMAGES,
    NAMESPACES,
    POOLS,
    PRIORITIES,
    RACK,
    TAINTS,
    ZONE,
    ZONES,
    Dice,
)


class Cluster(Dice):
    def node(self, index):
        name, pool = f"node-{index:02}", self.pick(*POOLS)
        labels = {HOST: name, "pool": pool, "generation": str(self.rng.randint(3, 7))}
        if self.chance(0.9):
            labels[ZONE] = self.pick(*ZONES)
        if self.chance(0.75):
            labels[RACK] = f"rack-{self.rng.randint(1, 4)}"
        if self.chance(0.4):
            labels["disk"] = self.pick("ssd", "hdd")
        allocatable = {
            "cpu": self.pick("1930m", "3920m", "4", "7910m", "6" if "priorities" in self.features else "16"),
            "memory": self.pick("3977908Ki", "7Gi", "15031232Ki", "32G", "62Gi"),
            "pods": "110",
            "ephemeral-storage": self.pick("18242267924", "100Gi"),
        }
        if "resources" in self.features:
            allocatable["pods"] = self.pick("110", "110", "17", "4")
            allocatable["hugepages-2Mi"] = self.pick("0", "256Mi", "1Gi")
            if pool == "gpu":
                allocatable[GPU] = self.pick("1", "4", "8")
        spec = {"unschedulable": self.uses("placement", 0.12)}
        if self.uses("placement", 0.6):
            unique = {(key, effect): value for key, value, effect in self.some(TAINTS, 3)}
            spec["taints"] = [{"key": k, "value": value, "effect": effect} for (k, effect), value in unique.items()]
        images = [{"names": [n], "sizeBytes": size} for n, size in IMAGES.items() if self.uses("placement", 0.5)]
        status = {"allocatable": allocatable, "capacity": allocatable, "images": images}
        self.nodes.append(self.add("v1", "Node", name, labels=labels, spec=spec, status=status))

    def set_up_resources(self):
        overhead = {"podFixed": {"cpu": "250m", "memory": "160Mi"}}
        self.add("node.k8s.io/v1", "RuntimeClass", "sandboxed", handler="kata", overhead=overhead)

    def set_up_priorities(self):
        for name, value in PRIORITIES.items():
            self.add("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
            self.add("scheduling.k8s.io/v1", "PriorityClass", f"{name}-polite", value=value, preemptionPolicy="Never")
        for namespace in NAMESPACES:
            for app in self.some(APPS, 3):
                spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": 1}
                status = {"disruptionsAllowed": self.pick(0, 0, 1, 2), "observedGeneration": 1}
                self.add("policy/v1", "PodDisruptionBudget", app, namespace, spec=spec, status=status)

    def set_up_spread(self):
        """Services and controllers, which give a pod the scheduler's default spreading."""
        for namespace in NAMESPACES:
            for app in self.some(APPS):
                self.add("v1", "Service", app, namespace, spec={"selector": {"app": app}, "clusterIP": "None"})
            for app in APPS:
                labels = {"app": app, "revision": "r1"}
                template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "x"}]}}
                spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}
                self.add("apps/v1", "StatefulSet" if app == "db" else "ReplicaSet", app, namespace, spec=spec)
