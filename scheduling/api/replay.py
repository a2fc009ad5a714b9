"""Replays of an attempt."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.reading import AlwaysJson, KubeVersionField, checked
from scheduling.api.runs import RunSerializer, accepted
from scheduling.models import StoredAttempt
from scheduling.profiles import ALGORITHMS
from scheduling.services import attempts
from scheduling.services.replaying.attempt import DEFAULT_PROFILE, Variation, submit_replay


class VariationSerializer(serializers.Serializer[Any]):
    profile = serializers.CharField(
        required=False, allow_blank=True, max_length=100, help_text=f"A stored profile, or `{DEFAULT_PROFILE}`."
    )
    algorithm = serializers.ChoiceField(ALGORITHMS, required=False, allow_blank=True)
    kube_version = KubeVersionField()
    seed = serializers.IntegerField(required=False, min_value=-(2**63), max_value=2**63 - 1)


class ReplaySerializer(VariationSerializer):
    at = serializers.DateTimeField(required=False, help_text="Judge the pod against the cluster at this time.")
    revision = serializers.IntegerField(required=False, min_value=1, max_value=2**31 - 1, help_text="Or at this one.")


class AboutAnAttempt(APIView):
    content_negotiation_class = AlwaysJson

    def attempt(self, pk: str) -> StoredAttempt:
        row = attempts.stored().select_related("cluster", "setup").filter(id=pk).first()
        if row is None:
            raise NotFound(f"There is no attempt {pk}. Retention may have removed it.")
        self.check_object_permissions(self.request, row)
        return row


class ReplayView(AboutAnAttempt):
    @extend_schema(request=ReplaySerializer, responses={202: RunSerializer})
    def post(self, request: Request, pk: str) -> Response:
        """Recomputes an attempt from stored history. The run's result has `identical`, and the `differences`.

        With no body it runs as it was recorded. What the body names is changed, and the rest stays.
        """
        row, asked = self.attempt(pk), checked(ReplaySerializer, request.data)
        at, revision = asked.pop("at", None), asked.pop("revision", None)
        run = submit_replay(row, Variation(**asked), at=at, revision=revision, user=request.user.get_username())
        return accepted(run, request)
