"""The backlog over time, and two moments side by side."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import ClusterScoped
from scheduling.api.reading import query
from scheduling.kube.errors import InputError
from scheduling.services.replaying.moments import Moments, compare_moments
from scheduling.services.replaying.options import parse_moment, revision_in_force
from scheduling.services.replaying.timeline import TimelineResult, timeline_result
from scheduling.text.references import as_json


class SpanQuery(serializers.Serializer[Any]):
    since = serializers.DateTimeField(required=False, help_text="By default, the start of the history.")
    until = serializers.DateTimeField(required=False, help_text="By default, its end.")


class MomentField(serializers.CharField):
    def to_internal_value(self, data: Any) -> Any:
        try:
            return parse_moment(super().to_internal_value(data))
        except InputError as error:
            raise serializers.ValidationError(str(error)) from None


class MomentsQuery(serializers.Serializer[Any]):
    before = MomentField(help_text="A time or a revision.")
    after = MomentField(required=False, help_text="A time or a revision. By default, now.")


class TimelineView(ClusterScoped, APIView):
    @extend_schema(parameters=[SpanQuery], responses=TimelineResult)
    def get(self, request: Request, cluster: str) -> Response:
        """The backlog by cause over time, with changes to nodes and taints, rollouts, preemptions and gaps."""
        return Response(as_json(timeline_result(self.cluster, **query(request, SpanQuery))))


class MomentsView(ClusterScoped, APIView):
    @extend_schema(parameters=[MomentsQuery], responses=Moments)
    def get(self, request: Request, cluster: str) -> Response:
        """What differs between two moments."""
        asked = query(request, MomentsQuery)
        before, after = (revision_in_force(self.cluster, asked.get(side)) for side in ("before", "after"))
        return Response(as_json(compare_moments(self.cluster, before, after)))
