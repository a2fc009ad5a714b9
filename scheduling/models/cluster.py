from django.apps import apps
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from scheduling.models.visibility import Guarded

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]*"
NAME_RULE = "A cluster's name holds letters, digits, '.', '_' and '-', and starts with a letter or digit."


class _Existing(models.Manager["Cluster"]):
    """Leaves out a cluster that was made for an upload of which nothing was stored. Its row holds the failed run."""

    def get_queryset(self) -> models.QuerySet["Cluster"]:
        runs = apps.get_model("scheduling", "Run").objects.filter(cluster=models.OuterRef("id"), finished_at=None)
        abandoned = models.Q(provisional=True, revision=0, watched=False) & ~models.Exists(runs)
        return super().get_queryset().exclude(abandoned)


class Cluster(Guarded):
    """Writers change its row while others hold a copy, so save only the fields that you mean to change."""

    withheld_fields = ("warnings",)

    name = models.CharField(max_length=253, unique=True, validators=[RegexValidator(rf"\A{NAME_PATTERN}\Z", NAME_RULE)])
    kube_version = models.CharField(max_length=64, blank=True, default="", help_text="The release to assume.")
    server_version = models.CharField(max_length=64, blank=True, default="", help_text="As the API server reports it.")
    kubelet_version = models.CharField(max_length=64, blank=True, default="", help_text="The newest among its nodes.")
    demo = models.BooleanField(default=False)
    watched = models.BooleanField(default=False)
    provisional = models.BooleanField(default=False, help_text="Made by an upload, not asked for by itself.")
    undone_imports = models.PositiveIntegerField(default=0, help_text="An undo frees revision numbers for reuse.")
    created_at = models.DateTimeField(default=timezone.now)

    revision = models.PositiveIntegerField(default=0, help_text="The newest revision, or 0 while it has no data.")
    confirmed_at = models.DateTimeField(null=True, help_text="When the newest revision was last known to be true.")
    warnings = models.JSONField(default=list, help_text="What the last import warned of.")

    retention_days = models.PositiveIntegerField(null=True, help_text="Null for the default, 0 for no limit.")
    retention_megabytes = models.PositiveIntegerField(null=True, help_text="Null for the default, 0 for no limit.")
    history_from = models.DateTimeField(
        null=True, help_text="The oldest moment that can be replayed. Pinned attempts may be older."
    )
    archived_through = models.PositiveIntegerField(db_default=0, help_text="Later revisions are all in their table.")
    footprint = models.JSONField(null=True, help_text="A `Footprint`: what its records took when last measured.")

    every = models.Manager["Cluster"]()
    objects = _Existing()

    def __str__(self) -> str:
        return self.name


class ClusterRecord(models.Model):
    """A row that is written in bulk.

    The database checks none of its references, which on PostgreSQL would double the cost of a large write. Instead,
    whoever adds or removes such rows holds the lock on the cluster's row.
    """

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="+", db_constraint=False, db_index=False)

    class Meta:
        abstract = True
