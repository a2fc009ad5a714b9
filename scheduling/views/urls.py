from django.urls import URLPattern, URLResolver, path

from scheduling.views import attempt, attempt_list, clusters, frame, home, nodes, pods, pools, runs, search, simulations

urlpatterns: list[URLPattern | URLResolver] = [
    path("", home.home, name="home"),
    path("clusters/", clusters.cluster_list, name="clusters"),
    path("import/", clusters.upload, name="upload"),
    path("attempts/<int:attempt_id>/", attempt.attempt_detail, name="attempt"),
    path("runs/", runs.run_list, name="runs"),
    path("runs/<int:run_id>/", runs.run_detail, name="run"),
    path("runs/<int:run_id>/progress/", runs.run_progress, name="run-progress"),
    path("runs/<int:run_id>/cancel/", runs.run_cancel, name="run-cancel"),
    path("imports/<int:run_id>/", simulations.run_attempts, name="run-import"),
    path("explanations/<int:run_id>/", simulations.run_attempts, name="run-explain"),
    path("simulations/<int:run_id>/", simulations.run_attempts, name="run-simulate"),
    path("clusters/<cluster>/", home.cluster_home, name="triage"),
    path("clusters/<cluster>/pulse/", frame.pulse, name="pulse"),
    path("clusters/<cluster>/delete/", clusters.delete_cluster, name="cluster-delete"),
    path("clusters/<cluster>/search/", search.search, name="search"),
    path("clusters/<cluster>/attempts/", attempt_list.attempt_list, name="attempts"),
    path("clusters/<cluster>/explain/", pods.explain_pod, name="explain"),
    path("clusters/<cluster>/simulate/", simulations.simulate, name="simulate"),
    path("clusters/<cluster>/pods/", pods.pod_list, name="pods"),
    path("clusters/<cluster>/pods/<path:key>/", pods.pod_detail, name="pod"),
    path("clusters/<cluster>/nodes/", nodes.node_list, name="nodes"),
    path("clusters/<cluster>/nodes/<path:name>/", nodes.node_detail, name="node"),
    path("clusters/<cluster>/capacity/", pools.capacity_by_group, name="capacity"),
]
