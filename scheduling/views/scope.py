"""The cluster and the moment that a request is about. Every page resolves them here."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db.models import Exists, OuterRef, Q, Subquery, Value
from django.http import Http404, HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils import timezone

from scheduling.kube.errors import InputError
from scheduling.kube.node_states import OUT_OF_SERVICE, NodeState
from scheduling.models import Cluster, Import, Revision, Run
from scheduling.models.visibility import is_limited
from scheduling.services import inventory
from scheduling.services.dashboard.freshness import Freshness, freshness_of
from scheduling.services.history import find_revision
from scheduling.services.imports.caveats import Caveats, caveats_at
from scheduling.services.replaying.options import parse_moment, revision_in_force

CLUSTER_COOKIE = "schedviz_cluster"
_IMPORTS_OFFERED = 10


@dataclass(frozen=True)
class Scope:
    cluster: Cluster
    revision: int
    time: datetime  # when the data was true; ages and waits are counted up to it
    at: str = ""  # as the URL gave it; empty for the latest

    @property
    def past(self) -> bool:
        return bool(self.at)

    def as_of(self, revision: int) -> "Scope":
        """Returns the scope for links to what a result saw. It stays the latest only while that cannot move on."""
        is_shown = revision == self.revision and (self.past or not self.cluster.watched)
        return self if is_shown else replace(self, revision=revision, at=str(revision))

    def no_record(self, what: str) -> Http404:
        return Http404(f"{self.cluster.name} has no record of {what}{' at that moment' if self.past else ''}.")

    @cached_property
    def state(self) -> Revision | None:
        return find_revision(self.cluster, self.revision)

    @cached_property
    def freshness(self) -> Freshness:
        return freshness_of(self.cluster, self.time if self.past else None)

    @cached_property
    def caveats(self) -> Caveats:
        return caveats_at(self.cluster, self.revision)

    @cached_property
    def nodes_out_of_service(self) -> list[tuple[NodeState, int]]:
        """How many nodes are in each state but schedulable, the worst first."""
        ids = inventory.node_ids_by_state(inventory.nodes(self.cluster, self.revision))
        return [(state, len(ids[state])) for state in OUT_OF_SERVICE if state in ids]

    @cached_property
    def imports(self) -> list[Revision]:
        """The latest imported revisions, each with its `files`. Several can share a time, so they go by number."""
        files = Import.objects.filter(cluster=self.cluster, revision=OuterRef("number")).order_by("id").values("files")
        rows = Revision.objects.filter(cluster=self.cluster, number__gt=self.cluster.revision - _IMPORTS_OFFERED)
        named = rows.annotate(files=Value("") if is_limited() else Subquery(files[:1]))
        return list(named.filter(source="import").order_by("-number")) if not self.cluster.watched else []

    def url(self, route: str, *args: object, **query: object) -> str:
        """Returns a route's URL at this moment. A route that takes a cluster's name gets it as its first argument."""
        kept = {name: value for name, value in {"at": self.at, **query}.items() if value not in ("", None)}
        if route not in self._without_cluster:
            try:
                return reverse(route, args=(self.cluster.name, *args), query=kept or None)
            except NoReverseMatch:
                self._without_cluster.add(route)
        return reverse(route, args=args, query=kept or None)

    @cached_property
    def _without_cluster(self) -> set[str]:
        """The routes found to take no cluster. A page links to some a hundred times, and each miss is slow."""
        return set()


def scope_of(request: HttpRequest, cluster: str | Cluster) -> Scope:
    if "%00" in request.get_full_path():  # PostgreSQL refuses even to look for it
        raise Http404("No name holds a NUL character.")
    found = Cluster.objects.filter(name=cluster).first() if isinstance(cluster, str) else cluster
    if found is None:
        raise Http404(f"There is no cluster named {cluster}.")
    at = request.GET.get("at", "").strip()
    try:
        return Scope(found, *_moment(found, at), at) if at else _latest(found)
    except InputError as error:
        raise Http404(str(error)) from None


def last_scope(request: HttpRequest, with_moment: bool = False) -> Scope | None:
    """Returns the scope for a page of no cluster: the one last looked at, else the first that is not the demo.

    A cluster that has no data, and is getting none, comes last."""
    remembered = request.COOKIES.get(CLUSTER_COOKIE, "").replace("\0", "")
    loading = Run.objects.filter(cluster=OuterRef("id"), finished_at=None)
    empty = Q(~Exists(loading), revision=0, watched=False)
    ranked = Cluster.objects.alias(empty=empty, other=~Q(name=remembered))
    cluster = ranked.order_by("empty", "other", "demo", "name").first()
    if cluster is None:
        return None
    return scope_of(request, cluster) if with_moment else _latest(cluster)


def _latest(cluster: Cluster) -> Scope:
    return Scope(cluster, cluster.revision, cluster.confirmed_at or timezone.now())


def _moment(cluster: Cluster, at: str) -> tuple[int, datetime]:
    moment = parse_moment(at)
    revision = revision_in_force(cluster, moment)
    if isinstance(moment, int):
        return revision.number, revision.at
    return revision.number, min(moment, max(revision.at, cluster.confirmed_at or moment))
