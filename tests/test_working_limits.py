"""Each limit under "Working" in docs/limits.md, in a process whose memory and CPU time are capped."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.autoscale.clusters import config_map, group
from tests.engine.manifests import claim, claiming, device_claim, device_class, device_slice, node, pod
from tests.whatif.workloads import exported, running_deployment, workload

MEMORY_CAP, CPU_SECONDS = 2**30, 30
CLUSTER = exported(node("a"), *running_deployment("web", "a"))
CONFIGURATION = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
MANY = 2**31 - 1
RUN_EACH = """
import json, sys
from schedviz.cli import main
for words in json.loads(sys.argv[1]):
    print(main(words), end="\\0", flush=True)
    print(end="\\0", file=sys.stderr)
"""


def capped(*arguments, env=None):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    # OpenBLAS reserves address space for each core.
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | (env or {})
    return subprocess.run(
        [sys.executable, *arguments],
        preexec_fn=cap,
        env=variables,
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )


def run_capped(folder, commands):
    """Each command's output with its status, and its errors. An argument that is not text becomes a file."""

    def word(name, argument):
        if isinstance(argument, str):
            return argument
        (folder / name).write_text(json.dumps(argument))
        return str(folder / name)

    lines = [[word(f"{n}-{at}", each) for at, each in enumerate(command)] for n, command in enumerate(commands)]
    done = capped("-c", RUN_EACH, json.dumps(lines))
    return list(zip(done.stdout.split("\0"), done.stderr.split("\0"), strict=True))[:-1]


def prioritizing(*patterns):
    priorities = config_map("cluster-autoscaler-priority-expander", priorities=json.dumps({"10": patterns}))
    return "scale-up", [node("a"), priorities], "--expander", "priority"


REFUSED = {
    "replicas": (
        ("simulate", CLUSTER, [workload("StatefulSet", "db", replicas=MANY, volumeClaimTemplates=[claim("data")])]),
        "2,147,483,647 new pods; the limit is 150,000",
    ),
    "nodes": (("simulate", CLUSTER, *["--add-nodes", "a", "5000"] * 100), "limited to 5,000 new nodes"),
    "changes": (("simulate", CLUSTER, *["--cordon", "a"] * 101), "limited to 100 changes"),
    "groups": (
        ("scale-up", CLUSTER, "--node-groups", {"groups": [group(f"g{n}") for n in range(1001)]}),
        "more than 1,000 entries",
    ),
    "profiles": (
        ("explain", CLUSTER, "--config", CONFIGURATION | {"profiles": [{"schedulerName": "s"}] * 101}),
        "profiles: Too many: 101: must have at most 100",
    ),
    "extenders": (
        ("explain", CLUSTER, "--config", CONFIGURATION | {"extenders": [{"urlPrefix": "http://127.0.0.1"}] * 21}),
        "extenders: Too many: 21: must have at most 20",
    ),
    "many patterns": (prioritizing(*map(str, range(1001))), "past the limit of 1,000 patterns"),
    "a long pattern": (prioritizing("a|" * 10_001), "past the limit of 20,000 characters"),
    "a large pattern": (prioritizing(r"\pL{1000}"), "past the limit of 100,000 RE2 instructions"),
    "large patterns": (prioritizing("a{1000}" * 60, "b{1000}" * 60), "past the limit of 100,000 RE2 instructions"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    answers = run_capped(tmp_path_factory.mktemp("limits"), [command for command, _ in REFUSED.values()])
    return dict(zip(REFUSED, answers, strict=True))


@pytest.mark.parametrize("case", REFUSED)
def test_past_a_limit_comes_a_refusal_that_names_it(refusals, case):
    status, errors = refusals[case]
    assert status == "2"
    assert REFUSED[case][1] in errors


def looped(depth, body):
    return "".join(f"[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x{level}, " for level in range(depth)) + body + ")" * depth


def test_costly_selectors_and_endless_device_searches_are_reported_as_not_evaluated(tmp_path):
    squared = f"'{'a' * 4000}'.replace('a', '{'a' * 4000}')"
    selectors = {
        "long": ("true || " * 2000 + "true", "longer than the limit of 10,240 characters"),
        "endless": (looped(5, "true"), "loops go past the limit of 10,000 turns"),
        "busy": (looped(3, f"{squared} != ''"), "estimated cost is past the limit of 100,000,000"),
        "splitting": (f"{squared}.split('') != []", "estimated cost is past the limit of 100,000,000"),
        "pattern": (looped(3, r"!device.driver.matches(r'\pL{300}')"), "limit of 100,000 RE2 instructions"),
        "matching": (f"{squared}.matches('a{{500}}b')", "cost of its matches is past the limit of 100,000,000"),
    }
    claims = [device_claim(name, expression) for name, (expression, _) in selectors.items()]
    pods = [pod(name, resourceClaims=claiming(name)) for name in selectors]
    # Any 20 of the 30 would do for the first claim, and the second can never be met.
    search = [
        device_claim("c", count=20),
        device_claim("d", count=11),
        pod("search", resourceClaims=claiming("c", "d")),
    ]
    cluster = [node("a"), device_class(), device_slice("a", *[{}] * 30), *claims, *pods, *search]

    ((out, errors),) = run_capped(tmp_path, [("simulate", cluster, "--kube-version", "1.34", "--output", "json")])

    attempts = json.loads(out.splitlines()[0])["attempts"]
    messages = {each["pod"].removeprefix("default/"): each["message"] for each in attempts}
    for name, (_, said) in selectors.items():
        assert "not evaluated" in messages[name]
        assert said in messages[name]
    assert "timed out trying to allocate devices" in messages["search"]
    assert "Not evaluated: The device search reached its bound" in errors


def test_a_user_with_fifty_unfinished_runs_gets_429(tmp_path):
    asking = """
import argparse
from schedviz import startup
startup.load_django(argparse.Namespace())
startup.migrate()
from django.test import Client
from scheduling.services import clusters
clusters.ensure("prod")
post = Client(headers={"Host": "localhost"}).post
answers = [post("/api/v1/clusters/prod/imports/", "{}", "application/json") for _ in range(60)]
print(*(answer.status_code for answer in answers), answers[-1].content.decode())
"""
    storage = {"SCHEDVIZ_DATA_DIR": str(tmp_path), "SCHEDVIZ_DATABASE_URL": "", "SCHEDVIZ_BROKER_URL": ""}
    done = capped("-c", asking, env=storage)
    assert done.stdout.split()[:60] == ["202"] * 50 + ["429"] * 10, done.stderr
    assert "You have 50 unfinished runs" in done.stdout


def test_a_feed_that_nobody_empties_holds_back_and_loses_nothing():
    flooding = """
import threading
from scheduling.remote.feed import Feed
from tests.support.programs import wait_for
feed = Feed(None)
sender = threading.Thread(target=lambda: [feed._send(number) for number in range(50_010)])
sender.start()
wait_for(feed._reports.full, "a full queue")
print(feed._reports.qsize(), sender.is_alive())
taken = feed.take(10)
sender.join()
print(taken + feed.take(60_000) == list(range(50_010)))
"""
    assert capped("-c", flooding).stdout.split() == ["50000", "True", "True"]


def test_the_search_for_an_order_ends_where_none_of_very_many_explains_a_burst():
    """Forty pods whose place in the queue is unknown can come in 40! orders, and the last binding fits in none."""
    bursting = """
from tests.observation.story import Story, node, pod
story = Story(node("a", "100"), node("tiny", "1m"), *(pod(f"p{n}", f"{n + 2}m") for n in range(40)))
for n in range(40):
    story.bind(f"p{n}", "a" if n < 39 else "tiny")
print(*(f"{name}:{agreement}" for name, agreement in story.wait() if agreement != "agrees"))
"""
    assert capped("-c", bursting).stdout.split() == ["p39:disagrees"]
