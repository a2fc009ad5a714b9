from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from scheduling.models.cluster import NAME_PATTERN, Cluster

NAME_RULE = "A profile's name holds letters, digits, '.', '_' and '-', and starts with a letter or digit."


class StoredProfile(models.Model):
    """A scheduler that clusters can be evaluated with. Attempts copy what they ran, so they outlive it."""

    name = models.CharField(max_length=100, unique=True, validators=[RegexValidator(rf"\A{NAME_PATTERN}\Z", NAME_RULE)])
    version = models.PositiveIntegerField(default=0, help_text="The number of the current version.")

    def __str__(self) -> str:
        return self.name


class ProfileVersion(models.Model):
    """Never changed once written."""

    profile = models.ForeignKey(StoredProfile, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    text = models.TextField(blank=True, help_text="The document of `spec`, for editing.")
    spec = models.JSONField(help_text="What the text was read as: a SchedulerSpec.")
    note = models.CharField(max_length=200, blank=True, default="")
    author = models.CharField(max_length=150, blank=True, default="")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["profile", "number"], name="profile_version_number")]


class ProfileAssignment(models.Model):
    cluster = models.OneToOneField(Cluster, models.CASCADE, related_name="+")
    profile = models.ForeignKey(StoredProfile, models.CASCADE, related_name="assignments")
