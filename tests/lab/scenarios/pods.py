"""Random pods, running and pending."""

from tests.lab.scenarios.dice import APPS, GPU, HOST, IMAGES, NAMESPACES, Dice, millicores


class Pods(Dice):
    def fill(self, node):
        """A few running pods; where preemption is the subject, enough to take most of the CPU."""
        if "priorities" not in self.features:
            for _ in range(self.rng.randint(0, 5)):
                self.running_pod(node)
            return
        share = self.pick(0.7, 0.85, 0.9) if "crowded" in self.features else self.pick(0.1, 0.3, 0.5, 0.8)
        room = millicores(node["status"]["allocatable"]["cpu"]) * share
        while room > 0:
            containers = self.running_pod(node)["spec"]["containers"]
            room -= sum(millicores(c["resources"].get("requests", {}).get("cpu", "100m")) for c in containers)

    def running_pod(self, node):
        serial = len(self.scenario.objects)
        pod = self.pod(f"running-{serial:03}", pending=False)
        pod["spec"]["nodeName"] = node["metadata"]["name"]
        phase = self.pick("Succeeded", "Failed") if self.uses("resources", 0.1) else "Running"
        started = self.rng.randrange(24) * 3600 + serial  # distinct, so that preemption has no ties
        clock = f"{started // 3600:02}:{started // 60 % 60:02}:{started % 60:02}"
        pod["status"] = {"phase": phase, "startTime": f"2026-01-01T{clock}Z"}
        if self.minor >= 33 and self.uses("resources", 0.12):  # a resize that the kubelet has not finished
            held = {"cpu": "900m", "memory": "300Mi"}
            pod["status"]["containerStatuses"] = [
                {
                    "name": "main-0",
                    "image": "x",
                    "imageID": "x",
                    "ready": True,
                    "restartCount": 0,
                    "allocatedResources": held,
                    "resources": {"requests": held},
                }
            ]
        if phase == "Running" and self.chance(0.06):
            self.scenario.terminating.add(f"{pod['metadata']['namespace']}/{pod['metadata']['name']}")
        self.scenario.objects.append(pod)
        return pod

    def nominee(self, node):
        """A pod that has preempted on this node and still waits for its victim's host port."""
        name = node["metadata"]["name"]
        port = [{"containerPort": 7000, "hostPort": 7000}]
        victim = self.running_pod(node)
        victim["spec"].update(priorityClassName="low", containers=[{"name": "main", "image": "x", "ports": port}])
        victim["status"]["conditions"] = [
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
        ]
        self.scenario.terminating.add(f"{victim['metadata']['namespace']}/{victim['metadata']['name']}")
        container = {
            "name": "main",
            "image": "x",
            "ports": port,
            "resources": {"requests": {"cpu": "1500m", "memory": "2Gi"}},
        }
        spec = {
            "priorityClassName": self.pick("normal", "high"),
            "nodeSelector": {HOST: name},
            "containers": [container],
        }
        self.add(
            "v1",
            "Pod",
            f"nominee-{name}",
            "shop",
            {"app": self.pick(*APPS)},
            spec=spec,
            status={"nominatedNodeName": name},
        )

    def pod(self, name, pending):
        app = self.pick(*APPS)
        namespace = "shop" if self.chance(0.7) else self.pick(*NAMESPACES)
        metadata = {
            "name": name,
            "namespace": namespace,
            "labels": {"app": app, "revision": self.pick("r1", "r1", "r2")},
        }
        spec = {"containers": [self.container(f"main-{n}", pending) for n in range(self.pick(1, 1, 2))]}
        self.add_resources(spec, pending)
        self.add_pod_affinity(spec, pending)
        if self.uses("placement", 0.3):
            self.add_host_port(spec)
        if "priorities" in self.features:
            name = (
                self.pick("normal", "high", "high", "urgent")
                if pending
                else self.pick("low", "low", "normal", "normal", "high")
            )
            polite = pending and ("nominated" in self.features or self.chance(0.1))
            spec["priorityClassName"] = f"{name}-polite" if polite else name
        if namespace == "shop" and self.uses("volumes", 1.0 if pending else 0.5):
            self.add_volumes(spec, pending)
        if pending:
            self.add_placement(spec)
            self.add_spread(metadata, spec)
            if "profiles" in self.features:
                spec["schedulerName"] = self.pick("default-scheduler", "packer")
            if namespace == "shop" and "devices" in self.features:
                claims = self.some(self.device_claims, self.pick(1, 1, 2))
                spec["resourceClaims"] = [{"name": claim, "resourceClaimName": claim} for claim in claims]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def container(self, name, pending):
        ranked = "priorities" in self.features
        large = ("700m", "1", "1.5", "2500m") if ranked else ("100m", "333m", "0.5", "1", "2500m")
        small = ("250m", "500m", "700m", "1") if ranked else ("50m", "100m", "250m", "0.5")
        amounts = {
            "cpu": self.pick(*(large if pending else small)),
            "memory": self.pick("64Mi", "200M", "512Mi", "1.5Gi", "1e9"),
        }
        amounts = {resource: amount for resource, amount in amounts.items() if self.chance(0.85)}
        resources = {"limits" if self.uses("resources", 0.2) else "requests": amounts}
        if self.uses("resources", 0.2):
            resources.setdefault("requests", {})["ephemeral-storage"] = self.pick("1Gi", "12Gi")
        if self.uses("resources", 0.15):
            resources.setdefault("limits", {})[GPU] = self.pick("1", "2")
        if amounts.keys() & {"cpu", "memory"} and self.uses("resources", 0.08):  # huge pages need one of them
            resources.setdefault("limits", {})["hugepages-2Mi"] = self.pick("128Mi", "512Mi")
        return {"name": name, "image": self.pick(*IMAGES, "registry.example/tools", "busybox"), "resources": resources}

    def add_resources(self, spec, pending):
        if self.uses("resources", 0.4):
            spec["initContainers"] = [self.container(f"init-{n}", pending) for n in range(self.pick(1, 2, 3))]
            for container in spec["initContainers"]:
                if self.chance(0.45):
                    container["restartPolicy"] = "Always"
        elif self.minor >= 34 and self.uses("resources", 0.2):
            for container in spec["containers"]:
                container["resources"] = self.pick({}, {"requests": {"cpu": "100m"}})
            spec["resources"] = {
                "requests": self.pick({"cpu": "1200m", "memory": "1Gi"}, {"memory": "3Gi"}, {"cpu": "2"})
            }
        if self.uses("resources", 0.15):
            spec["runtimeClassName"] = "sandboxed"

    def add_host_port(self, spec):
        number = self.pick(80, 9100)
        port = {"containerPort": number, "protocol": self.pick("TCP", "TCP", "UDP")}
        if self.chance(0.2):
            spec["hostNetwork"] = True
        else:
            port.update(hostPort=number, hostIP=self.pick("", "", "0.0.0.0", "127.0.0.1", "127.0.0.2"))
        self.pick(*spec["containers"], *spec.get("initContainers", []))["ports"] = [port]
