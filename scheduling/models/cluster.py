from django.db import models


class Cluster(models.Model):
    name = models.CharField(max_length=253, unique=True)
    kube_version = models.CharField(max_length=64, blank=True, default="")

    def __str__(self) -> str:
        return self.name
