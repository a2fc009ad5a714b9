"""Runs: follow one, list them, cancel one."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse

from scheduling.api.schema import RunResultField
from scheduling.filters import RunFilter
from scheduling.models import Run
from scheduling.services.run_subjects import subjects_of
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


class ListedRunSerializer(RunSerializer):
    about = serializers.SerializerMethodField(help_text="What it was asked, in one line for people.")

    class Meta(RunSerializer.Meta):
        fields = read_only_fields = (*RunSerializer.Meta.fields, "about")  # type: ignore[assignment]

    def get_about(self, run: Run) -> str:
        return str(self.context["subjects"][run.id])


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

    @extend_schema(responses=ListedRunSerializer(many=True))
    def list(self, request: Request, *arguments: Any, **options: Any) -> Response:
        runs = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        listed = ListedRunSerializer(runs, many=True, context={"subjects": subjects_of(runs)})
        return self.get_paginated_response(listed.data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        """Stops a run. What it has already stored is kept. A finished run is left as it is."""
        return Response(RunSerializer(queue.cancel(self.get_object())).data)
