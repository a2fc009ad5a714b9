"""Background work. The row is the truth about a run; a broker message only wakes a worker."""

from django.db import models
from django.utils import timezone

from scheduling.models.visibility import Guarded


class Run(Guarded):
    withheld_fields = ("stage",)

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    kind = models.CharField(max_length=40)
    cluster = models.ForeignKey("Cluster", null=True, on_delete=models.CASCADE, related_name="runs")
    parent = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="parts")
    parameters = models.JSONField(default=dict)
    uploads = models.JSONField(default=list, help_text="The name and key of each file that is held for this run.")
    requested_by = models.CharField(max_length=254, blank=True, default="")

    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    progress = models.FloatField(default=0, help_text="From 0 to 1.")
    stage = models.CharField(max_length=200, blank=True, default="")
    checkpoint = models.JSONField(default=dict)
    result = models.JSONField(null=True)
    error = models.TextField(blank=True, default="")

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    turn_at = models.DateTimeField(null=True, help_text="Its place in the queue. Null while it waits for its parts.")
    claim = models.UUIDField(null=True, help_text="Set while a worker runs a slice, and new for each slice.")
    worker = models.CharField(max_length=255, blank=True, default="")
    heartbeat_at = models.DateTimeField(null=True)
    interruptions = models.PositiveSmallIntegerField(default=0, help_text="How often the current slice was cut off.")

    class Meta:
        indexes = [models.Index(fields=["status", "turn_at"])]

    def __str__(self) -> str:
        return f"{self.kind} run {self.pk}"

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED


UNFINISHED = (Run.Status.QUEUED, Run.Status.RUNNING)


class UploadChunk(models.Model):
    """An encrypted piece of an uploaded file on its way to a worker. Backups leave it out."""

    key = models.UUIDField(db_index=True)
    data = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)


class StateFile(models.Model):
    """What an attempt saw, as `schedviz explain` reads it."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    data = models.BinaryField()
