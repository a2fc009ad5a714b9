"""What-ifs, counts and scale-up plans. Each is a run, whose `result` is the JSON that the command prints."""

from collections.abc import Callable
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import SimulationSerializer, cluster_named, run_options
from scheduling.api.reading import AlwaysJson
from scheduling.api.runs import RunSerializer, accepted
from scheduling.autoscale.limits import Limits
from scheduling.controllers.cluster import MAX_PODS
from scheduling.models import Run
from scheduling.services import planning
from scheduling.whatif.changes import ACTIONS, Change


class ChangeSerializer(serializers.Serializer[Any]):
    action = serializers.ChoiceField(list(ACTIONS))
    target = serializers.CharField(max_length=10_000, help_text="Nodes, a zone or a workload, as for `simulate`.")
    value = serializers.CharField(default="", allow_blank=True, max_length=2000)


class ManifestsSerializer(SimulationSerializer):
    manifests = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="YAML or JSON that is not applied yet."
    )


class WhatIfSerializer(ManifestsSerializer):
    changes = ChangeSerializer(many=True, required=False)

    def validate_changes(self, changes: list[dict[str, str]]) -> list[Change]:
        return [Change(**change) for change in changes]


class CapacitySerializer(WhatIfSerializer):
    pod = serializers.CharField(required=False, max_length=320, help_text="The pod to copy, as namespace/name.")
    workload = serializers.CharField(required=False, max_length=360, help_text="Instead of `pod`.")
    limit = serializers.IntegerField(required=False, min_value=1, max_value=MAX_PODS, help_text="Stop at this many.")


def _limit(**more: Any) -> serializers.IntegerField:
    return serializers.IntegerField(required=False, min_value=0, max_value=10**9, **more)


class LimitsSerializer(serializers.Serializer[Any]):
    """As cluster-autoscaler's flags of these names. 0 is no limit."""

    max_nodes_total = _limit()
    max_nodes_per_scaleup = _limit()
    cores_total = _limit()
    memory_total = _limit(help_text="In GiB.")


class ScaleUpSerializer(ManifestsSerializer):
    expanders = serializers.ListField(child=serializers.CharField(max_length=64), required=False, max_length=16)
    node_groups = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="The text of a node-groups file."
    )
    limits = LimitsSerializer(required=False)

    def validate_limits(self, limits: dict[str, int]) -> Limits:
        return Limits(**limits)


class _Asking(APIView):
    content_negotiation_class = AlwaysJson

    def submit(self, form: type[ManifestsSerializer], submit: Callable[..., Run]) -> Response:
        cluster = cluster_named(self.kwargs["cluster"])
        return accepted(submit(cluster, **run_options(self.request, cluster, form)), self.request)


class WhatIfView(_Asking):
    @extend_schema(request=WhatIfSerializer, responses={202: RunSerializer})
    def post(self, request: Request, cluster: str) -> Response:
        """Applies manifests and changes to a copy of one moment, schedules, and compares before and after."""
        return self.submit(WhatIfSerializer, planning.submit_what_if)


class CapacityView(_Asking):
    @extend_schema(request=CapacitySerializer, responses={202: RunSerializer})
    def post(self, request: Request, cluster: str) -> Response:
        """Counts how many more of a pod fit, on which nodes, and what stops the next one."""
        return self.submit(CapacitySerializer, planning.submit_capacity)


class ScaleUpView(_Asking):
    @extend_schema(request=ScaleUpSerializer, responses={202: RunSerializer})
    def post(self, request: Request, cluster: str) -> Response:
        """Plans new nodes for the pods that do not fit."""
        return self.submit(ScaleUpSerializer, planning.submit_scale_up)
