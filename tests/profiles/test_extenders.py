import base64
import json
import ssl
import threading

import pytest
import trustme

from scheduling.engine.snapshot import Snapshot
from scheduling.intake import Source, load
from scheduling.profiles import ReplyRecorder, replaying
from scheduling.remote.extender import AllowList, connect_anywhere
from scheduling.remote.extender_urls import is_under
from tests.engine.manifests import container, node, pod, scores_of
from tests.profiles.loopback import Raw, serving
from tests.profiles.running import configuration, judge, reasons, scheduler_of
from tests.support import wait_for

NODES = [node(name) for name in "abcd"]
KEEP_ALL = {"NodeNames": list("abcd")}
FULL = [node("a", "1"), node("b", "1"), pod("x", "1", nodeName="a"), pod("y", "1", nodeName="b", priority=5)]


def entry(server, *verbs, **fields):
    named = {f"{verb}Verb": verb for verb in verbs or ["filter"]}
    return {"urlPrefix": server.url, "weight": 1, "nodeCacheCapable": True, **named, **fields}


def extended(*entries, connect=connect_anywhere):
    return scheduler_of(configuration(extenders=list(entries)), connect=connect)


def outcome_with(reply, **fields):
    with serving(filter=reply) as server:
        return judge(extended(entry(server, **fields)), pod("p"), *NODES)


def test_verdicts_and_scores_are_columns_and_bind_is_never_called():
    verdicts = {"nodenames": ["a", "b"], "failedNodes": {"c": "busy"}}
    with serving(filter=verdicts, prioritize=[{"host": "b", "score": 7}]) as server:
        attempt = judge(extended(entry(server, "filter", "prioritize", "bind", weight=3)), pod("p"), *NODES)

    assert (attempt.node, reasons(attempt)) == ("b", {"c": ["busy"], "d": [""]})
    assert scores_of(attempt, server.url) == [0, 70]
    assert attempt.matrix.totals[1] - attempt.matrix.totals[0] == 7 * 3 * 10
    assert [(verb, sent["NodeNames"]) for verb, sent in server.requests] == [
        ("filter", ["a", "b", "c", "d"]),
        ("prioritize", ["a", "b"]),
    ]


def test_without_a_node_cache_whole_nodes_travel_and_names_are_ignored():
    def first_only(request):
        return {"Nodes": {"items": request["Nodes"]["items"][:1]}, "NodeNames": ["b"]}

    assert outcome_with(first_only, nodeCacheCapable=False).matrix.feasible.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"Error": "no GPUs today"}, "no GPUs today"),
        (Raw(500), "failed filter with extender at URL http://127.0.0.1"),
        ({"NodeNames": ["z"]}, 'claims a filtered node "z"'),
        (Raw(200, b"<html>"), "the reply is not JSON"),
        ({"NodeNames": "a"}, "NodeNames must be an array"),
        (lambda request: Raw(200, b" " * (17 * 2**20)), "the reply is larger than 16 MiB"),
    ],
)
def test_a_failed_call_is_an_error_unless_the_extender_is_ignorable(reply, said):
    strict, ignorable = outcome_with(reply), outcome_with(reply, ignorable=True)

    assert (strict.outcome, ignorable.outcome) == ("error", "scheduled")
    assert said in strict.message
    assert said in ignorable.not_evaluated[0]


def test_a_silent_extender_times_out():
    over = threading.Event()

    attempt = outcome_with(lambda request: over.wait(60), httpTimeout="50ms")
    over.set()

    assert attempt.message.endswith("no reply within httpTimeout")


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(status):
    with serving(filter=KEEP_ALL) as elsewhere:
        attempt = outcome_with(Raw(status, headers=[("Location", f"{elsewhere.url}/filter")]))

    assert (attempt.message[-8:], elsewhere.requests) == (f"code {status}", [])


@pytest.mark.parametrize("reply", [Raw(500), [{"Host": "a", "Score": 2**62}], [{"Host": "a", "Score": 1.5}]])
def test_failed_scores_are_passed_over_and_noted(reply):
    with serving(prioritize=reply) as server:
        attempt = judge(extended(entry(server, "prioritize")), pod("p"), *NODES)

    assert attempt.outcome == "scheduled"
    assert "gave no scores" in attempt.not_evaluated[0]


def test_only_pods_with_a_managed_resource_are_sent_and_the_fit_filter_leaves_it_alone():
    managed = [{"name": "example.com/gpu", "ignoredByScheduler": True}]
    with serving(filter=KEEP_ALL) as server:
        scheduler = extended(entry(server, managedResources=managed))
        judge(scheduler, pod("plain"), *NODES)
        attempt = judge(scheduler, pod("gpu", containers=[container(**{"example.com/gpu": "1"})]), *NODES)

    assert attempt.outcome == "scheduled"
    assert [sent["Pod"]["metadata"]["name"] for _, sent in server.requests] == ["gpu"]


def test_ignorable_extenders_go_last_and_see_only_the_survivors():
    with serving(filter={"NodeNames": ["b"]}) as optional, serving(filter={"NodeNames": ["b", "c"]}) as required:
        judge(extended(entry(optional, ignorable=True), entry(required)), pod("p"), *NODES)

    assert optional.requests[0][1]["NodeNames"] == ["b", "c"]


def only_on(name):
    return lambda request: {"NodeNameToMetaVictims": {name: request["NodeNameToMetaVictims"][name]}}


@pytest.mark.parametrize(
    ("reply", "victims", "said"),
    [
        (only_on("b"), ["default/y"], "Insufficient cpu."),
        ({}, None, "no candidate node for preemption"),
        ({"NodeNameToMetaVictims": {"a": {"Pods": []}}}, None, 'expected at least one victim pod on node "a"'),
        ({"NodeNameToMetaVictims": {"a": {"Pods": [{"UID": "z"}]}}}, None, "but the pod is not found on that node"),
    ],
)
def test_a_preempt_reply_replaces_the_candidates(reply, victims, said):
    with serving(preempt=reply) as server:
        attempt = judge(extended(entry(server, "preempt")), pod("p", "1", priority=9), *FULL)

    assert (attempt.preemption and attempt.preemption.victims) == victims
    assert attempt.message.endswith(said)


@pytest.mark.parametrize(
    ("replies", "manifests", "expected"),
    [
        ({"filter": {"NodeNames": ["a", "c"]}, "prioritize": [{"Host": "c", "Score": 1}]}, NODES, ("scheduled", "c")),
        ({"filter": {"Error": "down"}}, NODES, ("error", None)),
        ({"preempt": only_on("b")}, FULL, ("unschedulable", "b")),
    ],
)
def test_a_replay_gives_the_same_attempt_without_calling(replies, manifests, expected):
    pending, recorder = pod("p", "1", priority=9), ReplyRecorder(connect_anywhere)
    with serving(**replies) as server:
        extender = entry(server, *replies)
        live = judge(extended(extender, connect=recorder), pending, *manifests)
        stored, calls = json.loads(json.dumps(recorder.take(live.pod))), len(server.requests)

        again = judge(extended(extender, connect=replaying(stored)), pending, *manifests)

    assert (again.outcome, again.preemption.node if again.preemption else again.node) == expected
    assert (again.message, reasons(again), len(server.requests)) == (live.message, reasons(live), calls)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture(scope="module")
def secured(authority):
    """Demands a client certificate, and has one for a name that is not its address."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("gpu.test").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    with serving(context, filter=KEEP_ALL) as server:
        yield server


@pytest.fixture(scope="module")
def pems(authority):
    client = authority.issue_cert("scheduler.test")
    return {
        "ca": authority.cert_pem.bytes(),
        "cert": client.cert_chain_pems[0].bytes(),
        "key": client.private_key_pem.bytes(),
    }


@pytest.fixture
def tls_files(pems, tmp_path):
    for part, pem in pems.items():
        (tmp_path / part).write_bytes(pem)
    return {f"{part}File": str(tmp_path / part) for part in pems}


@pytest.mark.parametrize(
    ("parts", "tls", "https", "outcome"),
    [
        (["ca", "cert", "key"], {"serverName": "gpu.test"}, True, "scheduled"),
        (["ca", "cert", "key"], {}, True, "error"),
        (["ca"], {"serverName": "gpu.test"}, True, "error"),
        (["cert", "key"], {"serverName": "gpu.test"}, False, "error"),
        (["cert", "key"], {"insecure": True}, False, "scheduled"),
        (["cert", "key"], {}, True, "scheduled"),
    ],
)
def test_tls_checks_both_ends(secured, pems, parts, tls, https, outcome):
    tls = tls | {f"{part}Data": base64.b64encode(pems[part]).decode() for part in parts}

    assert judge(extended(entry(secured, tlsConfig=tls, enableHTTPS=https)), pod("p"), *NODES).outcome == outcome


def test_the_server_reads_its_operators_tls_files_and_never_a_profiles(secured, tls_files):
    def outcome(own_files, connect):
        extender = entry(secured, tlsConfig={"serverName": "gpu.test", **own_files})
        return judge(extended(extender, connect=connect), pod("p"), *NODES).outcome

    assert outcome(tls_files, connect_anywhere) == "scheduled"
    assert outcome(tls_files, AllowList([secured.url])) == "error"
    assert outcome({}, AllowList([secured.url], tls_files)) == "scheduled"


@pytest.mark.parametrize(("allowed", "verb"), [(None, "filter"), ("/other", "filter"), ("/scheduler", "../filter")])
def test_an_extender_that_is_not_allowed_is_not_called_and_is_marked(allowed, verb):
    with serving(filter={"NodeNames": []}) as server:
        allow_list = AllowList([server.url.replace("/scheduler", allowed)] if allowed else [])
        attempt = judge(extended(entry(server, filterVerb=verb), connect=allow_list), pod("p"), *NODES)

    assert (attempt.outcome, server.requests) == ("scheduled", [])
    assert "SCHEDVIZ_EXTENDER_URLS" in attempt.not_evaluated[0]
    assert not attempt.matrix.filters[-1].asked.any()


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("http://gpu.test/scheduler/filter", True),
        ("HTTP://GPU.test:80/scheduler/v1/filter", True),
        ("https://gpu.test/scheduler/filter", False),
        ("http://gpu.test:81/scheduler/filter", False),
        ("http://gpu.test.other.test/scheduler/filter", False),
        ("http://gpu.test@other.test/scheduler/filter", False),
        ("http://gpu.test/scheduler-admin/filter", False),
        ("http://gpu.test/scheduler/../admin", False),
        ("http://gpu.test/scheduler/%2e%2e/admin", False),
        ("http://gpu.test/scheduler/..;/admin", False),
        ("http://gpu.test/scheduler/filter?then=admin", False),
        ("gpu.test/scheduler/filter", False),
    ],
)
def test_urls_are_compared_part_by_part(url, allowed):
    assert is_under(url, "http://gpu.test/scheduler/") is allowed


def test_the_server_sends_no_password_from_a_url():
    with serving(filter=KEEP_ALL) as server:
        extender = entry(server, urlPrefix=server.url.replace("//", "//me:hunter2@"))
        attempt = judge(extended(extender, connect=AllowList([server.url])), pod("p"), *NODES)

    assert (len(attempt.not_evaluated), server.requests) == (1, [])


def test_an_extender_that_is_not_allowed_does_not_stop_preemption():
    with serving() as server:
        attempt = judge(extended(entry(server, "preempt"), connect=AllowList([])), pod("p", "1", priority=9), *FULL)

    assert attempt.preemption.victims == ["default/x"]
    assert "was not asked to preempt" in attempt.not_evaluated[0]


def outline(value):
    """A request, with each object cut down to its name and uid."""
    if isinstance(value, list):
        return sorted(map(outline, value), key=str)
    if isinstance(value, dict) and "spec" in value:
        return value["metadata"]["name"], value["metadata"]["uid"]
    return {key: outline(item) for key, item in value.items()} if isinstance(value, dict) else value


@pytest.mark.parametrize("cached", [True, False])
def test_kube_scheduler_sends_the_same_requests_and_decides_alike(control_plane, cached):
    def judge_nodes(request):
        kept = [] if request["Pod"]["metadata"]["name"] == "refused" else ["a", "b"]
        nodes = request["Nodes"] and {"items": [n for n in request["Nodes"]["items"] if n["metadata"]["name"] in kept]}
        failed = {name: "no license" for name in "ab" if name not in kept}
        return {"NodeNames": kept, "Nodes": nodes, "FailedNodes": failed, "FailedAndUnresolvableNodes": {"c": "old"}}

    def spare_a(request):
        return {"NodeNameToMetaVictims": {"b": {"Pods": [{"UID": victim["metadata"]["uid"]}]}}}

    def decision(name):
        found = control_plane.request("GET", f"/api/v1/namespaces/default/pods/{name}")
        failure = next(
            (c.get("message") for c in found["status"].get("conditions", ()) if c["status"] == "False"), None
        )
        return found["spec"].get("nodeName") or found["status"].get("nominatedNodeName") or failure

    control_plane.create_all([*NODES, pod("x", "2", nodeName="a")])
    victim = control_plane.create(pod("y", "2", nodeName="b"))
    only = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["a", "b"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only]}}}
    urgent = pod("urgent", "3", priorityClassName="system-cluster-critical", affinity=affinity)
    with serving(filter=judge_nodes, prioritize=[{"Host": "b", "Score": 9}], preempt=spare_a) as server:
        extender = entry(server, "filter", "prioritize", "preempt", nodeCacheCapable=cached)
        control_plane.start_scheduler({"extenders": [extender]})
        for pending in (pod("placed"), pod("refused"), urgent):
            name = pending["metadata"]["name"]
            objects = [*control_plane.list("v1", "Node"), *control_plane.list("v1", "Pod")]
            objects.append(control_plane.create(pending))
            real = wait_for(lambda name=name: decision(name), "a decision")
            asked = [(verb, outline(sent)) for verb, sent in server.requests if sent["Pod"]["metadata"]["name"] == name]
            control_plane.delete(pending)
            snapshot = Snapshot(load([Source.of_bytes("live", json.dumps(objects).encode())]).objects)
            server.requests.clear()

            ours = extended(extender).schedule(snapshot.pods[f"default/{name}"], snapshot)

            assert (ours.node or (ours.preemption and ours.preemption.node) or ours.message) == real
            assert server.requests
            assert [(verb, outline(sent)) for verb, sent in server.requests] == asked[: len(server.requests)]
