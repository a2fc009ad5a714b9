"""The changes behind a cluster's backlog, now or at a past moment."""

from django.urls import re_path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import ClusterScoped, MomentQuery
from scheduling.models.cluster import NAME_PATTERN
from scheduling.services.dashboard.root_causes import RootCauseReport, root_causes_at
from scheduling.text.references import as_json


class RootCausesView(ClusterScoped, APIView):
    @extend_schema(parameters=[MomentQuery], responses=RootCauseReport)
    def get(self, request: Request, cluster: str) -> Response:
        """The changes without which waiting pods would be placed. While `state` is `searching`, ask again."""
        return Response(as_json(root_causes_at(self.cluster, self.revision)))


ROUTES = (
    re_path(rf"^clusters/(?P<cluster>{NAME_PATTERN})/root-causes/$", RootCausesView.as_view(), name="root-causes"),
)
