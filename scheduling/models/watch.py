"""How a live cluster is being followed, what was missed, and who evicted whom."""

from django.db import models
from django.utils import timezone

from scheduling.models.attempt import StoredAttempt
from scheduling.models.cluster import Cluster, ClusterRecord
from scheduling.models.visibility import Guarded


class Watch(Guarded):
    """The lease of a cluster's one watcher, and its latest word on how it is doing."""

    redacted_fields = ("problems",)

    class State(models.TextChoices):
        LISTING = "listing"
        FOLLOWING = "following"
        INTERRUPTED = "interrupted"
        STOPPED = "stopped"

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="watch")
    holder = models.TextField(default="")
    lease_until = models.DateTimeField(null=True)
    server = models.TextField(default="", help_text="The API server's URL.")
    reported_state = models.CharField(max_length=12, choices=State, default=State.STOPPED)
    last_contact = models.DateTimeField(null=True, help_text="When pods and nodes were last known to be followed.")
    lag_seconds = models.FloatField(default=0, help_text="The age of the oldest change that is not stored yet.")
    refreshed_revision = models.PositiveIntegerField(default=0, help_text="Where the causes were last worked out.")
    problems = models.JSONField(default=dict, help_text="By kind, why it is not recorded in full.")

    @property
    def state(self) -> str:
        """A watcher that was killed could not say so, but its lease runs out."""
        return self.reported_state if self.lease_until and self.lease_until > timezone.now() else self.State.STOPPED


class Gap(models.Model):
    """A time in which decisions may have gone unrecorded. The state at its end is complete again."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="gaps")
    started = models.DateTimeField()
    ended = models.DateTimeField(null=True)
    reason = models.TextField()


class Eviction(ClusterRecord):
    """A victim of an observed preemption. The attempt is the preemptor's."""

    attempt = models.ForeignKey(StoredAttempt, models.CASCADE, related_name="evictions", db_constraint=False)
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    priority = models.BigIntegerField()
    node = models.TextField()

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "id"], name="eviction_cluster"),
            models.Index(fields=["cluster", "namespace", "name"], name="eviction_victim"),
        ]

    @property
    def pod(self) -> str:
        return f"{self.namespace}/{self.name}"
