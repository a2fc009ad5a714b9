"""What a cluster held, and when. Each version of an object is a row, valid for revisions [from, to).

Manifests are JSON text with sorted keys, not JSON fields: both databases then give back exactly what was stored.
"""

from collections.abc import Sequence
from typing import Self, TypeVar

from django.db import models
from django.utils import timezone

from scheduling.kube.workloads import WorkloadRef
from scheduling.models.archive import Archivable, copies_index
from scheduling.models.cluster import ClusterRecord
from scheduling.models.visibility import Guarded

OPEN = 2**31 - 1  # the `to_revision` of a row that is still current
_SPAN = ("to_revision", "from_revision")
POD_INDEX_TAIL = (*_SPAN, "namespace", "name", "phase", "shape", "id")

V = TypeVar("V", bound="Version")


class Revision(ClusterRecord, Guarded):
    """One batch of changes. A state can be rebuilt for exactly as long as its row exists, here or in the archive.

    The table keeps at least the first of each minute, and those that an import, a break, a survey or an attempt needs.
    """

    withheld_fields = ("pods", "pending", "changes")

    number = models.PositiveIntegerField()
    at = models.DateTimeField(help_text="When the data was true. It never falls as the number rises.")
    valid_until = models.DateTimeField(
        null=True, help_text="The next revision's time, once retention has removed that."
    )
    recorded_at = models.DateTimeField(default=timezone.now)
    source = models.CharField(max_length=16, help_text="import, watch or demo")
    server_version = models.CharField(max_length=64, blank=True, default="")
    kubelet_version = models.CharField(max_length=64, blank=True, default="")
    nodes = models.PositiveIntegerField()
    pods = models.PositiveIntegerField(help_text="Without those that have finished.")
    pending = models.PositiveIntegerField()
    changes = models.JSONField(default=dict, help_text="By kind, how many were added, changed and removed.")
    disputed = models.BooleanField(db_default=False, help_text="An archived binding that was not explained saw it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "number"], name="revision_number")]
        indexes = [
            models.Index(fields=["cluster", "at", "number"], name="revision_at"),
            models.Index(
                fields=["cluster", "number"], name="revision_break", condition=models.Q(valid_until__isnull=False)
            ),
        ]


class Backlog(ClusterRecord):
    """The pending pods at a revision, by the cause of their latest attempt."""

    revision = models.PositiveIntegerField()
    at = models.DateTimeField()
    counts = models.JSONField(help_text="By category of cause, then by namespace.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "revision"], name="backlog_revision")]


class Versions(models.QuerySet[V]):
    def at(self, revision: int) -> Self:
        # Negated, so that SQLite does not take the index on `from_revision`, which would match nearly every row.
        return self.filter(to_revision__gt=revision).exclude(from_revision__gt=revision)

    def at_any(self, revisions: Sequence[int]) -> Self:
        absent = (models.Q(to_revision__lte=number) | models.Q(from_revision__gt=number) for number in revisions)
        return self.filter(to_revision__gt=min(revisions)).exclude(*absent)


class Version(ClusterRecord):
    from_revision = models.PositiveIntegerField()
    to_revision = models.PositiveIntegerField(default=OPEN)

    objects = Versions.as_manager()

    class Meta:
        abstract = True
        indexes = [
            models.Index(fields=["cluster", "from_revision"], name="%(class)s_from"),
            models.Index(fields=["cluster", "to_revision"], name="%(class)s_to"),
        ]


class NodeVersion(Version):
    name = models.TextField()
    uid = models.TextField()
    digest = models.CharField(max_length=32)
    pool = models.TextField()
    zone = models.TextField()
    unschedulable = models.BooleanField()
    kubelet_version = models.TextField()
    allocatable = models.JSONField(help_text="Millicores of CPU, and whole units of everything else.")
    taints = models.JSONField()
    labels = models.JSONField()
    manifest = models.TextField()

    class Meta(Version.Meta):
        indexes = [
            *Version.Meta.indexes,
            models.Index(fields=["cluster", "name", "to_revision"], name="node_name"),
            models.Index(fields=["cluster", *_SPAN, "name", "pool", "zone", "unschedulable"], name="node_place"),
        ]


class NodeUsage(Version, Archivable):
    """What the pods on a node request, kept up to date so that no page has to add them up."""

    name = models.TextField()
    requested = models.JSONField(help_text="In the units of `allocatable`, with the number of pods under `pods`.")

    class Meta(Version.Meta):
        indexes = [
            models.Index(fields=["cluster", "to_revision"], name="usage_to"),
            models.Index(fields=["cluster", "name", "to_revision"], name="usage_name"),
            copies_index("usage_copies"),
        ]


class PodShape(ClusterRecord):
    """What alike pods have in common, stored once."""

    digest = models.CharField(max_length=32)
    workload_kind = models.TextField(help_text="With its group, if it is a custom resource.")
    workload_name = models.TextField()
    priority = models.BigIntegerField()
    requests = models.JSONField(help_text="In the units of a node's `allocatable`.")
    manifest = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "digest"], name="shape_digest")]
        indexes = [models.Index(fields=["cluster", "workload_name", "workload_kind"], name="shape_workload")]

    def workload(self, namespace: str) -> WorkloadRef | None:
        return WorkloadRef.of(self.workload_kind, namespace, self.workload_name) if self.workload_kind else None


class PodVersion(Version, Archivable):
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    shape = models.ForeignKey(PodShape, models.DO_NOTHING, related_name="+", db_constraint=False)
    phase = models.TextField()
    node_name = models.TextField()
    nominated_node = models.TextField()
    created = models.TextField(help_text="RFC 3339, or empty.")
    started = models.TextField()
    extras = models.TextField(help_text="`Pod.extras` as JSON, or empty.")

    class Meta(Version.Meta):
        indexes = [
            *Version.Meta.indexes,
            # One for each order of the list, with all that the list filters by.
            models.Index(fields=["cluster", "namespace", "name", *_SPAN, "phase", "shape", "id"], name="pod_name"),
            models.Index(fields=["cluster", "node_name", *POD_INDEX_TAIL], name="pod_node"),
            models.Index(fields=["cluster", "created", *POD_INDEX_TAIL], name="pod_created"),
            copies_index("pod_copies"),
        ]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class ObjectVersion(Version, Archivable):
    """Any object but a node or a pod."""

    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    digest = models.CharField(max_length=32)
    spec_digest = models.CharField(max_length=32, db_default="")
    edited = models.BooleanField(db_default=False, help_text="It is new or its spec changed, and not just its status.")
    manifest = models.TextField()

    class Meta(Version.Meta):
        indexes = [
            *Version.Meta.indexes,
            models.Index(
                fields=["cluster", "kind", "from_revision"], name="object_edit", condition=models.Q(edited=True)
            ),
            models.Index(fields=["cluster", "name", "namespace", "kind", "to_revision"], name="object_name"),
            models.Index(fields=["cluster", "kind", "to_revision"], name="object_kind"),
            copies_index("object_copies"),
        ]


class PodEvent(ClusterRecord, Guarded):
    """What the scheduler or the autoscaler said of a pod."""

    redacted_fields = ("message",)

    uid = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    pod_uid = models.TextField()
    reason = models.TextField()
    message = models.TextField()
    reporter = models.TextField()
    first_seen = models.TextField(help_text="RFC 3339, or empty.")
    last_seen = models.TextField()
    count = models.BigIntegerField()
    related_uid = models.TextField(help_text="Of the pod that preempted this one.")
    recorded_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "namespace", "name", "uid"], name="event_uid")]
        indexes = [models.Index(fields=["cluster", "recorded_at"], name="event_recorded")]
