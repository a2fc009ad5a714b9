"""How a cluster is being watched, what was missed, how well we agree with its scheduler, and who evicted whom."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, views
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.clusters import ClusterScoped
from scheduling.filters import EvictionFilter
from scheduling.models import Eviction, Gap
from scheduling.services import watching
from scheduling.services.watching.status import AgreementRate, WatchStatus
from scheduling.text.references import as_json


class GapSerializer(serializers.ModelSerializer[Gap]):
    class Meta:
        model = Gap
        fields = read_only_fields = ("started", "ended", "reason")


class EvictionSerializer(serializers.ModelSerializer[Eviction]):
    at = serializers.DateTimeField(source="attempt.at")
    pod = serializers.CharField(help_text="The victim, as namespace/name.")
    preemptor = serializers.CharField(source="attempt.pod")
    preemptor_priority = serializers.IntegerField(source="attempt.priority")

    class Meta:
        model = Eviction
        fields = ("at", "pod", "priority", "node", "preemptor", "preemptor_priority", "attempt")


class WatchView(ClusterScoped, views.APIView):
    @extend_schema(responses=WatchStatus)
    def get(self, request: Request, cluster: str) -> Response:
        """The state of the cluster's watcher."""
        if status := watching.watch_status(self.cluster):
            return Response(as_json(status))
        raise NotFound(f"{cluster} has never been watched. Run `schedviz watch --cluster {cluster}`.")


class AgreementView(ClusterScoped, views.APIView):
    @extend_schema(responses=AgreementRate)
    def get(self, request: Request, cluster: str) -> Response:
        """How often our answer is the real scheduler's. A low rate reveals a custom profile or plugin."""
        return Response(as_json(watching.agreement_of(self.cluster)))


class GapList(ClusterScoped, generics.ListAPIView[Gap]):
    """The times in which decisions may have gone unrecorded, newest first."""

    queryset = Gap.objects.none()
    serializer_class = GapSerializer

    def get_queryset(self) -> Any:
        return watching.gaps_between(self.cluster)


class EvictionList(ClusterScoped, generics.ListAPIView[Eviction]):
    """The victims of observed preemptions, each with its preemptor, newest first."""

    queryset = Eviction.objects.none()
    serializer_class = EvictionSerializer
    filterset_class = EvictionFilter

    def get_queryset(self) -> Any:
        return watching.evictions(self.cluster)
