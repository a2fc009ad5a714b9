"""A viewer of `shop` must learn nothing of the namespace whose every name and label holds the word `zebra`."""

import json
from itertools import product

import pytest

from scheduling.intake import Source
from scheduling.models import Cluster, StoredAttempt
from scheduling.services import clusters
from scheduling.services.access.roles import Level
from scheduling.services.access.routes import level_for
from scheduling.services.run_kinds import explain, simulate
from scheduling.services.run_kinds.importing import submit_import
from tests.access.urlmap import routes, url_of
from tests.engine.manifests import HOST, REQUIRED, container, node, pod, term
from tests.support.runs import drain

SECRET = "zebra"
PORT = [container(cpu="100m") | {"ports": [{"containerPort": 80, "hostPort": 80}]}]
QUERIES = ("", "?format=csv", "?format=md", "?node-format=csv", "?q=e", "?at=1")


def theirs(name, cpu="100m", **spec):
    made = pod(f"zebra-{name}", cpu, labels={"app": "zebra-app", "tier": "cache"}, namespace="zebra-team", **spec)
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "zebra-set", "uid": "1", "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


def ours(name, cpu="100m", host="n1", **spec):
    return pod(name, cpu, labels={"app": name}, namespace="shop", nodeSelector={HOST: host}, **spec)


def everywhere(rule):
    return {REQUIRED: [rule | {"namespaceSelector": {}}]}


def first_export():
    repelling = {
        "topologyKey": HOST,
        "labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["repelled", "zebra-app"]}]},
    }
    return [
        node("n1"),
        node("n2"),
        theirs("hog", "3", nodeName="n1"),
        theirs("port", nodeName="n1", containers=PORT),
        theirs("loner", nodeName="n2", affinity={"podAntiAffinity": everywhere(repelling)}),
        theirs("waiting", "9", nodeselector={}),
        theirs("nominee", "2", priority=5, status={"nominatedNodeName": "n2"}),
        ours("short", "2"),
        ours("behind-nominee", "3", host="n2"),
        ours("port", containers=PORT),
        ours("urgent", "2", priority=9),
        ours("repelled", host="n2"),
        ours("apart", affinity={"podAntiAffinity": everywhere(term(tier="cache"))}),
        ours("near-miss", affinity={"podAffinity": {REQUIRED: [term(tier="cache")]}}),
        ours("typo", affinity={"podAffinity": everywhere(term(app="sebra-app"))}),
        ours("running", nodeName="n1"),
    ]


def watch_stream():
    """One of theirs takes the last space on n2, and then one of ours fails for the lack of it."""
    failed = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/2"}]}
    changes = [
        ("ADDED", theirs("late", "3")),
        ("ADDED", ours("later", "3", host="n2")),
        ("MODIFIED", theirs("late", "3", nodeName="n2")),
        ("MODIFIED", ours("later", "3", host="n2", status=failed)),
    ]
    return "\n".join(json.dumps({"type": kind, "object": obj}) for kind, obj in changes)


@pytest.fixture
def urls(db):
    def store(text):
        assert (
            drain(submit_import(clusters.ensure("shared"), [Source.of_bytes("export", text.encode())])).status
            == "succeeded"
        )

    store(json.dumps({"kind": "List", "items": first_export()}))
    cluster = Cluster.objects.get()
    drain(explain.submit_explanation(cluster, pod="shop/running"))
    run = drain(simulate.submit_simulation(cluster))
    store(watch_stream())
    assert StoredAttempt.objects.filter(origin="observed", namespace="shop").exists()
    pods = [
        {"key": row.pod, "namespace": row.namespace, "name": row.name, "pk": row.id, "attempt_id": row.id}
        for row in StoredAttempt.objects.all()
    ]
    others = [{"name": name} for name in ("n1", "n2", "shared")]
    allowed = [route for route in routes() if level_for(route, "GET") == Level.LIMITED_VIEWER and route != "api:schema"]
    found = {
        url_of(route, cluster="shared", run_id=run.id, **values) for route, values in product(allowed, pods + others)
    }
    return sorted(url + query for url in found for query in (("",) if url.startswith("/api/") else QUERIES))


def leaks(client, urls):
    found = {}
    for url in urls:
        response = client.get(url)
        text = response.getvalue().decode()
        if SECRET in url:
            assert response.status_code != 500
            text = text if response.status_code == 200 else ""  # a refusal repeats what was asked for
        if (at := text.find(SECRET)) >= 0:
            found[url] = text[max(0, at - 150) : at + 60]
    return found


def test_a_limited_viewer_learns_no_other_namespaces_names_or_labels(client_as, urls):
    assert leaks(client_as("tenant", "viewer", ["shop"]), urls) == {}


def test_the_same_pages_do_tell_a_full_viewer(client_as, urls):
    short = StoredAttempt.objects.filter(name="short").earliest("id")
    own = [url for url in urls if f"/attempts/{short.id}/" in url]
    tenant = client_as("tenant", "viewer", ["shop"]).get(f"/api/v1/attempts/{short.id}/").json()

    assert {f"/attempts/{short.id}/", f"/api/v1/attempts/{short.id}/nodes/"} <= set(
        leaks(client_as("all", "viewer"), own)
    )
    assert "short" in tenant["cause"]
    assert tenant["fixes"]
