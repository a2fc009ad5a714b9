"""Random placement rules for pods."""

from tests.lab.scenarios.dice import APPS, HOST, NAMESPACES, POOLS, RACK, ZONE, ZONES, Dice, requirement


class Rules(Dice):
    def add_placement(self, spec):
        tolerations = (
            {"operator": "Exists"},
            {"key": "dedicated", "operator": "Exists"},
            {"key": "spot", "value": "true"},
            {"key": "dedicated", "value": "batch", "effect": "NoSchedule"},
            {"key": "dedicated", "value": "gpu", "effect": "NoExecute"},
            {"key": "maintenance"},
            {"operator": "Exists", "effect": "PreferNoSchedule"},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"},
        )
        if self.uses("placement", 0.7):
            spec["tolerations"] = self.some(tolerations, 3)
        if self.uses("placement", 0.25):
            spec["nodeSelector"] = self.pick(
                {"pool": self.pick(*POOLS)}, {"disk": "ssd"}, {ZONE: self.pick(*ZONES)}, {"pool": "GPU"}
            )
        if self.uses("placement", 0.6):
            spec.setdefault("affinity", {})["nodeAffinity"] = self.node_affinity(by_name=self.chance(0.2))

    def node_term(self):
        options = (
            requirement("pool", "In", *self.some(POOLS)),
            requirement(ZONE, "NotIn", self.pick(*ZONES)),
            requirement(RACK, "Exists"),
            requirement("disk", "DoesNotExist"),
            requirement("disk", "NotIn", "hdd"),
            requirement("generation", self.pick("Gt", "Lt"), str(self.rng.randint(4, 6))),
        )
        return {"matchExpressions": self.some(options)}

    def node_affinity(self, by_name):
        affinity = {}
        if by_name:
            names = [node["metadata"]["name"] for node in self.some(self.nodes)]
            terms = [
                {"matchFields": [requirement("metadata.name", self.pick("In", "In", "In", "NotIn"), n)]} for n in names
            ]
            affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
        elif self.chance(0.55):
            terms = [self.node_term() for _ in range(self.pick(1, 2))] + self.pick([], [], [{}])
            affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
        if self.chance(0.7):
            preferred = [
                {"weight": self.rng.randint(1, 100), "preference": self.node_term()} for _ in range(self.pick(1, 2, 3))
            ]
            affinity["preferredDuringSchedulingIgnoredDuringExecution"] = preferred
        return affinity

    def selector(self, own=None):
        if self.chance(0.7):
            return {"matchLabels": {"app": own or self.pick(*APPS)}}
        options = (requirement("app", "In", *self.some(APPS)), requirement("app", "NotIn", *self.some(APPS, 4)))
        return self.pick(
            {}, {"matchLabels": {"app": "absent"}}, *({"matchExpressions": [option]} for option in options * 2)
        )

    def pod_term(self, keys):
        term = {"labelSelector": self.selector(), "topologyKey": self.pick(*keys)}
        if self.chance(0.2):
            term["namespaces"] = self.some(list(NAMESPACES))
        if self.chance(0.2):
            term["namespaceSelector"] = self.pick({}, {"matchLabels": {"team": self.pick("red", "blue")}})
        if self.minor >= 31 and self.chance(0.15):
            term[self.pick("matchLabelKeys", "mismatchLabelKeys")] = ["revision"]
        return term

    def add_pod_affinity(self, spec, pending):
        everywhere = (HOST, ZONE, RACK)
        for kind, keys in (("podAffinity", everywhere), ("podAntiAffinity", (HOST, HOST, HOST, RACK, ZONE))):
            rules = {}
            if self.uses("affinity", 0.35 if pending else 0.1):
                rules["requiredDuringSchedulingIgnoredDuringExecution"] = [
                    self.pod_term(keys) for _ in range(self.pick(1, 1, 2))
                ]
            if self.uses("affinity", 0.45 if pending else 0.2):
                rules["preferredDuringSchedulingIgnoredDuringExecution"] = [
                    {"weight": self.rng.randint(1, 100), "podAffinityTerm": self.pod_term(everywhere)}
                    for _ in range(self.pick(1, 2))
                ]
            if rules:
                spec.setdefault("affinity", {})[kind] = rules

    def add_spread(self, metadata, spec):
        app = metadata["labels"]["app"]
        if "spread" in self.features and metadata["labels"]["revision"] == "r1" and self.chance(0.6):
            kind = "StatefulSet" if app == "db" else "ReplicaSet"
            metadata["ownerReferences"] = [
                {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": f"uid-{app}", "controller": True}
            ]
        if not self.uses("spread", 0.7):
            return
        spec["topologySpreadConstraints"] = []
        for key in self.some((ZONE, HOST, RACK)):
            hard = self.chance(0.55)
            constraint = {
                "maxSkew": self.pick(1, 1, 2, 3),
                "topologyKey": key,
                "labelSelector": self.selector(app),
                "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            }
            if hard and self.chance(0.2):
                constraint["minDomains"] = self.pick(2, 4, 5)
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                if self.chance(0.3):
                    constraint[policy] = self.pick("Honor", "Ignore")
            if self.chance(0.2):
                constraint["matchLabelKeys"] = ["revision"]
            spec["topologySpreadConstraints"].append(constraint)

    def add_volumes(self, spec, pending):
        claims = self.some(self.claims if pending else self.bound_claims, 2)
        if pending and self.chance(0.05):
            claims.append("never-made")
        spec["volumes"] = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
        if self.chance(0.25):
            disk = {
                "targetPortal": "127.0.0.1:3260",
                "iqn": "iqn.2026-01.com.example:disk",
                "lun": 0,
                "readOnly": self.chance(0.5),
            }
            spec["volumes"].append({"name": "inline", "iscsi": disk})
