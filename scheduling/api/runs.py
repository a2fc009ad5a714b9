"""Runs: follow one, list them, cancel one."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from scheduling.api.schema import RunResultField
from scheduling.filters import RunFilter
from scheduling.models import Run
from scheduling.services.runs import queue


class RunSerializer(serializers.ModelSerializer[Run]):
    cluster = serializers.CharField(source="cluster.name", read_only=True)
    error = serializers.SerializerMethodField()
    result = RunResultField(read_only=True)

    class Meta:
        model = Run
        fields = read_only_fields = (
            *("id", "kind", "cluster", "status", "progress", "stage", "error", "result"),
            *("created_at", "started_at", "finished_at"),
        )

    def get_error(self, run: Run) -> str | None:
        return run.error or None


def accepted(run: Run, request: Request) -> Response:
    """Returns the answer of every route that starts a run."""
    location = reverse("api:run-detail", args=[run.id], request=request)
    return Response(RunSerializer(run).data, status=202, headers={"Location": location})


class RunViewSet(viewsets.ReadOnlyModelViewSet[Run]):
    """Work that was handed to a worker."""

    queryset = (
        Run.objects.filter(parent=None, cluster__isnull=False)
        .select_related("cluster")
        .defer("parameters", "checkpoint", "uploads")
    )
    serializer_class = RunSerializer
    filterset_class = RunFilter
    lookup_value_regex = r"[0-9]{1,18}"

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stops a run. What it has already stored is kept. A finished run is left as it is."""
        return Response(RunSerializer(queue.cancel(self.get_object())).data)
