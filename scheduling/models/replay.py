"""Files that were made to be downloaded."""

from django.db import models

from scheduling.models.run import Run


class StateFile(models.Model):
    """What an attempt saw, as `schedviz explain` reads it."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    data = models.BinaryField()

    def __str__(self) -> str:
        return f"state file of run {self.run_id}"
