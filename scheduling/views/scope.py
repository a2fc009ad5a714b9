"""The cluster and the moment that a request is about. Every page resolves them here."""

from dataclasses import dataclass
from datetime import datetime

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from scheduling.models import Cluster

CLUSTER_COOKIE = "schedviz_cluster"


@dataclass(frozen=True)
class Scope:
    cluster: Cluster
    revision: int
    time: datetime
    at: str = ""  # as the URL gave it; empty for the latest

    @property
    def past(self) -> bool:
        return bool(self.at)

    def url(self, route: str, *args: object, **query: object) -> str:
        """A route that takes a cluster's name gets it as its first argument."""
        kept = {name: value for name, value in {"at": self.at, **query}.items() if value not in ("", None)}
        try:
            return reverse(route, args=(self.cluster.name, *args), query=kept)
        except NoReverseMatch:
            return reverse(route, args=args, query=kept)


def scope_of(request: HttpRequest, cluster: str | Cluster) -> Scope:
    found = get_object_or_404(Cluster, name=cluster) if isinstance(cluster, str) else cluster
    return Scope(found, 0, timezone.now(), request.GET.get("at", ""))


def last_scope(request: HttpRequest) -> Scope | None:
    """For pages that belong to no cluster: the one last looked at, else the first."""
    clusters = Cluster.objects.order_by("name")
    cluster = clusters.filter(name=request.COOKIES.get(CLUSTER_COOKIE, "")).first() or clusters.first()
    return scope_of(request, cluster) if cluster else None
