"""Each workload's state over time. It is worked out from a revision by a survey, and holds until the next."""

from django.db import models

from scheduling.kube.workloads import WorkloadRef
from scheduling.models.archive import Archivable, copies_index
from scheduling.models.history import Version


class Survey(Version):
    """A revision at which every workload was checked."""

    unread_kinds = models.JSONField(help_text="The kinds of workload that the data may lack.")


class RootCauseSearch(Version):
    """The changes that explain the backlog of `from_revision`. Only the newest few are kept, as it can be repeated."""

    findings = models.TextField(help_text="A `RootCauses` as JSON.")


class QueueVersion(Version, Archivable):
    """A queue of Kueue or Volcano, or a cohort, as a survey found it."""

    kind = models.TextField()
    name = models.TextField()
    digest = models.CharField(max_length=32)
    state = models.TextField(help_text="A `QueueState` as JSON.")

    class Meta(Version.Meta):
        indexes = [*Version.Meta.indexes, copies_index("queue_copies")]


class WorkloadVersion(Version, Archivable):
    """The columns repeat what lists sort and filter by. A row spans no revision if a second survey replaced it."""

    namespace = models.TextField()
    name = models.TextField()
    kind = models.TextField(help_text="With its group, if it is a custom resource.")
    digest = models.CharField(max_length=32)
    health = models.CharField(max_length=12)
    urgency = models.SmallIntegerField(help_text="0 for a service that is blocked and down. It rises with health.")
    stage = models.CharField(max_length=12)
    category = models.TextField()
    title = models.TextField()
    desired = models.BigIntegerField(null=True)
    created = models.PositiveIntegerField()
    placed = models.PositiveIntegerField()
    ready = models.PositiveIntegerField()
    stopped = models.BigIntegerField()
    priority = models.BigIntegerField()
    state = models.TextField(help_text="A `WorkloadState` as JSON, without the fixes that its pods' attempts have.")

    class Meta(Version.Meta):
        indexes = [
            *Version.Meta.indexes,
            models.Index(fields=["cluster", "namespace", "name", "kind", "to_revision"], name="workload_name"),
            models.Index(fields=["cluster", "health", "to_revision"], name="workload_health"),
            copies_index("workload_copies"),
        ]

    @property
    def ref(self) -> WorkloadRef:
        return WorkloadRef.of(self.kind, self.namespace, self.name)
