"""One cluster of a running `schedviz serve`, as its API and its database show it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from scheduling.remote.live import read_live_cluster
from tests.support import wait_for
from tests.support.server import Process


class Watched:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def watcher(self, kubeconfig):
        return Process("watch", "--cluster", self.name, "--kubeconfig", kubeconfig, env=self.server.env)

    def get(self, route=""):
        response = self.server.get(f"/api/v1/clusters/{self.name}/{route}")
        return response.json() if response.status == 200 else {}

    def wait_for_state(self, state):
        wait_for(lambda: self.get("watch/").get("state") == state, f"the watch to be {state}")

    def results(self, route):
        return self.server.results(f"/api/v1/clusters/{self.name}/{route}?limit=1000")

    def attempts(self, **filters):
        query = "".join(f"&{name}={value}" for name, value in filters.items())
        return self.server.results(f"/api/v1/attempts/?cluster={self.name}&limit=1000{query}")

    def wait_for_attempt(self, pod, **filters):
        found = wait_for(lambda: self.attempts(pod=f"default/{pod}", **filters), f"an attempt of {pod}")
        return self.server.json(f"/api/v1/attempts/{found[0]['id']}/")

    def catch_up(self, plane):
        """Returns once every earlier change to a pod is stored, which a last pod shows by arriving."""
        name = f"marker-{os.urandom(4).hex()}"
        spec = {"containers": [{"name": "main", "image": "app"}], "schedulerName": "nobody"}
        marker = plane.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
        self.wait_for_attempt(name)
        plane.delete(marker)

    def inspect(self, what):
        command = [sys.executable, "-m", "tests.watching.inspection", what, self.name]
        root, env = Path(__file__).parents[2], {**os.environ, **self.server.env}
        return json.loads(subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE, check=True).stdout)

    def differences_from(self, kubeconfig):
        """The objects that the store and a fresh list do not hold alike."""

        def spelt(manifests):
            return {json.dumps(manifest, sort_keys=True) for manifest in manifests}

        listed = read_live_cluster(str(kubeconfig)).export.objects
        return spelt(self.inspect("objects")) ^ spelt(obj.manifest for obj in listed)
