from django.urls import URLPattern, URLResolver, include, path, re_path
from django.views.decorators.cache import cache_page
from drf_spectacular.views import SpectacularAPIView
from rest_framework.routers import SimpleRouter

from scheduling.api import attempts, clusters, docs, errors, inventory, profiles, replay, runs, timeline, watching
from scheduling.discovery import modules_in
from scheduling.models.cluster import NAME_PATTERN

app_name = "api"

IN_CLUSTER = rf"clusters/(?P<cluster>{NAME_PATTERN})"

router = SimpleRouter()
router.register("attempts", attempts.AttemptViewSet, "attempt")
router.register("clusters", clusters.ClusterViewSet)
router.register(f"{IN_CLUSTER}/nodes", inventory.NodeViewSet, "node")
router.register(f"{IN_CLUSTER}/revisions", clusters.RevisionViewSet)
router.register("profiles", profiles.ProfileViewSet, "profile")
router.register("runs", runs.RunViewSet)

urlpatterns: list[URLPattern | URLResolver] = [
    path("schema/", cache_page(600)(SpectacularAPIView.as_view()), name="schema"),
    path("docs/", docs.DocsView.as_view(), name="docs"),
    re_path(rf"^{IN_CLUSTER}/pods/$", inventory.PodViewSet.as_view({"get": "list"}), name="pod-list"),
    re_path(
        rf"^{IN_CLUSTER}/pods/(?P<namespace>[^/\x00]+)/(?P<name>[^/\x00]+)/$",
        inventory.PodViewSet.as_view({"get": "retrieve"}),
        name="pod-detail",
    ),
    re_path(rf"^{IN_CLUSTER}/profile/$", profiles.ClusterProfileView.as_view(), name="cluster-profile"),
    re_path(rf"^{IN_CLUSTER}/watch/$", watching.WatchView.as_view(), name="watch"),
    re_path(rf"^{IN_CLUSTER}/agreement/$", watching.AgreementView.as_view(), name="agreement"),
    re_path(rf"^{IN_CLUSTER}/gaps/$", watching.GapList.as_view(), name="gap-list"),
    re_path(rf"^{IN_CLUSTER}/evictions/$", watching.EvictionList.as_view(), name="eviction-list"),
    re_path(r"^attempts/(?P<pk>[0-9]{1,18})/replay/$", replay.ReplayView.as_view(), name="attempt-replay"),
    re_path(r"^attempts/(?P<pk>[0-9]{1,18})/state/$", replay.StateView.as_view(), name="attempt-state"),
    re_path(r"^runs/(?P<pk>[0-9]{1,18})/file/$", replay.StateFileView.as_view(), name="run-file"),
    re_path(rf"^{IN_CLUSTER}/replays/$", replay.WindowView.as_view(), name="replay-window"),
    re_path(rf"^{IN_CLUSTER}/timeline/$", timeline.TimelineView.as_view(), name="timeline"),
    re_path(rf"^{IN_CLUSTER}/moments/$", timeline.MomentsView.as_view(), name="moments"),
    *(route for module in modules_in("scheduling.api") for route in getattr(module, "ROUTES", ())),
    path("", include(router.urls)),
    re_path(r"^.+/$", errors.no_such_route, name="unknown"),  # stays last
]
