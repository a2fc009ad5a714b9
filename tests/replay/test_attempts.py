import json

import pytest

from scheduling.models import Setup, StoredAttempt
from scheduling.services import attempts, backlog, clusters, profile_edits
from scheduling.services.replaying.options import Variation
from scheduling.services.run_kinds import explain, simulate
from scheduling.services.run_kinds.importing import submit_import
from scheduling.services.run_kinds.replay import submit_replay
from tests.profiles.loopback import serving
from tests.profiles.running import configuration
from tests.replay.stories import store_packing
from tests.storage.builders import imported, minute, node, pod, record
from tests.support.runs import drain
from tests.watching.test_streams import sources


def replayed(row, moment=None, **changes):
    run = drain(submit_replay(row, Variation(**changes), moment))
    assert run.status == "succeeded", run.error
    return run.result


def fields(result):
    return {difference["field"]: difference for difference in result["differences"]}


@pytest.fixture
def web(db):
    """Half of `busy` is taken, so the default profile sends the pod to `idle`."""
    imported(node("busy"), node("idle"), pod("old", "2", on="busy"), pod("web"))
    return attempts.stored().get()


def test_the_api_replays_an_attempt_after_its_pod_and_nodes_are_gone(web, client):
    record(web.cluster, remove=[node("busy"), node("idle"), pod("old"), pod("web")])

    answer = client.post(f"/api/v1/attempts/{web.id}/replay/", b"", content_type="application/json")
    drain()

    result = client.get(answer["Location"]).json()["result"]
    assert (answer.status_code, result["identical"], result["differences"]) == (202, True, [])
    assert (result["replayed"]["node"], attempts.stored().count()) == ("idle", 1)


def test_each_attempt_of_a_simulation_and_of_a_real_watch_stream_replays(cluster):
    record(cluster, node("a"), pod("low", "3", on="a"), pod("high", "3", priority=9), pod("p", "1"), pod("q", "1"))
    drain(simulate.submit_simulation(cluster))
    drain(submit_import(clusters.ensure("saved"), sources("everything.json", "watch-pods.json")))
    rows = list(attempts.stored())

    assert {"simulation", "observation"} <= {row.purpose for row in rows}
    assert [row.id for row in rows if not replayed(row)["identical"]] == []


def test_a_record_that_another_engine_made_is_reported_with_its_differences(web):
    StoredAttempt.objects.update(node="busy")
    Setup.objects.update(engine_version=0)

    result = replayed(attempts.stored().get())

    assert (result["identical"], result["varied"]) == (False, False)
    assert result["differences"] == [{"field": "node", "recorded": "busy", "replayed": "idle"}]
    assert "engine version 0" in result["notes"][0]


def test_another_profile_gives_the_other_winner_and_the_scores_behind_it(web):
    store_packing()

    result = replayed(web, profile="packing")

    assert fields(result)["node"] == {"field": "node", "recorded": "idle", "replayed": "busy"}
    assert [plugin["plugin"] for plugin in result["plugins"]] == ["NodeResourcesFit"]
    # With the pod, 3 of busy's 4 CPUs are requested, and 1 of idle's.
    scores = {each["name"]: each["replayed"]["scores"]["NodeResourcesFit"]["raw"] for each in result["nodes"]}
    assert scores == {"busy": 75, "idle": 25}


def test_the_other_side_is_an_attempt_that_replays_and_stays_out_of_triage(web, client):
    other = attempts.stored().get(id=replayed(web, algorithm="classic")["replayed"]["attempt"])

    assert client.get(f"/attempts/{other.id}/").status_code == 200
    assert replayed(other)["identical"]
    assert list(backlog.latest_attempts(web.cluster)) == list(attempts.listed()) == [web]


def test_another_release_words_a_taint_otherwise(db):
    imported(node("a", taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}]), pod("web"))

    message = fields(replayed(attempts.stored().get(), kube_version="1.31"))["message"]

    assert "untolerated taint(s)" in message["recorded"]
    assert "untolerated taint {team: ml}" in message["replayed"]


def test_against_another_moment_the_pod_is_judged_as_if_it_had_just_arrived(cluster):
    record(cluster, node("a"), node("gone", "1"), pod("old", "3", on="a"), pod("web", "3"), at=minute(0))
    drain(explain.submit_explanation(cluster))
    record(cluster, pod("web", "3", on="a"), remove=[pod("old"), node("gone")], at=minute(5))

    result = replayed(attempts.stored().get(), minute(7))

    assert (result["recorded"]["outcome"], result["replayed"]["node"]) == ("unschedulable", "a")
    assert fields(result)["nodes"]["changes"] == {"now-fits": 1, "removed": 1}
    assert replayed(attempts.stored().get(id=result["replayed"]["attempt"]))["identical"]


def test_a_shortfall_that_changed_is_a_difference_though_the_reason_is_the_same(cluster):
    record(cluster, node("a"), pod("old", "3", on="a"), pod("web", "3"))
    drain(explain.submit_explanation(cluster))
    later = record(cluster, pod("old", "2", on="a"))

    assert replayed(attempts.stored().get(), later)["differences"] == [{"field": "nodes", "changes": {"details": 1}}]


def test_the_difference_is_bounded_and_a_rare_change_is_not_crowded_out(cluster):
    record(cluster, *(node(f"n{number:03}") for number in range(300)), pod("web"))
    drain(explain.submit_explanation(cluster))
    later = record(cluster, *(node(f"n{number:03}", "8") for number in range(299)), node("n299", unschedulable=True))

    result = replayed(attempts.stored().get(), later)

    assert fields(result)["nodes"]["changes"] == {"no-longer-fits": 1, "scores": 299}
    names = [each["name"] for each in result["nodes"]]
    assert (len(names), names[0], "n299" in names) == (50, result["recorded"]["node"], True)


def test_an_extender_answers_from_its_stored_replies_and_is_never_called(cluster, settings):
    with serving(filter={"NodeNames": ["busy"]}) as server:
        settings.EXTENDER_URLS = [server.url]
        extender = {"urlPrefix": server.url, "filterVerb": "filter", "nodeCacheCapable": True}
        profile_edits.save("extended", profile_edits.ProfileDraft(json.dumps(configuration(extenders=[extender]))))
        record(cluster, node("busy"), node("idle"), pod("old", "2", on="busy"), pod("web"))
        drain(explain.submit_explanation(cluster, profile="extended"))
        row, calls = attempts.stored().get(), len(server.requests)

        same, other = replayed(row), replayed(row, record(cluster, node("new")))

        assert (same["identical"], same["replayed"]["node"], len(server.requests)) == (True, "busy", calls)
        assert fields(other)["not_evaluated"]["replayed"]


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"profile": "nope"}, 400, "no stored profile"),
        ({"kube_version": "banana"}, 400, "banana"),
        ({"revision": 99}, 404, "does not exist"),
        ({"at": "2001-01-01T00:00Z"}, 404, "history starts"),
        ({"at": "2001-01-01T00:00Z", "revision": 1}, 400, "not both"),
    ],
)
def test_a_variation_that_cannot_run_is_refused_at_once(web, client, body, status, said):
    answer = client.post(f"/api/v1/attempts/{web.id}/replay/", body, content_type="application/json")

    assert (answer.status_code, said in answer.text) == (status, True)


def test_there_is_no_replay_of_an_attempt_that_does_not_exist(db, client):
    assert client.post("/api/v1/attempts/7/replay/").status_code == 404
