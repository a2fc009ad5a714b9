"""The imports of a cluster: what each state rests on, and what it takes to undo one."""

from django.db import models
from django.utils import timezone

from scheduling.models.cluster import Cluster
from scheduling.models.run import Run
from scheduling.models.visibility import Guarded


class Import(Guarded):
    """An export that was stored. One that changed nothing has the same revision before and after."""

    withheld_fields = ("files",)

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="imports")
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    files = models.CharField(max_length=200, help_text="Their names, for telling imports apart.")
    recorded_at = models.DateTimeField(default=timezone.now)
    revision = models.PositiveIntegerField()
    exported_at = models.DateTimeField(null=True, help_text="Null if nothing so far had a timestamp.")
    resource_version = models.BigIntegerField(help_text="The highest so far, or 0.")
    caveats = models.JSONField(help_text="What the state lacks, and what it carries over from earlier exports.")
    before = models.JSONField(help_text="The cluster's fields as they were.")

    class Meta:
        indexes = [models.Index(fields=["cluster", "revision"], name="import_revision")]
