"""Stored attempts, with all that it takes to make each one again.

An attempt saw its `revision`, then its overlay's changes up to its `step`, with its own pod in the form that it
keeps. That one rule covers explanations, simulations, what-ifs and observations.
"""

from django.db import models

from scheduling.kube.workloads import WorkloadRef
from scheduling.models.archive import Archivable, copies_index
from scheduling.models.cluster import ClusterRecord
from scheduling.models.history import PodShape
from scheduling.models.run import UNFINISHED
from scheduling.models.visibility import Guarded, redact_for_viewer
from scheduling.text.references import Text

_FILTERED = ("purpose", "origin", "agreement", "category", "revision", "at", "pinned", "run")
_NODES = ("node", "observed_node", "nominated_node")


class Setup(ClusterRecord):
    """The scheduler that made an attempt, frozen."""

    digest = models.CharField(max_length=32)
    title = models.TextField(help_text="The profile or algorithm, in a few words.")
    release = models.CharField(max_length=32)
    release_source = models.CharField(max_length=16)
    release_why = models.TextField()
    engine_version = models.PositiveIntegerField()
    seed = models.BigIntegerField()
    warnings = models.JSONField(default=list)
    spec = models.TextField(help_text="A SchedulerSpec, as JSON.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "digest"], name="setup_digest")]

    def __str__(self) -> str:
        return f"{self.title} on {self.release}"


class NodeSet(ClusterRecord):
    """The names behind the rows of many matrices, and behind the victims of their large preemptions."""

    digest = models.CharField(max_length=32)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "digest"], name="node_set_digest")]


class StoredMatrix(ClusterRecord):
    """Every verdict and score, the preemption candidates and the extenders' replies. Alike pods share one."""

    node_set = models.ForeignKey(NodeSet, models.DO_NOTHING, related_name="+", db_constraint=False)
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "id"], name="matrix_cluster")]


class StoredDiagnosis(ClusterRecord):
    """The fixes and facts of an attempt."""

    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "id"], name="diagnosis_cluster")]


class OverlayChange(ClusterRecord):
    """An object that was put or removed on top of a revision. It is no part of the history."""

    overlay = models.BigIntegerField()
    step = models.PositiveIntegerField()
    kind = models.TextField()
    key = models.TextField()
    node_name = models.TextField(help_text="Of a pod that is put.")
    shape = models.ForeignKey(PodShape, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)
    body = models.TextField(help_text="A manifest or a pod's own values, as JSON. Empty for a removal.")

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "overlay", "key"], name="overlay_key"),
            models.Index(fields=["cluster", "overlay", "node_name"], name="overlay_node"),
        ]


class StoredAttempt(ClusterRecord, Guarded, Archivable):
    redacted_fields = ("note",)

    class Outcome(models.TextChoices):
        SCHEDULED = "scheduled"
        UNSCHEDULABLE = "unschedulable"
        GATED = "gated"
        IGNORED = "ignored"
        ERROR = "error"

    class Origin(models.TextChoices):
        SIMULATED = "simulated"
        OBSERVED = "observed"

    class Purpose(models.TextChoices):
        EXPLANATION = "explanation"
        SIMULATION = "simulation"
        WHAT_IF = "what-if"
        OBSERVATION = "observation"
        REFRESH = "refresh"  # the same cause in a later state, which is kept only until the next one

    class Agreement(models.TextChoices):
        AGREES = "agrees"
        TIED = "tied"
        OUTRANKED = "outranked"
        DISAGREES = "disagrees"

    run = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="+", db_constraint=False)
    origin = models.CharField(max_length=10, choices=Origin)
    purpose = models.CharField(max_length=12, choices=Purpose)
    triage = models.BooleanField(help_text="Whether it speaks for the real pod, under the cluster's own scheduler.")
    pinned = models.BooleanField(default=False, help_text="Retention keeps it, and all that it needs.")
    at = models.DateTimeField(help_text="The moment that it is about.")
    recorded_at = models.DateTimeField()

    revision = models.PositiveIntegerField()
    overlay = models.BigIntegerField(null=True)
    step = models.PositiveIntegerField()
    setup = models.ForeignKey(Setup, models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    cursor = models.BigIntegerField()
    next_cursor = models.BigIntegerField()

    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    shape = models.ForeignKey(PodShape, models.DO_NOTHING, related_name="+", db_constraint=False)
    priority = models.BigIntegerField()
    created = models.TextField(help_text="When the pod was created: RFC 3339, or empty.")
    placed_on = models.TextField(help_text="Where the pod really runs, if it was evaluated as if it had just arrived.")

    profile = models.TextField()
    outcome = models.CharField(max_length=16, choices=Outcome)
    node = models.TextField()
    decided_by = models.CharField(max_length=16)
    nominated_node = models.TextField(help_text="The node on which it would preempt.")
    node_count = models.PositiveIntegerField()
    feasible_count = models.PositiveIntegerField()
    matrix = models.ForeignKey(StoredMatrix, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)
    checksum = models.BigIntegerField(null=True, help_text="Of a matrix that was left out, to be computed again.")
    diagnosis = models.ForeignKey(StoredDiagnosis, models.DO_NOTHING, null=True, related_name="+", db_constraint=False)

    category = models.TextField()
    cause_key = models.TextField()
    cause_title = models.TextField()
    cause_text = models.TextField(db_column="cause")
    cause_spans = models.JSONField(null=True, help_text="Its references and quotes. Null in formats 1 and 2.")
    headline_length = models.PositiveIntegerField(null=True)
    message = models.TextField()

    agreement = models.CharField(max_length=10, choices=Agreement, blank=True)
    observed_node = models.TextField()
    observed_message = models.TextField()
    rank = models.PositiveIntegerField(null=True, help_text="Of the observed node, by our scores.")
    by_sampling = models.BooleanField(db_default=False, help_text="Node sampling accounts for its rank.")
    note = models.TextField()

    pod_values = models.TextField(help_text="The pod's own values, as JSON.")
    details = models.TextField(help_text="What few attempts have, such as victims and changed claims, as JSON.")

    class Meta:
        indexes = [
            # One for each order of the list, with what it filters by: the rows are ten times as wide.
            models.Index(
                fields=["cluster", "id", "namespace", "name", "outcome", *_FILTERED, *_NODES], name="attempt_listing"
            ),
            models.Index(
                fields=[
                    "cluster",
                    "at",
                    "id",
                    "namespace",
                    "name",
                    "outcome",
                    "purpose",
                    "origin",
                    "agreement",
                    "category",
                    "revision",
                    *_NODES,
                ],
                name="attempt_time",
            ),
            models.Index(fields=["cluster", "namespace", "name", "id", "outcome", *_FILTERED], name="attempt_pod"),
            models.Index(fields=["cluster", "outcome", "id", "namespace", "name", *_FILTERED], name="attempt_outcome"),
            models.Index(
                fields=["name", "namespace", "cluster", "revision", "id", "triage", "uid"], name="attempt_pod_revision"
            ),
            models.Index(fields=["cluster", "revision"], name="attempt_revision"),
            models.Index(
                fields=[
                    "cluster",
                    "id",
                    "origin",
                    "agreement",
                    "by_sampling",
                    "setup",
                    "at",
                    "revision",
                    "observed_node",
                ],
                name="attempt_observed",
                condition=models.Q(origin="observed"),
            ),
            models.Index(
                fields=["cluster", "recorded_at"], name="attempt_refresh", condition=models.Q(purpose="refresh")
            ),
            models.Index(
                fields=["cluster", "revision", "id"],
                name="attempt_archivable",
                condition=models.Q(checksum__isnull=False, overlay__isnull=True),
            ),
            copies_index("attempt_copies"),
        ]

    @property
    def pod(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def cause(self) -> Text:
        """The cause, as far as the viewer may see it."""
        return redact_for_viewer(Text.from_spans(self.cause_text, self.cause_spans))

    @property
    def headline(self) -> Text:
        """The cause's first sentence. Formats 1 and 2 do not mark it, so there it is the whole cause."""
        if not self.headline_length:
            return self.cause
        spans = [span for span in self.cause_spans or () if span[1] <= self.headline_length]
        return redact_for_viewer(Text.sentences(Text.from_spans(self.cause_text[: self.headline_length], spans)))

    @property
    def awaits_fixes(self) -> bool:
        is_undiagnosed = not (self.node or self.diagnosis_id) and self.purpose == self.Purpose.EXPLANATION
        return is_undiagnosed and self.run is not None and self.run.status in UNFINISHED

    @property
    def cause_items(self) -> list[Text]:
        return self.cause.items()

    @property
    def workload(self) -> WorkloadRef | None:
        return self.shape.workload(self.namespace)

    @property
    def verdict(self) -> str:
        """The outcome as pages word it. Only a pod that was really bound is "scheduled"."""
        if self.observed_node or self.placed_on:
            return "scheduled" if self.observed_node else "placed"
        if self.outcome != self.Outcome.SCHEDULED:
            return self.outcome
        return "would fit" if self.category == "scheduled" else "disputed"
