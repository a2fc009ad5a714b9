import json
from importlib.metadata import version

import pytest

from tests.runtime.released import RELEASES, stored_answers, unpack
from tests.support.server import Server, run_schedviz


def restore(release, folder):
    run_schedviz("restore", release / "schedviz.backup", "--data-dir", folder, check=True)


def test_this_release_has_left_a_data_folder():
    assert (RELEASES / version("schedviz")).is_dir(), "run: python -m tests.runtime.released"


@pytest.mark.parametrize("load", [unpack, restore])
@pytest.mark.parametrize("release", sorted(RELEASES.glob("*")), ids=lambda release: release.name)
def test_what_a_release_stored_still_reads_and_replays_the_same(release, load, tmp_path):
    load(release, tmp_path)
    answers = json.loads((release / "answers.json").read_text())
    with Server("serve", "--data-dir", tmp_path) as server:
        assert stored_answers(server) == answers
        for attempt in answers:
            run = server.wait_for_run(server.post(f"/api/v1/attempts/{attempt}/replay/"))
            assert (run["error"], run["result"]["identical"]) == (None, True), run
