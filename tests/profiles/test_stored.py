"""Stored profiles, through the API and the pages, with a worker's runs."""

import json

import pytest
import yaml

from scheduling.models import StoredAttempt
from scheduling.profiles import replaying
from scheduling.services import attempts
from tests.engine.manifests import node, pod
from tests.profiles.loopback import serving
from tests.profiles.running import configuration, plugin_set, with_args
from tests.support.runs import drain

JSON = "application/json"
PACKING = yaml.safe_dump(configuration(with_args("NodeResourcesFit", scoringStrategy={"type": "MostAllocated"})))
PLAIN = yaml.safe_dump(configuration())


@pytest.fixture
def api(db, client):
    def call(method, path, body=None):
        return client.generic(method, f"/api/v1/{path}/", json.dumps(body), JSON)

    objects = [node("busy"), node("idle"), pod("resident", "2", "8Gi", nodeName="busy"), pod("p")]
    call("POST", "clusters", {"name": "prod", "kube_version": "1.34"})
    call("POST", "clusters/prod/imports", {"kind": "List", "items": objects})
    drain()
    return call


def store_and_assign(api, text, **fields):
    assert api("POST", "profiles", {"name": "tuned", "text": text, **fields}).status_code == 201
    assert api("PUT", "clusters/prod/profile", {"profile": "tuned"}).status_code == 200
    drain()


def history():
    return [(attempts.spec_of(row.setup).title, row.node) for row in StoredAttempt.objects.order_by("id")]


def test_attempts_keep_the_version_that_they_ran_with(api):
    store_and_assign(api, PACKING)
    api("PUT", "profiles/tuned", {"text": PLAIN})
    drain()
    api("PUT", "clusters/prod/profile", {"profile": None})
    drain()

    assert api("DELETE", "profiles/tuned").status_code == 204
    assert history() == [
        ("default", "idle"),
        ("tuned, version 1", "busy"),
        ("tuned, version 2", "idle"),
        ("default", "idle"),
    ]


def test_only_a_change_makes_a_version_and_a_stale_edit_is_refused(api):
    store_and_assign(api, PACKING)

    assert api("PUT", "profiles/tuned", {"text": PACKING}).json()["version"] == 1
    assert api("PUT", "profiles/tuned", {"text": PLAIN, "version": 1}).json()["clusters"] == ["prod"]
    assert (
        "Version 2 of tuned was saved" in api("PUT", "profiles/tuned", {"text": PACKING, "version": 1}).json()["detail"]
    )
    assert [entry["text"] for entry in api("GET", "profiles/tuned/versions").json()["results"]] == [PLAIN, PACKING]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"text": yaml.safe_dump(configuration(parallelism=0))}, "parallelism: Invalid value: 0"),
        ({"text": "kind: [Policy"}, "the configuration"),
        ({"text": ""}, "choose an algorithm"),
        ({"text": json.dumps(configuration({"schedulerName": "a\0"}))}, "NUL"),
        (
            {"text": json.dumps(configuration(extenders=[{"urlPrefix": "u", "tlsConfig": {"keyData": "a2V5"}}]))},
            "keyData",
        ),
        ({"text": json.dumps(configuration(extenders=[{"urlPrefix": "http://a:b@gpu.test"}]))}, "password"),
        ({"text": f"{PLAIN}\n---\nkind: Secret\nstringData: {{token: hunter2}}"}, "holds a Secret"),
        ({"text": PLAIN, "name": "a/b"}, "name"),
    ],
)
def test_a_bad_profile_is_refused_and_nothing_is_stored(api, fields, said):
    response = api("POST", "profiles", {"name": "tuned", **fields})

    assert (response.status_code, api("GET", "profiles").json()["results"]) == (400, [])
    assert said in response.text


def test_a_name_is_taken_once_and_an_assigned_profile_cannot_be_deleted(api):
    store_and_assign(api, "", algorithm="round-robin")

    assert "already exists" in api("POST", "profiles", {"name": "tuned", "text": PLAIN}).json()["detail"]
    assert "assigned to prod" in api("DELETE", "profiles/tuned").json()["detail"]
    assert api("GET", "clusters/prod/profile").json() == {"profile": "tuned"}


def test_a_profile_must_suit_the_release_of_its_cluster(api):
    old = yaml.safe_dump(configuration({"plugins": {"filter": plugin_set("EBSLimits")}}))
    api("POST", "profiles", {"name": "old", "text": old})

    assert api("GET", "profiles/old/resolved").json()["kube_version"] == "1.30.3"
    assert "On prod (Kubernetes 1.34.3)" in api("PUT", "clusters/prod/profile", {"profile": "old"}).json()["detail"]


def test_the_resolved_order_and_weights_are_served(api):
    plugins = {"score": plugin_set(("ImageLocality", 7), "NodeAffinity", "Gang", disabled=["*"])}
    store_and_assign(api, yaml.safe_dump(configuration({"plugins": plugins})), ignore_unknown_plugins=True)

    (profile,) = api("GET", "profiles/tuned/resolved").json()["profiles"]

    assert profile["plugins"]["score"] == ["ImageLocality", "NodeAffinity"]
    assert (profile["weights"], profile["not_evaluated"]) == ({"ImageLocality": 7, "NodeAffinity": 1}, ["Gang"])


def test_the_list_takes_two_queries_however_long_it_is(api, django_assert_num_queries):
    for name in "abc":
        api("POST", "profiles", {"name": name, "algorithm": "classic"})

    with django_assert_num_queries(2):
        assert len(api("GET", "profiles").json()["results"]) == 3


@pytest.mark.parametrize(("allowed", "chosen"), [(True, "busy"), (False, "idle")])
def test_the_server_calls_only_allowed_extenders_and_replays_without_them(api, settings, allowed, chosen):
    with serving(filter={"NodeNames": ["busy"]}) as server:
        settings.EXTENDER_URLS = [server.url] if allowed else []
        extender = {"urlPrefix": server.url, "filterVerb": "filter", "nodeCacheCapable": True}
        store_and_assign(api, json.dumps(configuration(extenders=[extender])))
    row = StoredAttempt.objects.latest("id")

    with attempts.state_seen(row, {}) as (snapshot, pending):
        replayed = attempts.scheduler_of(row.setup, connect=replaying(attempts.load(row).replies)).schedule(
            pending, snapshot
        )

    assert (row.node, replayed.node, bool(server.requests)) == (chosen, chosen, allowed)


def test_the_servers_search_for_fixes_calls_no_extender(api, client, settings):
    objects = [node("busy"), node("cordoned") | {"spec": {"unschedulable": True}}, pod("p")]
    api("POST", "clusters", {"name": "gpus", "kube_version": "1.34"})
    api("POST", "clusters/gpus/imports", {"kind": "List", "items": objects})
    drain()
    with serving(filter={"NodeNames": []}) as server:
        settings.EXTENDER_URLS = [server.url]
        extender = {"urlPrefix": server.url, "filterVerb": "filter", "nodeCacheCapable": True}
        api("POST", "profiles", {"name": "tuned", "text": json.dumps(configuration(extenders=[extender]))})
        api("PUT", "clusters/gpus/profile", {"profile": "tuned"})
        drain()
    url = f"/attempts/{StoredAttempt.objects.latest('id').id}/"
    page = client.get(url).text

    assert "may still refuse the pod" in client.get(f"{url}?format=md").text
    assert [sent["NodeNames"] for _, sent in server.requests] == [["busy"]]
    assert "It then may fit on cordoned." in page
    assert "may still refuse the pod" in page


def test_the_editor_keeps_what_was_typed_when_another_saved_first(api, client):
    store_and_assign(api, PLAIN)
    api("PUT", "profiles/tuned", {"text": PACKING})

    response = client.post("/profiles/tuned/edit/", {"text": PLAIN + "# mine", "based_on": 1})

    assert response.status_code == 400
    assert all(
        part in response.text for part in ("# mine", "Version 2 of tuned was saved", 'name="based_on" value="2"')
    )
