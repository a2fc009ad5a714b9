import base64
import gzip
import json

import jsonschema
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.urls import resolve

from scheduling.models import Cluster, StoredMatrix
from scheduling.services import attempts
from scheduling.services.run_kinds import explain
from tests.storage.builders import export, minute, node, pod, record
from tests.support.runs import drain

API = "/api/v1"
PROD = f"{API}/clusters/prod"
TAINT = {"key": "gpu", "effect": "NoSchedule"}


@pytest.fixture
def prod(cluster):
    """`web` fits on roomy and snug, `huge` nowhere, and `urgent` by evicting `holder`."""
    nodes = [node("roomy", "8", {"pool": "big"}), node("snug", "2"), node("tainted", "1", taints=[TAINT])]
    record(cluster, *nodes, pod("holder", "1", on="roomy"), at=minute(0))
    record(cluster, pod("web", "2"), pod("huge", "9", namespace="ml"), pod("urgent", "8", priority=9), at=minute(10))
    explain.explain_now(cluster, 2)
    return cluster


def attempt_url(name):
    return f"{API}/attempts/{attempts.stored().get(name=name).id}"


def send(client, url, body=None, method="POST"):
    return client.generic(method, url, json.dumps(body or {}), "application/json")


def walk(client, url, field="name"):
    found = []
    while url:
        page = client.get(url).json()
        found += [entry[field] for entry in page["results"]]
        url = page["next"]
    return found


def test_a_cluster_is_made_read_changed_and_deleted(client, db):
    made = send(client, f"{API}/clusters/", {"name": "prod", "kube_version": "1.33"})
    assert (made.status_code, made.json()["release"]["version"]) == (201, "1.33.4")
    assert walk(client, f"{API}/clusters/") == ["prod"]

    changed = send(client, f"{PROD}/", {"kube_version": None, "retention_days": 3}, "PATCH").json()
    assert (changed["kube_version"], changed["retention"]) == ("", {"days": 3, "megabytes": 0})

    assert client.delete(f"{PROD}/").status_code == 204
    assert client.get(f"{PROD}/").status_code == 404


def test_json_is_read_under_curls_default_content_type(client, db):
    made = client.post(f"{API}/clusters/", '{"name": "prod"}', content_type="application/x-www-form-urlencoded")

    assert made.status_code == 201


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ('{"name": "prod"}', "name: cluster with this name already exists"),
        ('{"name": "a/b"}', "name: A cluster's name holds"),
        ('{"name": "a\\u0000"}', "name:"),
        ('{"name": "x", "kube_version": "new"}', "kube_version: 'new' is not a Kubernetes version"),
        ('{"name": "x", "kube_version": 1.30}', "Write it as a string"),
        ("{}", "name: This field is required"),
        ("[]", "Expected a dictionary"),
        ("{", "JSON parse error"),
        pytest.param("[" * 100_000, "too deeply nested", id="deep"),
    ],
)
def test_a_bad_cluster_is_refused_with_the_reason(client, cluster, body, complaint):
    response = client.post(f"{API}/clusters/", body, content_type="application/json")

    assert (response.status_code, Cluster.objects.count()) == (400, 1)
    assert complaint in response.json()["detail"]


@pytest.mark.parametrize("label", ["application/x-www-form-urlencoded", "application/json", "application/gzip", ""])
def test_an_import_takes_a_body_under_any_content_type(client, cluster, label):
    response = client.generic("POST", f"{PROD}/imports/", gzip.compress(export(node("a"), pod("web"))), label)
    drain()

    assert response.status_code == 202
    assert client.get(response["Location"]).json()["result"]["outcomes"] == {"scheduled": 1}


def test_an_import_takes_the_files_of_a_form_as_one_export(client, cluster):
    files = [SimpleUploadedFile("nodes.json", export(node("a"))), SimpleUploadedFile("pods.json", export(pod("web")))]
    response = client.post(f"{PROD}/imports/", {"file": files})
    drain()

    assert client.get(response["Location"]).json()["result"]["outcomes"] == {"scheduled": 1}


def test_an_import_needs_a_body_and_a_cluster(client, cluster):
    assert "holds no export" in client.generic("POST", f"{PROD}/imports/").json()["detail"]
    assert client.generic("POST", f"{PROD}/imports/", b"x", "multipart/form-data").status_code == 400
    assert client.generic("POST", f"{API}/clusters/other/imports/", export(node("a"))).status_code == 404


@pytest.mark.parametrize(
    ("parameters", "pods"),
    [
        ("limit=1", ["shop/web", "shop/urgent", "ml/huge"]),
        ("cluster=prod&pod=shop/web", ["shop/web"]),
        ("outcome=unschedulable&origin=simulated", ["shop/urgent", "ml/huge"]),
        ("namespace=ml&outcome=", ["ml/huge"]),
        ("node=roomy", ["shop/web"]),
        ("origin=observed", []),
        ("cluster=other", []),
        ("since=2025-06-01T12:11:00Z", []),
    ],
)
def test_attempts_come_newest_first_and_filtered(client, prod, parameters, pods):
    assert walk(client, f"{API}/attempts/?{parameters}", "pod") == pods


def test_an_attempt_has_its_preemption_and_what_was_assumed(client, prod):
    found = client.get(f"{attempt_url('urgent')}/").json()

    assert (found["pod"], found["outcome"], found["node"]) == ("shop/urgent", "unschedulable", None)
    assert found["preemption"] == {
        "node": "roomy",
        "victims": ["shop/holder"],
        "candidates": {"roomy": ["shop/holder"]},
    }
    assert (found["scheduler"]["kube_version"], found["scheduler"]["kube_version_source"]) == ("1.34.3", "kubelets")
    assert not {"nodes", "observed", "agreement"} & found.keys()


def test_an_attempts_nodes_give_every_failure_with_the_numbers_of_that_time(client, prod):
    record(prod, remove=[pod("holder"), node("roomy")])

    roomy, _, tainted = client.get(f"{attempt_url('huge')}/nodes/").json()["results"]

    assert [failure["plugin"] for failure in tainted["failures"]] == ["TaintToleration", "NodeResourcesFit"]
    numbers = roomy["failures"][0]["data"]
    assert (numbers["requested"], numbers["free"], numbers["holders"][0]["pod"]) == (9000, 7000, "shop/holder")


@pytest.mark.parametrize(
    ("parameters", "names"),
    [
        ("limit=2", ["roomy", "snug", "tainted"]),
        ("sort=-name&limit=1", ["tainted", "snug", "roomy"]),
        ("sort=total", ["snug", "roomy", "tainted"]),
        ("sort=rank", ["roomy", "snug", "tainted"]),
        ("feasible=true&sort=-total", ["roomy", "snug"]),
        ("feasible=false", ["tainted"]),
        ("plugin=TaintToleration", ["tainted"]),
        ("plugin=TaintToleration&reason=insufficient", []),
        ("reason=insufficient cpu", ["tainted"]),
        ("search=NU", ["snug"]),
    ],
)
def test_an_attempts_nodes_are_paged_sorted_and_filtered(client, prod, parameters, names):
    assert walk(client, f"{attempt_url('web')}/nodes/?{parameters}") == names


def test_the_winner_is_compared_with_the_runner_up_or_any_node(client, prod):
    url = f"{attempt_url('web')}/comparison/"

    compared = client.get(url).json()

    assert (compared["node"], compared["other"]) == ("roomy", "snug")
    # Free CPU and memory afterwards: 62% and 95% on roomy, 0% and 97% on snug.
    fit = next(entry for entry in compared["plugins"] if entry["plugin"] == "NodeResourcesFit")
    assert (fit["score"], fit["other_score"]) == (78, 48)
    assert client.get(url, {"other": "tainted"}).json()["nodes"][1]["failures"]


def test_an_attempt_is_pinned_and_let_go(client, prod):
    url = f"{attempt_url('web')}/pin/"

    assert client.put(url).status_code == 204
    assert walk(client, f"{API}/attempts/?pinned=true", "pod") == ["shop/web"]
    assert client.delete(url).status_code == 204
    assert walk(client, f"{API}/attempts/?pinned=true", "pod") == []


def test_a_damaged_record_is_a_clear_error(client, prod):
    StoredMatrix.objects.update(data=b"\1junk")

    response = client.get(f"{attempt_url('web')}/nodes/")

    assert response.status_code == 410
    assert "damaged" in response.json()["detail"]


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("nodes/?limit=2", ["roomy", "snug", "tainted"]),
        ("nodes/?pool=big", ["roomy"]),
        ("nodes/?search=SN", ["snug"]),
        ("pods/?limit=1", ["huge", "holder", "urgent", "web"]),
        ("pods/?pending=true&namespace=shop", ["urgent", "web"]),
        ("pods/?pending=false", ["holder"]),
        ("pods/?node=roomy", ["holder"]),
        ("pods/?at=2025-06-01T12:09:59Z", ["holder"]),
        ("pods/?revision=1", ["holder"]),
    ],
)
def test_nodes_and_pods_are_listed_now_or_in_the_past(client, prod, path, names):
    assert walk(client, f"{PROD}/{path}") == names


def test_a_node_and_a_pod_can_be_read_after_they_are_gone(client, prod):
    record(prod, remove=[pod("holder"), node("roomy")], at=minute(20))

    assert client.get(f"{PROD}/nodes/roomy/").status_code == client.get(f"{PROD}/pods/shop/holder/").status_code == 404
    roomy = client.get(f"{PROD}/nodes/roomy/?at=2025-06-01T12:15:00Z").json()
    assert (roomy["allocatable"]["cpu"], roomy["requested"]) == (8000, {"cpu": 1000, "pods": 1})
    assert client.get(f"{PROD}/pods/shop/holder/?revision=2").json()["manifest"]["spec"]["nodeName"] == "roomy"
    assert walk(client, f"{PROD}/revisions/?limit=2", "number") == [3, 2, 1]


def test_an_explanation_and_a_simulation_are_started_with_options(client, prod):
    explained = send(client, f"{PROD}/explanations/", {"pod": "shop/holder", "at": "2025-06-01T12:05:00Z"})
    simulated = send(client, f"{PROD}/simulations/", {"algorithm": "first-fit", "seed": 3})
    drain()

    result = client.get(explained["Location"]).json()["result"]
    why = client.get(f"{API}/attempts/{result['attempt']}/").json()
    assert (why["revision"], why["placed_on"]) == (1, "roomy")
    first = walk(client, f"{API}/attempts/?run={simulated.json()['id']}", "id")[0]
    assert client.get(f"{API}/attempts/{first}/").json()["scheduler"]["title"] == "first-fit"


def test_bad_parameters_get_a_json_error_that_names_them(client, prod):
    def cursor(position):
        return base64.b64encode(f"p={position}".encode()).decode()

    web = attempt_url("web")
    for url, status, word in [
        (f"{API}/attempts/?outcome=sad", 400, "outcome"),
        (f"{API}/attempts/?pod=a%00b", 400, "pod"),
        (f"{API}/attempts/?run={10**30}", 400, "run"),
        (f"{API}/attempts/?since=0001-01-01T00:00:00%2B23:00", 400, "since"),
        (f"{API}/attempts/?cursor=a", 404, "cursor"),
        (f"{API}/attempts/?cursor={cursor('x')}", 400, "cursor"),
        (f"{API}/attempts/{10**17}/", 404, "no attempt"),
        (f"{API}/attempts/{10**30}/", 404, "no such route"),
        (f"{web}/nodes/?sort=size", 400, "sort"),
        (f"{web}/nodes/?limit=0", 400, "limit"),
        (f"{web}/nodes/?cursor=-1", 400, "cursor"),
        (f"{web}/comparison/?node=ghost", 400, "ghost"),
        (f"{web}/comparison/?other=ghost", 400, "ghost"),
        (f"{attempt_url('huge')}/comparison/", 400, "chose no node"),
        (f"{PROD}/pods/?at=yesterday", 400, "at"),
        (f"{PROD}/pods/?at=2020-01-01T00:00:00Z", 404, "history starts at 2025-06-01"),
        (f"{PROD}/pods/?revision=9", 404, "does not exist"),
        (f"{PROD}/nodes/a%00/", 404, "no such route"),
        (f"{API}/clusters/other/nodes/", 404, "no cluster named other"),
    ]:
        response = client.get(url)
        assert (response.status_code, word in response.json()["detail"]) == (status, True), url
    for body, word in [({"profile": "ghost"}, "ghost"), ({"algorithm": "x"}, "algorithm"), ({"pod": "a/b"}, "a/b")]:
        response = send(client, f"{PROD}/explanations/", body)
        assert (response.status_code, word in response.json()["detail"]) == (400, True), body


def test_a_profile_is_read_as_json_whatever_curl_calls_it(client, db):
    Cluster.objects.create(name="prod")
    form = "application/x-www-form-urlencoded"

    made = client.post(f"{API}/profiles/", '{"name": "packed", "algorithm": "first-fit"}', form)
    assigned = client.put(f"{PROD}/profile/", '{"profile": "packed"}', form)

    assert (made.status_code, assigned.json()) == (201, {"profile": "packed"})


def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")

    assert "/api/v1/attempts/{id}/nodes/" in (tmp_path / "schema.yaml").read_text()


def test_responses_hold_exactly_what_the_schema_says(client, prod):
    def strict(part):
        """Allows no unlisted field."""
        if not isinstance(part, dict):
            return [strict(item) for item in part] if isinstance(part, list) else part
        part = {key: strict(value) for key, value in part.items()}
        return part | ({"additionalProperties": False} if "properties" in part else {})

    schema = strict(client.get(f"{API}/schema/?format=json").json())
    web = attempt_url("web")
    urls = [f"{PROD}/{path}" for path in ("", "revisions/", "nodes/", "nodes/tainted/", "pods/", "pods/shop/web/")]
    urls += [f"{API}/attempts/", f"{web}/", f"{web}/nodes/", f"{web}/comparison/"]
    for url in (*urls, f"{attempt_url('huge')}/", f"{attempt_url('urgent')}/"):
        template = url
        for name, value in resolve(url).kwargs.items():
            template = template.replace(f"/{value}/", "/{id}/" if name == "pk" else f"/{{{name}}}/")
        described = schema["paths"][template]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(client.get(url).json(), described | {"components": schema["components"]})


def test_the_docs_page_loads_only_what_the_server_has(client):
    page = client.get(f"{API}/docs/").content.decode()

    assert "/static/drf_spectacular_sidecar/swagger-ui-dist/swagger-ui-bundle.js" in page
    assert "https://" not in page
