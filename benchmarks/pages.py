"""Every page and API route that shows a cluster's data, with its slowest sorts, filters and depths."""

import json
from operator import itemgetter

from benchmarks.measures import finish, timed

CLUSTER, API = "/clusters/large", "/api/v1/clusters/large"
NODE, PROFILE = "node-00007", "first-fit"
REQUESTS_PER_PAGE = 20

# What may follow each address. Downloads of whole tables are no pages, and take as long as the table is.
VIEWS = {
    "/": (),
    "/clusters/": (),
    "/import/": (),
    "/metrics": (),
    "/new-profile/": (),
    "/profiles/": ("{profile}/", "{profile}/edit/"),
    "/runs/": ("?sort=status", "{import}/progress/"),
    "/attempts/{id}/": (
        *("?rows=each&node-page=200", "?by=zone&q=east-1b", "?like={node}&node-sort=-name", "?format=md"),
        *("replay/", "state/"),
    ),
    "/attempts/{placed}/": ("?score-sort=NodeResourcesFit&score-page=100", "?against={node}"),
    "/imports/{import}/": ("?sort=pod&page=40",),
    "/simulations/{simulate}/": (),
    "/what-ifs/{what-if}/": (),
    "/counts/{capacity}/": ("?sort=-fit",),
    "/scale-ups/{scale-up}/": (),
    "/pool-upgrades/{upgrade-pool}/": (),
    "/scale-downs/{scale-down}/": (),
    "/room-plans/{make-room}/": (),
    "/audits/{audit}/": (),
    "/replays/{replay}/": (),
    "/windows/{replay-window}/": (),
    "/states/{state}/": (),
    f"{CLUSTER}/": (
        *("?at=1", "?format=md", "pulse/", "agreement/", "timeline/", "moments/", "nodes/{node}/", "pods/{pod}/"),
        *("what-if/", "how-many/", "scale-up/", "upgrade-pool/", "scale-down/", "make-room/", "replay/"),
    ),
    f"{CLUSTER}/search/": ("?q=app-14", "?q=e", "?q=nothing", "?q=team-9/app"),
    f"{CLUSTER}/attempts/": (
        *("?page=2000", "?sort=pod", "?sort=-pod&page=1000", "?sort=-outcome&page=1000", "?at=1&page=1000"),
        *("?outcome=scheduled", "?outcome=preempting", "?origin=observed", "?agreement=disagrees"),
        *("?node={node}", "?namespace=nothing", "?category=nothing", "?q=nothing", "?q=app-14&sort=pod"),
    ),
    f"{CLUSTER}/pods/": (
        *("?page=2900", "?sort=-name&page=2900", "?sort=-priority", "?sort=priority&page=1500"),
        *("?sort=-created", "?sort=created&page=1500", "?state=pending&sort=-priority", "?state=placed&page=2900"),
        *("?state=finished", "?cause=unattempted", "?cause={cause}", "?namespace=team-9", "?node={node}"),
        *("?workload=app-14", "?q=app-14", "?q=e", "?q=nothing"),
    ),
    f"{CLUSTER}/workloads/": (
        *("?page=30", "?sort=-name&page=30", "?sort=-ready", "?health=blocked", "?q=app-14", "?q=nothing", "?at=1"),
        *("{waiting}/", "{waiting}/?sort=pod&page=2", "{largest}/", "{largest}/?at=1"),
    ),
    f"{CLUSTER}/risks/": ("?page=20", "?impact=outage", "?q=nothing"),
    f"{CLUSTER}/queues/": (),
    f"{CLUSTER}/nodes/": ("?sort=-cpu&page=50", "?state=tainted&q=node"),
    f"{CLUSTER}/capacity/": ("?by=both", "?by=size"),
    "/api/v1/schema/": (),
    "/api/v1/docs/": (),
    "/api/v1/clusters/": (),
    "/api/v1/profiles/": ("{profile}/", "{profile}/versions/", "{profile}/resolved/"),
    "/api/v1/runs/": ("{scale-up}/", "{state}/file/"),
    "/api/v1/attempts/": (
        *("?cluster=large", "?pod={pod}", "?node={node}", "?outcome=gated", "?origin=observed", "?pinned=true"),
        *("?namespace=nothing", "?category=nothing", "?purpose=observation", "?run={import}"),
        *("?since=2100-01-01T00:00:00Z", "?cluster=large&agreement=disagrees"),
    ),
    "/api/v1/attempts/{id}/": ("nodes/", "nodes/?sort=rank&cursor=300", "nodes/?reason=Insufficient"),
    "/api/v1/attempts/{placed}/": ("nodes/?sort=rank", "comparison/"),
    f"{API}/": (
        *("revisions/", "profile/", "agreement/", "gaps/", "evictions/", "timeline/", "moments/?before=1"),
        *("nodes/{node}/", "pods/{pod}/", "triage/", "root-causes/", "queues/", "gpu-slots/"),
    ),
    f"{API}/workloads/": ("?health=blocked", "?cursor=1000", "{waiting}/", "{largest}/"),
    f"{API}/audits/latest/": ("?scenario=drain",),
    f"{API}/nodes/": ("?search=nothing", "?unschedulable=true"),
    f"{API}/report/": ("?namespace=team-9",),
    f"{API}/pods/": ("?pending=true", "?node={node}", "?search=nothing", "?phase=Failed", "?cursor=team-9/a"),
}


def page_times(server, attempt):
    """(milliseconds at the 95th percentile, path), the slowest first. `attempt` is a pending pod's."""

    def percentile(path):
        samples = [timed(lambda: server.get(path)) for _ in range(REQUESTS_PER_PAGE)]
        assert all(response.status == 200 for _, response in samples), (path, samples[0][1].status)
        return 1000 * sorted(seconds for seconds, _ in samples)[round(0.95 * REQUESTS_PER_PAGE) - 1]

    return sorted(((percentile(path), path) for path in paths(prepare(server, attempt))), reverse=True)


def paths(names):
    return [(address + view).format_map(names) for address, views in VIEWS.items() for view in ("", *views)]


def prepare(server, attempt):
    """Makes some history, a profile and a run of every kind, and returns what the addresses name."""

    def run(route, **asked):
        return finish(server, server.post(route, json=asked))

    running = server.json(f"{API}/pods/?node={NODE}&limit=1")["results"][0]
    pod = f"{running['namespace']}/{running['name']}"
    server.post("/api/v1/profiles/", json={"name": PROFILE, "algorithm": "first-fit"})
    imported = server.json("/api/v1/runs/?cluster=large&kind=import")["results"][0]["id"]
    finish(server, server.post(f"{API}/imports/", body=arrivals(50)))
    placed = run(f"{API}/explanations/", pod=pod)["attempt"]
    run(f"{API}/simulations/")
    run(f"{API}/what-ifs/", changes=[{"action": "drain", "target": NODE}])
    run(f"{API}/capacity/", pod=pod, limit=1000)
    run(f"{API}/scale-ups/", limits={"max_nodes_total": 1})  # quick, and its result lists every pending pod
    run(f"{API}/pool-upgrades/", nodes=NODE)
    run(f"{API}/scale-downs/", max_moves=100)
    run(f"{API}/room-plans/", pod=pod)
    run(f"{API}/replays/")
    run(f"{API}/audits/")
    run(f"/api/v1/attempts/{attempt['id']}/replay/")
    run(f"/api/v1/attempts/{attempt['id']}/state/")
    newest = {each["kind"]: each["id"] for each in reversed(server.results("/api/v1/runs/?cluster=large"))}
    about_the_attempt = {"id": attempt["id"], "pod": attempt["pod"], "cause": attempt["key"]}
    states = server.results(f"{API}/workloads/?limit=1000")
    workloads = {
        name: "{kind}/{namespace}/{name}".format_map(max(states, key=itemgetter(count))["ref"])
        for name, count in (("waiting", "stopped"), ("largest", "created"))
    }
    return (
        newest
        | about_the_attempt
        | workloads
        | {"import": imported, "placed": placed, "node": NODE, "profile": PROFILE}
    )


def arrivals(count):
    """A recorded watch in which that many pods arrive and are bound, on the day after the export."""
    events = []
    for number in range(count):
        name, created = f"late-{number}", f"2026-01-02T00:{number:02}:00Z"
        metadata = {"name": name, "namespace": "team-0", "uid": name, "creationTimestamp": created}
        for kind, place in (("ADDED", {}), ("MODIFIED", {"nodeName": f"node-{number:05}"})):
            spec = {"containers": [{"name": "main", "image": "late"}], **place}
            events.append(
                {"type": kind, "object": {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}}
            )
    return "\n".join(map(json.dumps, events)).encode()
