"""Exports of a real control plane in which no pending pod tells what is wrong."""

from pathlib import Path

import pytest

CASES = Path(__file__).parents[1] / "data" / "cases"
NEVER_CREATED, SURGE, RWO, CHART = (
    str(CASES / name / "cluster.json.gz")
    for name in ("never-created", "quota-blocks-surge", "rwo-rollout-bound-but-pending", "chart-without-replicas")
)
COUNTS = ("desired", "created", "placed", "ready")


def test_explain_lists_the_four_workloads_whose_pods_were_never_created(schedviz):
    answer = schedviz("explain", NEVER_CREATED)

    states = {state["workload"]: state for state in answer.json["workloads"]}
    assert (answer.status, answer.json["attempts"]) == (1, [])
    assert {name: state["category"] for name, state in states.items()} == {
        "Deployment pay/payments": "quota",
        "Deployment lr/thumbs": "limit-range",
        "Deployment prio/orders": "priority-class",
        "Deployment secure/auth": "pod-security",
    }
    assert {(state["stage"], *map(state.get, COUNTS)) for state in states.values()} == {("admission", 10, 3, 3, 3)}
    assert states["Deployment pay/payments"]["cause"] == (
        "ResourceQuota compute has no requests.cpu left, and 7 more pods need 1750m. "
        "750m of its 750m requests.cpu is used, by Deployment payments (750m)."
    )
    assert states["Deployment pay/payments"]["fixes"][0]["helps"] == {"pods": 7, "of": 7}
    text = schedviz("explain", NEVER_CREATED, output="text")
    assert text.status == 1
    assert "4 workloads are blocked" in text.out
    assert ' ago: pods "payments-74f5dfcc8f-cj6nz" is forbidden: exceeded quota' in text.out


@pytest.mark.parametrize(
    "words",
    [
        ("--workload", "pay/payments"),
        ("--workload", "deployment/pay/payments"),
        ("--workload", "payments", "-n", "pay"),
        ("deploy/payments", "-n", "pay"),
        ("deployments.apps/payments",),
        ("rs/payments-74f5dfcc8f", "--namespace", "pay"),
        ("-n", "pay"),
    ],
)
def test_a_workload_is_named_as_for_capacity_or_for_kubectl(schedviz, words):
    answer = schedviz("explain", NEVER_CREATED, *words)

    assert (answer.status, [state["workload"] for state in answer.json["workloads"]]) == (
        1,
        ["Deployment pay/payments"],
    )


def test_a_sound_workload_passes_though_others_are_blocked(schedviz):
    answer = schedviz("explain", NEVER_CREATED, "deploy/web", "-n", "shop")

    (state,) = answer.json["workloads"]
    assert (answer.status, state["stage"], state["health"]) == (0, None, "ready")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("deploy/payment", "-n", "pay"), "did you mean pay/payments?"),
        (("deploy/payments", "-n", "shop"), "no workload is named deploy/shop/payments"),
        (("-n", "nowhere"), "the input has nothing in the namespace nowhere"),
        (("deploy/payments.yaml",), "deploy/payments.yaml: no such file or folder"),
        (("deploy/web", "--pod", "shop/web"), "name one pod or one workload"),
    ],
)
def test_a_wrong_name_is_an_error(schedviz, words, said):
    answer = schedviz("explain", NEVER_CREATED, *words)

    assert answer.status == 2
    assert said in answer.err


def test_a_path_that_exists_is_read_even_if_it_looks_like_a_workload(schedviz, tmp_path, monkeypatch):
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy" / "web").write_bytes(Path(NEVER_CREATED).read_bytes())
    monkeypatch.chdir(tmp_path)

    assert len(schedviz("explain", "deploy/web").json["workloads"]) == 4


@pytest.mark.parametrize("name", ["pay/payments", "lr/thumbs", "prio/orders", "secure/auth"])
def test_no_more_fit_of_a_workload_that_admission_refuses(schedviz, name):
    answer = schedviz("capacity", NEVER_CREATED, "--workload", name)

    assert (answer.status, answer.json["fit"], answer.json["next"]["outcome"]) == (1, 0, "refused")
    assert "2026-12-29T21:33:11Z" in answer.json["next"]["cause"]


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        (("--restart", "secure/auth"), {"Deployment secure/auth"}),
        (("--drain", "ip-10-0-2-10.ec2.internal"), {"Deployment prio/orders", "Deployment secure/auth"}),
    ],
)
def test_a_change_after_which_pods_would_not_come_back_does_not_pass(schedviz, change, refused):
    answer = schedviz("simulate", NEVER_CREATED, *change, "--ignore-backlog")

    assert (answer.status, {each["workload"] for each in answer.what_if["refused"]}) == (1, refused)


def test_blocked_workloads_fail_a_simulation_and_a_plan_unless_the_backlog_is_ignored(schedviz):
    simulated, planned = schedviz("simulate", NEVER_CREATED), schedviz("scale-up", NEVER_CREATED)

    assert (simulated.status, len(simulated.json["blocked"])) == (1, 4)
    assert (planned.status, len(planned.json["blocked"]), planned.json["steps"]) == (1, 4, [])
    assert schedviz("simulate", NEVER_CREATED, "--ignore-backlog").status == 0


def test_a_quota_without_room_for_the_surge_blocks_the_rollout(schedviz):
    answer = schedviz("explain", SURGE)

    (state,) = answer.json["workloads"]
    assert (answer.status, state["stage"]) == (1, "admission")
    assert "only 2 of limits.cpu left, and 1 more pod needs 3. That is the surge of its rollout" in state["cause"]
    assert [fix["summary"] for fix in state["fixes"]] == [
        "Raise limits.cpu of ResourceQuota team from 8 to 9.",
        "Roll with maxSurge 0 and maxUnavailable 1.",
    ]


@pytest.mark.parametrize("words", [(), ("--pod", "wiki/notes-8b9c4d-a"), ("pod/notes-8b9c4d-a", "-n", "wiki")])
def test_a_surge_pod_whose_volume_the_old_pod_holds_cannot_start(schedviz, words):
    answer = schedviz("explain", RWO, *words)

    (state,) = answer.json["workloads"]
    assert (answer.status, state["stage"], state["pod"]) == (1, "starting", "wiki/notes-8b9c4d-a")
    assert (
        "is bound to w-2 but cannot start: its ReadWriteOnce volume (claim uploads) is attached to w-1"
        in state["cause"]
    )
    assert [fix["summary"] for fix in state["fixes"]] == ["Use the strategy Recreate."]
    assert state["rollout"]["revisions"][0]["name"] == "notes-8b9c4d"


def test_a_chart_without_replicas_keeps_the_live_six_and_gets_stuck(schedviz):
    answer = schedviz("simulate", CHART, str(CASES / "chart-without-replicas" / "hpa-chart.yaml"), "--ignore-backlog")

    (rollout,), (autoscaler,) = answer.what_if["rollouts"], answer.what_if["autoscalers"]
    assert (answer.status, rollout["replicas"], rollout["complete"]) == (1, 6, False)
    assert (autoscaler["minimum"], autoscaler["maximum"]) == (6, 30)


def test_an_argo_rollout_is_evaluated_from_its_template_and_replicas(schedviz):
    answer = schedviz("simulate", CHART, str(CASES / "chart-without-replicas" / "rollout.yaml"), "--ignore-backlog")

    new = [pod["workload"] for pod in answer.what_if["unplaced"] if pod["origin"] == "new"]
    assert (answer.status, new) == (1, ["Rollout.argoproj.io shop/api"] * 50)
    assert "is of a kind that schedviz does not model" in answer.err
