"""`schedviz replay`, on the test's own database."""

import json
import shlex

import pytest

from scheduling.services import attempts
from scheduling.services.run_kinds import explain
from schedviz import startup
from schedviz.cli import main
from tests.replay.stories import PACKING
from tests.storage.builders import minute, node, pod, record
from tests.support.runs import drain


@pytest.fixture
def web(cluster, monkeypatch):
    monkeypatch.setattr(startup, "open_database", lambda _: None)
    record(cluster, node("busy"), node("idle"), pod("old", "2", on="busy"), pod("web"), at=minute(0))
    drain(explain.submit_explanation(cluster))
    record(cluster, pod("web", on="idle"), at=minute(1))
    record(cluster, node("idle", unschedulable=True), at=minute(2))
    return attempts.stored().get().id


@pytest.fixture
def replay(capsys):
    def run(*words):
        capsys.readouterr()
        status = main(["replay", *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


def test_it_exits_with_0_when_identical_and_1_when_not(web, replay):
    same, other = replay(web), replay(web, "--at", "2025-06-01T12:02Z")

    assert (same[0], "Identical" in same[1]) == (0, True)
    assert (other[0], "In the replay the pod goes to busy. As recorded, it goes to idle." in other[1]) == (1, True)


def test_a_configuration_file_serves_an_attempt_and_a_window(web, replay, tmp_path):
    (config := tmp_path / "packing.json").write_text(json.dumps(PACKING))

    attempt = json.loads(replay(web, "--config", config, "-o", "json")[1])
    status, window = replay("--config", config, "--since", 1, "--until", 2)

    assert attempt["replayed"]["node"] == "busy"
    assert (status, window.splitlines()[-1].split()[:6]) == (0, ["shop/web", "idle", "after", "1m", "0s", "busy"])


def test_it_shows_the_timeline_and_compares_two_moments(web, replay):
    assert "2025-06-01 12:02:00  1 node cordoned: idle" in replay("--timeline")[1]
    assert "  idle  cordoned" in replay("--compare", "--since", 2)[1]


def test_the_saved_state_is_explained_by_the_printed_command_and_never_overwrites(web, replay, tmp_path, capsys):
    words = web, "--save-state", tmp_path / "my state.json.gz", "--anonymize"

    status, text = replay(*words)

    assert (status, main(shlex.split(text.splitlines()[-1])[1:])) == (0, 0)
    assert "idle" not in capsys.readouterr().out
    assert replay(*words)[0] == 2


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("999999", "no attempt 999999"),
        ("99999999999999999999999", "no attempt"),
        ("1 --since 1", "--since does not go with an ATTEMPT"),
        ("--anonymize", "--anonymize does not go with"),
        ("--save-state x", "needs an ATTEMPT"),
        ("1 --timeline", "takes no ATTEMPT"),
        ("--timeline --compare", "only one of"),
        ("--cluster other", "with --cluster: prod"),
        ("--since noon", "is not a moment"),
    ],
)
def test_a_mistake_is_named(web, replay, words, said):
    status, text = replay(*words.split())

    assert (status, said in text) == (2, True)
