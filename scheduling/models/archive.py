"""The compressed part of a watched cluster's history. `services/archive` says how it is used."""

from django.db import models

from scheduling.models.cluster import ClusterRecord

_BOUNDS = ("max_to", "min_to", "min_from", "max_from", "min_id", "max_id", "min_at", "max_at")


class ArchiveBlock(ClusterRecord):
    """Rows of one table. The bounds are of their ids, `from_revision` and `to_revision`, and `at`.

    An attempt or a revision counts as a version that holds for its one revision.
    """

    table = models.CharField(max_length=32, help_text="The name of a model, in lower case.")
    kind = models.TextField(help_text="Of its rows, if they have one.")
    has_edits = models.BooleanField()
    min_id = models.BigIntegerField()
    max_id = models.BigIntegerField()
    min_from = models.PositiveIntegerField()
    max_from = models.PositiveIntegerField()
    min_to = models.PositiveIntegerField()
    max_to = models.PositiveIntegerField()
    min_at = models.BigIntegerField(null=True, help_text="In microseconds since 1970.")
    max_at = models.BigIntegerField(null=True)
    # What a search reads comes first, so that SQLite need not read the rest.
    deleted = models.BinaryField()
    names = models.BinaryField()
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "table", *_BOUNDS, "kind", "has_edits"], name="block_bounds")]


class Restoration(ClusterRecord):
    """Notes that the rows of one selection were copied out of the archive, from the blocks up to `last_block`."""

    digest = models.CharField(max_length=32)
    last_block = models.BigIntegerField()
    copied_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "digest"], name="restoration_digest")]


class Archivable(models.Model):
    copied_at = models.DateTimeField(null=True, help_text="Set on a passing copy of a row that is in the archive.")

    class Meta:
        abstract = True


def copies_index(name: str) -> models.Index:
    return models.Index(fields=["cluster", "copied_at"], name=name, condition=models.Q(copied_at__isnull=False))
