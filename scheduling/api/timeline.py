"""The backlog over time, and two moments side by side."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import ClusterScoped
from scheduling.api.reading import query
from scheduling.api.watching import GapSerializer
from scheduling.kube.errors import InputError
from scheduling.services.replaying.moments import Moments, compare_moments
from scheduling.services.replaying.options import parse_moment, revision_in_force
from scheduling.services.replaying.timeline import timeline_of
from scheduling.text.references import as_json


class SpanQuery(serializers.Serializer[Any]):
    since = serializers.DateTimeField(required=False, help_text="By default, the start of the history.")
    until = serializers.DateTimeField(required=False, help_text="By default, its end.")


class BacklogSampleSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField(source="time")
    pending = serializers.IntegerField(source="total")
    causes = serializers.DictField(source="counts", child=serializers.IntegerField(), help_text="Pods by category.")


class MarkSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    revision = serializers.IntegerField(help_text="For `?revision=` on other routes.")
    subject = serializers.CharField(help_text="node, pod or preemption")
    text = serializers.CharField()
    detail = serializers.CharField()
    attempt = serializers.IntegerField(allow_null=True, help_text="The preemptor's.")


class TimelineSerializer(serializers.Serializer[Any]):
    since = serializers.DateTimeField(source="span.since")
    until = serializers.DateTimeField(source="span.until")
    backlog = BacklogSampleSerializer(source="trend.samples", many=True)
    marks = MarkSerializer(many=True, help_text="Newest first.")
    complete = serializers.BooleanField(help_text="False if older marks were left out. Ask for a shorter span.")
    gaps = GapSerializer(many=True)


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
    @extend_schema(parameters=[SpanQuery], responses=TimelineSerializer)
    def get(self, request: Request, cluster: str) -> Response:
        """The backlog by cause over time, with changes to nodes and taints, rollouts, preemptions and gaps."""
        return Response(TimelineSerializer(timeline_of(self.cluster, **query(request, SpanQuery))).data)


class MomentsView(ClusterScoped, APIView):
    @extend_schema(parameters=[MomentsQuery], responses=Moments)
    def get(self, request: Request, cluster: str) -> Response:
        """What differs between two moments."""
        asked = query(request, MomentsQuery)
        before, after = (revision_in_force(self.cluster, asked.get(side)) for side in ("before", "after"))
        return Response(as_json(compare_moments(self.cluster, before, after)))
