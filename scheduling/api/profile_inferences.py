"""Learning a cluster's profile from its scheduler's decisions."""

from django.urls import re_path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import ClusterScoped
from scheduling.api.runs import RunSerializer, accepted
from scheduling.models.cluster import NAME_PATTERN
from scheduling.services.run_kinds.profile_inference import submit_inference


class ProfileInferenceView(ClusterScoped, APIView):
    @extend_schema(request=None, responses={202: RunSerializer})
    def post(self, request: Request, cluster: str) -> Response:
        """Infers the scoring from recorded bindings. The run's result has the configuration as `text`."""
        return accepted(submit_inference(self.cluster, user=request.user.get_username()), request)


_PATH = rf"^clusters/(?P<cluster>{NAME_PATTERN})/profile-inferences/$"
ROUTES = (re_path(_PATH, ProfileInferenceView.as_view(), name="inferences"),)
