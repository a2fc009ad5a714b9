"""Replays of an attempt and of a window of time, and an attempt's state as a file."""

from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.attempts import attempt_numbered
from scheduling.api.clusters import ClusterScoped, MomentQuery, revision_asked
from scheduling.api.reading import KubeVersionField, checked
from scheduling.api.runs import RunSerializer, accepted
from scheduling.api.timeline import SpanQuery
from scheduling.engine.seeded_random import MAX_SEED, MIN_SEED
from scheduling.models import Run
from scheduling.profiles import ALGORITHMS
from scheduling.services.profiles import DEFAULT_PROFILE
from scheduling.services.replaying.options import Variation
from scheduling.services.run_kinds.replay import submit_replay
from scheduling.services.run_kinds.state import FILES_KEPT, file_of, submit_state
from scheduling.services.run_kinds.window import submit_window


class VariationSerializer(serializers.Serializer[Any]):
    profile = serializers.CharField(
        required=False, allow_blank=True, max_length=100, help_text=f"A stored profile, or `{DEFAULT_PROFILE}`."
    )
    algorithm = serializers.ChoiceField(ALGORITHMS, required=False, allow_blank=True)
    kube_version = KubeVersionField()
    seed = serializers.IntegerField(required=False, min_value=MIN_SEED, max_value=MAX_SEED)


class ReplaySerializer(VariationSerializer, MomentQuery):
    at = serializers.DateTimeField(required=False, help_text="Evaluate the pod against the cluster as it was then.")


class WindowSerializer(VariationSerializer, SpanQuery):
    pass


class StateSerializer(serializers.Serializer[Any]):
    anonymize = serializers.BooleanField(default=False, help_text="Replace every name, consistently.")


def _variation(asked: dict[str, Any]) -> Variation:
    return Variation(**{name: asked[name] for name in Variation._fields if name in asked})


class ReplayView(APIView):
    @extend_schema(request=ReplaySerializer, responses={202: RunSerializer})
    def post(self, request: Request, pk: str) -> Response:
        """Recomputes an attempt from stored history. The run's result has `identical`, and the `differences`.

        With no body it runs as it was recorded. What the body names is changed, and the rest stays.
        """
        row, asked = attempt_numbered(pk), checked(ReplaySerializer, request.data)
        revision = revision_asked(row.cluster, asked)
        return accepted(submit_replay(row, _variation(asked), revision, user=request.user.get_username()), request)


class StateView(APIView):
    @extend_schema(request=StateSerializer, responses={202: RunSerializer})
    def post(self, request: Request, pk: str) -> Response:
        """Makes a file of what the attempt saw. The run's result has the `command` that explains it again."""
        row, asked = attempt_numbered(pk), checked(StateSerializer, request.data)
        return accepted(submit_state(row, asked["anonymize"], user=request.user.get_username()), request)


class StateFileView(APIView):
    @extend_schema(responses={(200, "application/gzip"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: str) -> HttpResponse:
        """The file that a `state` run made."""
        run = Run.objects.filter(id=pk, kind="state", status=Run.Status.SUCCEEDED).first()
        if run is None:
            raise NotFound(f"Run {pk} is not a finished run that made a state file.")
        if (data := file_of(run)) is None:
            raise NotFound(f"Only a cluster's newest {FILES_KEPT} state files are kept. Make this one again.")
        disposition = content_disposition_header(True, run.result["filename"]) or ""
        return HttpResponse(data, content_type="application/gzip", headers={"Content-Disposition": disposition})


class WindowView(ClusterScoped, APIView):
    @extend_schema(request=WindowSerializer, responses={202: RunSerializer})
    def post(self, request: Request, cluster: str) -> Response:
        """Plays a window's arrivals and departures again under another scheduler, and compares with the record."""
        asked, user = checked(WindowSerializer, request.data), request.user.get_username()
        run = submit_window(self.cluster, asked.get("since"), asked.get("until"), _variation(asked), user=user)
        return accepted(run, request)
