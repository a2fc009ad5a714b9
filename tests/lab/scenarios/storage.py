"""Random volumes and devices."""

from tests.lab.scenarios.dice import CSI, DRA, HOST, ZONE, ZONES, Dice, requirement


class Storage(Dice):
    def set_up_volumes(self):
        storage = "storage.k8s.io/v1"
        late = {"volumeBindingMode": "WaitForFirstConsumer"}
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": self.some(ZONES)}]}]
        self.add(storage, "StorageClass", "instant", provisioner=CSI)
        self.add(storage, "StorageClass", "late", provisioner=CSI, **late)
        self.add(storage, "StorageClass", "zonal", provisioner=CSI, allowedTopologies=zones, **late)
        self.add(storage, "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **late)
        self.add(storage, "StorageClass", "metered", provisioner="lvm.example.com", **late)
        self.add(storage, "CSIDriver", "lvm.example.com", spec={"storageCapacity": True})
        for node in self.nodes:
            name = node["metadata"]["name"]
            if self.chance(0.85):
                driver = {"name": CSI, "nodeID": name, "allocatable": {"count": self.pick(1, 2, 3, 25)}}
                self.add(storage, "CSINode", name, spec={"drivers": [driver]})
            if self.chance(0.6):
                self.add(
                    storage,
                    "CSIStorageCapacity",
                    name,
                    "ops",
                    storageClassName="metered",
                    nodeTopology={"matchLabels": {HOST: name}},
                    capacity=self.pick("8Gi", "60Gi", "1Ti"),
                )
            for disk in range(self.pick(0, 1, 2)):
                volume = self.volume(f"{name}-disk-{disk}", "local", self.pick("10Gi", "100Gi"), "ReadWriteOnce")
                volume["spec"].update(local={"path": "/mnt/disk"}, nodeAffinity=self.volume_affinity(HOST, name))
                volume["status"] = {"phase": "Available"}
        for index in range(24):
            self.claim(f"claim-{index:02}")

    def volume(self, name, storage_class, size, mode):
        spec = {"capacity": {"storage": size}, "accessModes": [mode], "storageClassName": storage_class}
        return self.add("v1", "PersistentVolume", name, spec=spec)

    def volume_affinity(self, key, *values):
        return {"required": {"nodeSelectorTerms": [{"matchExpressions": [requirement(key, "In", *values)]}]}}

    def claim(self, name):
        bound = self.chance(0.6)
        mode = "ReadWriteOncePod" if bound and self.chance(0.15) else "ReadWriteOnce"
        storage_class = (
            "late" if bound else self.pick("late", "zonal", "local", "local", "metered", "metered", "instant")
        )
        size = self.pick("5Gi", "50Gi")
        spec = {"accessModes": [mode], "storageClassName": storage_class, "resources": {"requests": {"storage": size}}}
        claim = self.add("v1", "PersistentVolumeClaim", name, "shop", spec=spec)
        self.claims.append(name)
        if not bound:
            return
        self.bound_claims.append(name)
        spec["volumeName"] = f"pv-{name}"
        claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
        claim["status"] = {"phase": "Bound"}
        volume = self.volume(f"pv-{name}", storage_class, size, mode)
        volume["spec"].update(csi={"driver": CSI, "volumeHandle": name}, claimRef={"namespace": "shop", "name": name})
        volume["status"] = {"phase": "Bound"}
        if self.chance(0.5):
            volume["spec"]["nodeAffinity"] = self.volume_affinity(ZONE, *self.some(ZONES))
        elif self.chance(0.6):
            volume["metadata"]["labels"] = {ZONE: "__".join(self.some(ZONES))}

    def set_up_devices(self):
        api = "resource.k8s.io/v1"
        self.add(api, "DeviceClass", "gpu", spec={"selectors": [{"cel": {"expression": f'device.driver == "{DRA}"'}}]})
        for node in self.nodes:
            name = node["metadata"]["name"]
            devices = [self.device(index) for index in range(self.pick(0, 1, 2, 4, 4))]
            if not devices:
                continue
            pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
            self.add(
                api, "ResourceSlice", name, spec={"driver": DRA, "nodeName": name, "pool": pool, "devices": devices}
            )
            if self.chance(0.5):
                result = {"request": "gpu", "driver": DRA, "pool": name, "device": "gpu-0"}
                here = {"nodeSelectorTerms": [{"matchFields": [requirement("metadata.name", "In", name)]}]}
                status = {
                    "allocation": {"devices": {"results": [result]}, "nodeSelector": here},
                    "reservedFor": [{"resource": "pods", "name": "holder", "uid": f"holder-{name}"}],
                }
                requests = [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]
                self.add(
                    api,
                    "ResourceClaim",
                    f"held-{name}",
                    "shop",
                    spec={"devices": {"requests": requests}},
                    status=status,
                )
                self.device_claims.append(f"held-{name}")
        for index in range(18):
            requests = [{"name": f"r{n}", **self.device_request()} for n in range(self.pick(1, 1, 2))]
            constraints = [{"matchAttribute": f"{DRA}/numa"}] if self.chance(0.3) else []
            spec = {"devices": {"requests": requests, "constraints": constraints}}
            self.add(api, "ResourceClaim", f"wish-{index:02}", "shop", spec=spec)
            self.device_claims.append(f"wish-{index:02}")

    def device(self, index):
        model, memory = self.pick(("t4", "16Gi"), ("a100", "40Gi"), ("a100", "80Gi"))
        attributes = {
            "model": {"string": model},
            "numa": {"int": index // 2},
            "driver": {"version": self.pick("1.2.0", "2.0.1")},
        }
        return {"name": f"gpu-{index}", "attributes": attributes, "capacity": {"memory": {"value": memory}}}

    def device_request(self):
        def exact():
            expressions = (
                f'device.attributes["{DRA}"].model == "a100"',
                f'device.attributes["{DRA}"].model in ["t4", "l4"]',
                f'device.capacity["{DRA}"].memory.compareTo(quantity("40Gi")) >= 0',
                f'device.attributes["{DRA}"].driver.isGreaterThan(semver("1.9.0"))',
            )
            selectors = [{"cel": {"expression": self.pick(*expressions)}}] if self.chance(0.6) else []
            amount = {"allocationMode": "All"} if self.chance(0.15) else {"count": self.pick(1, 1, 2, 3)}
            return {"deviceClassName": "gpu", "selectors": selectors, **amount}

        if self.chance(0.2):
            return {"firstAvailable": [{"name": f"choice-{n}", **exact()} for n in range(2)]}
        return {"exactly": exact()}
