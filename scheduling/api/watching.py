"""How a cluster is being watched, what was missed, how well we agree with its scheduler, and who evicted whom."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers, views
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.clusters import ClusterScoped
from scheduling.api.reading import query
from scheduling.models import Eviction, Gap, Watch
from scheduling.services import watching


class WatchSerializer(serializers.Serializer[Any]):
    state = serializers.ChoiceField(Watch.State.values)
    server = serializers.CharField(help_text="The API server's URL.")
    last_contact = serializers.DateTimeField(allow_null=True)
    lag_seconds = serializers.FloatField(help_text="The age of the oldest change that is not stored yet.")
    problems = serializers.DictField(
        child=serializers.CharField(), help_text="By kind, why it is not recorded in full."
    )


class AgreementRateSerializer(serializers.Serializer[Any]):
    attempts = serializers.IntegerField(help_text="The newest observed attempts, at most 10,000.")
    agrees = serializers.IntegerField()
    tied = serializers.IntegerField()
    outranked = serializers.IntegerField()
    disagrees = serializers.IntegerField()
    rate = serializers.FloatField(allow_null=True, help_text="The share that agrees or is tied, from 0 to 1.")
    low = serializers.BooleanField(help_text="Whether it is lower than node sampling accounts for.")
    advice = serializers.CharField(allow_blank=True)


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


class EvictionQuery(serializers.Serializer[Any]):
    pod = serializers.CharField(required=False, max_length=320, help_text="A victim, as namespace/name.")


class WatchView(ClusterScoped, views.APIView):
    @extend_schema(responses=WatchSerializer)
    def get(self, request: Request, cluster: str) -> Response:
        """The state of the cluster's watcher."""
        if status := watching.watch_status(self.cluster):
            return Response(WatchSerializer(status).data)
        raise NotFound(f"{cluster} has never been watched. Run `schedviz watch --cluster {cluster}`.")


class AgreementView(ClusterScoped, views.APIView):
    @extend_schema(responses=AgreementRateSerializer)
    def get(self, request: Request, cluster: str) -> Response:
        """How often our answer is the real scheduler's. A low rate reveals a custom profile or plugin."""
        return Response(AgreementRateSerializer(watching.agreement_of(self.cluster)).data)


class GapList(ClusterScoped, generics.ListAPIView[Gap]):
    """The times in which decisions may have gone unrecorded, newest first."""

    queryset = Gap.objects.none()
    serializer_class = GapSerializer

    def get_queryset(self) -> Any:
        return watching.gaps_between(self.cluster)


@extend_schema(parameters=[EvictionQuery])
class EvictionList(ClusterScoped, generics.ListAPIView[Eviction]):
    """The victims of observed preemptions, each with its preemptor, newest first."""

    queryset = Eviction.objects.none()
    serializer_class = EvictionSerializer

    def get_queryset(self) -> Any:
        evictions = watching.evictions(self.cluster)
        if pod := query(self.request, EvictionQuery).get("pod"):
            namespace, _, name = pod.rpartition("/")
            return evictions.filter(namespace=namespace or "default", name=name)
        return evictions
