"""The runs that ask a question of one cluster. The `result` of most is the JSON that their command prints."""

from collections.abc import Callable
from typing import Any

from django.urls import URLPattern, re_path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import MomentQuery, cluster_named, revision_asked
from scheduling.api.reading import KubeVersionField, checked
from scheduling.api.runs import RunSerializer, accepted
from scheduling.autoscale.limits import Limits
from scheduling.controllers.cluster import MAX_PODS
from scheduling.engine.seeded_random import MAX_SEED, MIN_SEED
from scheduling.models import Run
from scheduling.models.cluster import NAME_PATTERN
from scheduling.profiles.spec import ALGORITHMS
from scheduling.services.run_kinds.explain import submit_explanation
from scheduling.services.run_kinds.planning import submit_capacity, submit_scale_up, submit_what_if
from scheduling.services.run_kinds.simulate import submit_simulation
from scheduling.whatif.changes import ACTIONS, Change


class SimulationSerializer(MomentQuery):
    profile = serializers.CharField(required=False, max_length=253, help_text="A stored profile, by name.")
    algorithm = serializers.ChoiceField(ALGORITHMS, required=False)
    kube_version = KubeVersionField()
    seed = serializers.IntegerField(required=False, min_value=MIN_SEED, max_value=MAX_SEED, help_text="Breaks ties.")


class ExplanationSerializer(SimulationSerializer):
    pod = serializers.CharField(
        required=False, max_length=320, help_text="One pod, as namespace/name. A placed pod answers 'why that node'."
    )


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


class ScaleUpSerializer(WhatIfSerializer):
    expanders = serializers.ListField(child=serializers.CharField(max_length=64), required=False, max_length=16)
    node_groups = serializers.CharField(
        required=False, allow_blank=True, trim_whitespace=False, help_text="The text of a node-groups file."
    )
    limits = LimitsSerializer(required=False)

    def validate_limits(self, limits: dict[str, int]) -> Limits:
        return Limits(**limits)


def question_route(name: str, path: str, form: type[MomentQuery], submit: Callable[..., Run], doc: str) -> URLPattern:
    """Returns the route that starts a run on a cluster. `submit` gets the form's values, `revision` and `user`."""

    class View(APIView):
        @extend_schema(request=form, responses={202: RunSerializer}, description=doc)
        def post(self, request: Request, cluster: str) -> Response:
            found, asked = cluster_named(cluster), checked(form, request.data)
            asked["revision"] = revision_asked(found, asked)
            asked.pop("at", None)
            return accepted(submit(found, **asked, user=request.user.get_username()), request)

    return re_path(rf"^clusters/(?P<cluster>{NAME_PATTERN})/{path}/$", View.as_view(), name=name)


_EXPLAINS = "Evaluates each pending pod, or one pod, alone on every node."
_SIMULATES = "Schedules the pending pods in queue order; each placement or preemption counts for the next."
_SUPPOSES = "Applies manifests and changes to a copy of one moment, schedules, and compares before and after."
_COUNTS = "Counts how many more of a pod fit, on which nodes, and what stops the next one."
_PLANS = "Plans new nodes for the pods that do not fit."
ROUTES = (
    question_route("cluster-explanations", "explanations", ExplanationSerializer, submit_explanation, _EXPLAINS),
    question_route("cluster-simulations", "simulations", SimulationSerializer, submit_simulation, _SIMULATES),
    question_route("what-if", "what-ifs", WhatIfSerializer, submit_what_if, _SUPPOSES),
    question_route("capacity", "capacity", CapacitySerializer, submit_capacity, _COUNTS),
    question_route("scale-up", "scale-ups", ScaleUpSerializer, submit_scale_up, _PLANS),
)
