from datetime import UTC, datetime

from scheduling.models import Cluster, StoredAttempt, Watch
from scheduling.observation import BufferTiming
from scheduling.services import clusters, history
from scheduling.services.watching.recorder import ObservationRecorder
from tests.observation.story import Story, parse


class StoredStory(Story):
    """A story whose window is a recorder's."""

    def __init__(self, *manifests, guard=lambda: None):
        super().__init__(*manifests)
        self.cluster = clusters.ensure("live", kube_version="1.33.4")
        Cluster.objects.update(watched=True)
        Watch.objects.get_or_create(cluster=self.cluster)
        objects = list(map(parse, manifests))
        history.record(self.cluster, objects, source="watch", at=datetime.fromtimestamp(self.now, UTC))
        self.recorder = ObservationRecorder(self.cluster, objects, BufferTiming(), "watch", guard)
        self.window = self.recorder.window

    def look(self):
        while self.recorder.settle(self.now) or self.recorder.explain_unattempted(self.now):
            pass

    def wait(self, seconds=5):
        self.now += seconds
        self.look()
        return list(StoredAttempt.objects.order_by("id"))

    def stored_names(self):
        return sorted(obj.name for obj in history.objects_at(self.cluster, self.cluster.revision))
