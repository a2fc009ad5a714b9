"""Applying a plan's nodes places the pods that it promised."""

import json
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduling.autoscale.groups_file import read_groups
from scheduling.autoscale.limits import Limits
from scheduling.autoscale.plan import Settings, plan_scale_up
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from tests.autoscale.clusters import POOL, group, groups, replicas
from tests.engine.manifests import HOST, REQUIRED, ZONE, node, pod, snapshot_of, term
from tests.support import wait_for
from tests.whatif.workloads import running_daemon_set, template

RULES = {
    "none": lambda app: {},
    "zone": lambda app: {"nodeSelector": {ZONE: "b"}},
    "urgent": lambda app: {"priority": 10},
    "apart": lambda app: {"affinity": {"podAntiAffinity": {REQUIRED: [term(app=app)]}}},
    "alone in its zone": lambda app: {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, app="w0")]}}},
    "beside": lambda app: {"affinity": {"podAffinity": {REQUIRED: [term(app="w0")]}}},
    **{
        f"spread by {key}": lambda app, key=key: {
            "topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(key, app=app)}]
        }
        for key in (HOST, ZONE)
    },
}
WORKLOADS = st.tuples(
    st.integers(1, 5), st.sampled_from(["500m", "1", "1500m", "3", "7"]), st.sampled_from(list(RULES))
)
GROUPS = st.tuples(st.sampled_from(["2", "4", "8"]), st.sampled_from("ab"), st.integers(0, 8))


@settings(max_examples=60)
@given(
    st.lists(WORKLOADS, min_size=1, max_size=4),
    st.lists(GROUPS, min_size=1, max_size=3),
    st.sampled_from(["least-waste", "most-pods", "least-nodes", "random"]),
    st.sampled_from([0, 5]),
    st.integers(0, 3),
)
def test_simulating_with_the_plans_nodes_places_exactly_what_it_said(workloads, offered, expander, most, seed):
    cluster = [
        node("old", labels={ZONE: "a"}),
        pod("held", "2", nodeName="old"),
        *running_daemon_set("agent", ["old"], template("agent", "200m")),
    ]
    backlog = [
        each
        for n, (count, cpu, rule) in enumerate(workloads)
        for each in replicas(f"w{n}", count, cpu, **RULES[rule](f"w{n}"))
    ]
    entries = [group(f"g{n}", cpu, labels={ZONE: zone}, maxSize=size) for n, (cpu, zone, size) in enumerate(offered)]
    scheduler, snapshot = Scheduler(release_for("1.34"), seed=seed), snapshot_of(*cluster, *backlog)
    pending = set(snapshot.pending)

    plan = plan_scale_up(scheduler, snapshot, Settings([expander], read_groups({"groups": entries}, ""), Limits(most)))

    assert (set(snapshot.pending), snapshot.nodes.names) == (pending, ("old",))
    promised = [key for step in plan.steps for key in step.pods]
    assert sorted([*promised, *plan.fit_already, *plan.not_helped]) == sorted(pending)
    added = Counter(step.step.group.name for step in plan.steps for _ in step.nodes)
    assert all(added[entry["name"]] <= entry["maxSize"] for entry in entries)
    assert not most or added.total() < most
    applied = snapshot_of(*cluster, *backlog, *(found.manifest for found in plan.objects()))
    list(Simulation(scheduler, applied))
    assert set(applied.pending) == set(plan.not_helped)


def test_the_real_scheduler_binds_the_pods_that_a_plan_promised(control_plane, schedviz, tmp_path):
    def bare(*made):
        return [each | {"metadata": {key: each["metadata"][key] for key in ("name", "labels")}} for each in made]

    backlog = bare(
        *replicas("a-small", 2, "1"),
        *replicas("b-large", 2, "4"),
        *replicas(
            "web", 3, "1", nodeSelector={"edge": "yes"}, affinity={"podAntiAffinity": {REQUIRED: [term(app="web")]}}
        ),
        pod("huge", "64"),
    )
    for manifest in (node("old", labels={POOL: "general"}), pod("held", "4", nodeName="old"), *backlog):
        control_plane.create(manifest)
    export, saved = control_plane.list("v1", "Node") + control_plane.list("v1", "Pod"), tmp_path / "nodes.json"
    edge = group("edge", "1", "2Gi", labels={"edge": "yes"})

    plan = schedviz("scale-up", export, *groups({"name": "general"}, edge), "--save-nodes", str(saved)).json
    for manifest in json.loads(saved.read_text())["items"]:
        control_plane.create(manifest)
    control_plane.start_scheduler()

    def unbound():
        return [
            f"default/{each['metadata']['name']}"
            for each in control_plane.list("v1", "Pod")
            if "nodeName" not in each["spec"]
        ]

    assert sum(len(step["pods"]) for step in plan["steps"]) == 7
    wait_for(lambda: len(unbound()) == 1, "the promised pods to be bound")
    assert unbound() == [entry["pod"] for entry in plan["not_helped"]] == ["default/huge"]
