"""Feeds hand-written changes to a window, on a clock of the test's own."""

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.snapshot import Snapshot
from scheduling.intake import SchedulerEvent
from scheduling.kube.manifest import merge_patch
from scheduling.kube.objects import parse_object
from scheduling.kube.trimming import trim
from scheduling.observation import BufferTiming, Observer, Referee, ReorderBuffer
from tests.watching import workload

MARK = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


def node(name, cpu="4", **more):
    return workload.node(name, cpu, memory="0", **more)


def pod(name, cpu="1", priority=0, **spec):
    """With no memory anywhere, the node with the largest share of its CPU free wins."""
    return merge_patch(workload.pod(name, cpu, "0", priority=priority, **spec), {"metadata": {"uid": f"uid-{name}"}})


def no_cpu(nodes, preempts=False):
    """kube-scheduler 1.33's message."""
    text = f"0/{nodes} nodes are available: {nodes} Insufficient cpu."
    hopeless = f" preemption: 0/{nodes} nodes are available: {nodes} No preemption victims found for incoming pod."
    return text if preempts else text + hopeless


def parse(manifest):
    return parse_object(trim(manifest))


class Story:
    def __init__(self, *manifests):
        self.now = self._looked = 1000.0
        self.manifests = {manifest["metadata"]["name"]: manifest for manifest in manifests}
        objects = list(map(parse, manifests))
        self.observer = Observer(Referee(Scheduler(release_for("1.33.4")), {}), Snapshot(objects))
        self.window = ReorderBuffer(objects, BufferTiming(), self.observer.handles, [])
        self.observations = []
        self.steps = []

    def create(self, *manifests):
        for manifest in manifests:
            self.manifests[manifest["metadata"]["name"]] = manifest
            self.now += 0.001
            self.window.change(parse(manifest), self.now)

    def patch(self, name, patch):
        self.create(merge_patch(self.manifests[name], patch))

    def bind(self, name, node_name):
        self.patch(name, {"spec": {"nodeName": node_name}, "status": {"conditions": None}})

    def fail(self, name, message, nominated=None):
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
        self.patch(name, {"status": {"conditions": [condition], "nominatedNodeName": nominated}})

    def evict(self, name):
        self.patch(name, {"status": {"conditions": [MARK]}})
        self.delete(name)

    def delete(self, name):
        self.now += 0.001
        self.window.change(parse(self.manifests.pop(name)), self.now, deleted=True)

    def add_event(self, name, reason, message="", happened=None, related=""):
        event = SchedulerEvent("e", "default", name, f"uid-{name}", reason, message, "", "", "", 1, related)
        self.window.add_event(event, happened or self.now, self.now)

    def wait(self, seconds=5):
        end = self.now + seconds
        while self.now < end:
            self.now += 0.1
            self.look()
        return [(seen.decision.pod.name, seen.verdict.agreement) for seen in self.observations]

    def pause(self, seconds):
        """Lets less time pass than lies between two looks at the window."""
        self.now += seconds
        if self.now > self._looked + 0.2:
            self._looked = self.now
            self.look()

    def look(self):
        while order := self.window.release(self.now, self.observer.order):
            self.steps += order.steps
            self.observations += self.observer.observe(order)

    def __getitem__(self, name):
        return next(seen for seen in reversed(self.observations) if seen.decision.pod.name == name)
