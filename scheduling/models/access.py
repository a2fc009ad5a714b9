"""Who may do what. Users and groups are Django's own."""

from django.conf import settings
from django.db import models


class Grant(models.Model):
    """A role for a user or a group, by name, so that it can be given before the first login."""

    class Holder(models.TextChoices):
        USER = "user"
        GROUP = "group"

    class Role(models.TextChoices):  # weakest first
        VIEWER = "viewer"
        OPERATOR = "operator"
        ADMIN = "admin"

    holder = models.CharField(max_length=5, choices=Holder)
    name = models.CharField(max_length=150)
    role = models.CharField(max_length=8, choices=Role)
    namespaces = models.JSONField(default=list, blank=True, help_text="All that a viewer may see. Empty for all.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["holder", "name"], name="one_grant_per_holder")]


class ApiToken(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    ending = models.CharField(max_length=4, blank=True, help_text="The token's last characters, to recognise it by.")
    digest = models.CharField(max_length=64, unique=True, help_text="SHA-256. The token itself is never stored.")
    created_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)
