"""Stand-ins for the kubelets and for a CSI provisioner, so that rollouts, drains and claims run to their end."""

import threading
import time
from contextlib import suppress

from tests.lab.api import ApiError, path_of

PROVISIONER = "disk.csi.example.com"
GRACE_SECONDS = 1  # a deleted pod keeps its room for so long


class Kubelets:
    """A context manager. While it is open, bound pods become ready, deleted ones go, and volumes are made."""

    def __init__(self, plane):
        self._plane, self._closed, self._deleted_at = plane, threading.Event(), {}
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._thread.join()

    def _run(self):
        while not self._closed.wait(0.2):
            for kind, tend in (("Pod", self._tend_pod), ("PersistentVolumeClaim", self._tend_claim)):
                for each in self._plane.list("v1", kind):
                    with suppress(ApiError):  # it changed or went meanwhile
                        tend(each)

    def _tend_pod(self, pod):
        uid = pod["metadata"]["uid"]
        if "deletionTimestamp" in pod["metadata"]:
            if time.monotonic() > self._deleted_at.setdefault(uid, time.monotonic()) + GRACE_SECONDS:
                self._plane.request("DELETE", path_of(pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
        elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
            now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            conditions = [
                {"type": name, "status": "True", "lastTransitionTime": now} for name in ("PodScheduled", "Ready")
            ]
            status = {"phase": "Running", "startTime": now, "conditions": conditions}
            self._plane.request("PATCH", f"{path_of(pod)}/status", {"metadata": {"uid": uid}, "status": status})

    def _tend_claim(self, claim):
        metadata, spec = claim["metadata"], claim["spec"]
        annotations = metadata.get("annotations", {})
        is_due = "volume.kubernetes.io/selected-node" in annotations and "volumeName" not in spec
        if is_due and annotations.get("volume.kubernetes.io/storage-provisioner") == PROVISIONER:
            name = f"pvc-{metadata['uid']}"
            volume = {key: spec[key] for key in ("accessModes", "storageClassName")} | {
                "capacity": spec["resources"]["requests"],
                "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
                "csi": {"driver": PROVISIONER, "volumeHandle": name},
            }
            self._plane.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": volume})
