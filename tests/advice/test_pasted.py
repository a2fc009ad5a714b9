"""First fixes, pasted into a cluster with real controllers, and what-ifs beside the real change."""

import pytest

from tests.advice import scenes
from tests.advice.generated import fix_result, what_if_result
from tests.advice.stage import STUCK, running
from tests.lab.fixtures import require_control_plane


@pytest.fixture(scope="module")
def new_stage():
    with running(require_control_plane()) as new_stage:
        yield new_stage


def first_fix(stage, build):
    words = build(stage)
    stage.settle(0.8)
    assert stage.short() == [STUCK]
    fix = stage.fixes()[0]
    assert words in fix["summary"]
    assert fix["helps"]["pods"] == fix["helps"]["of"]
    return fix


@pytest.mark.parametrize("name", scenes.SCENES)
def test_the_first_fix_makes_the_workload_whole_and_harms_no_other(new_stage, name):
    stage = new_stage()
    assert stage.paste(first_fix(stage, scenes.SCENES[name])) == ([], [])
    for cron_job in stage.all("CronJob"):
        (job,) = stage.all("Job")
        assert [each["uid"] for each in cron_job["status"]["active"]] == [job["metadata"]["uid"]]
        assert not cron_job["spec"]["suspend"]


def test_pods_under_a_budget_are_evicted_one_after_the_other(new_stage):
    scenes.two_stateful_pods_under_a_budget_must_move(stage := new_stage())
    stage.settle(0.8)
    (fix,) = (fix for fix in stage.fixes() if fix["summary"].startswith("Evict"))
    assert stage.paste(fix) == ([], [])


def test_a_job_whose_replacement_is_refused_is_not_deleted_even_in_a_shell_that_goes_on(new_stage):
    stage = new_stage()
    fix = first_fix(stage, scenes.a_job_has_its_own_selector)
    (before,) = stage.all("Job")
    stage.quota({"count/jobs.batch": "0"})

    done = stage.sh("\n".join(("set +e +o pipefail", *fix["commands"])))

    assert "exceeded quota" in done.stderr
    assert [job["metadata"]["uid"] for job in stage.all("Job")] == [before["metadata"]["uid"]]
    assert "it's $HOME" in (stage.plane.dir / f"job.{stage.namespace}.stuck.json").read_text()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("check", [fix_result, what_if_result])
def test_generated_clusters(new_stage, check, seed):
    result = check(new_stage, seed)
    assert result.verdict == "ok", result
