from django.urls import URLPattern, URLResolver, path

from scheduling.views import runs, triage

urlpatterns: list[URLPattern | URLResolver] = [
    path("", triage.triage, name="home"),
    path("clusters/", triage.triage, name="clusters"),
    path("import/", triage.triage, name="upload"),
    path("attempts/<int:attempt_id>/", triage.triage, name="attempt"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/<int:run_id>/", runs.run_detail, name="run"),
    path("runs/<int:run_id>/progress/", runs.run_progress, name="run-progress"),
    path("runs/<int:run_id>/cancel/", runs.run_cancel, name="run-cancel"),
    path("clusters/<cluster>/", triage.triage, name="triage"),
    path("clusters/<cluster>/search/", triage.triage, name="search"),
    path("clusters/<cluster>/attempts/", triage.triage, name="attempts"),
    path("clusters/<cluster>/pods/", triage.triage, name="pods"),
    path("clusters/<cluster>/pods/<path:key>/", triage.triage, name="pod"),
    path("clusters/<cluster>/nodes/", triage.triage, name="nodes"),
    path("clusters/<cluster>/nodes/<path:name>/", triage.triage, name="node"),
]
