from django.conf import settings
from django.urls import include, path

from schedviz import health, metrics

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("metrics", metrics.metrics, name="metrics"),
    path("api/v1/", include("scheduling.api.urls")),
    path("", include("scheduling.views.urls")),
]
if settings.AUTH == "oidc":
    urlpatterns.append(path("oidc/", include("schedviz.access.oidc")))
