"""What is recalled from step to step changes no plan."""

import random
from collections import Counter

import numpy as np
import pytest

from scheduling.autoscale import template_filter
from scheduling.autoscale.backlog import Backlog
from scheduling.autoscale.document import plan_json
from scheduling.autoscale.filter_cache import FilterResultCache, Fit
from scheduling.autoscale.groups import NodeGroup
from scheduling.autoscale.groups_file import read_groups
from scheduling.autoscale.plan import Settings, plan_scale_up
from scheduling.autoscale.template_filter import TemplateFilter
from scheduling.controllers.node_cloning import NodeTemplate
from scheduling.engine.framework import Framework
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.kube.objects import parse_object
from tests.autoscale.clusters import group, replicas
from tests.engine.manifests import HOST, REQUIRED, ZONE, node, pod, snapshot_of, term
from tests.whatif.workloads import running_daemon_set, template

APPS = [f"w{number}" for number in range(6)]


def spread(key, app, action="DoNotSchedule", **more):
    return {"maxSkew": 1, "whenUnsatisfiable": action, **term(key, app=app), **more}


def rules(rng, app):
    other, key = rng.choice([app, app, "agent", *APPS]), rng.choice([HOST, ZONE])
    return rng.choice(
        [
            {},
            {"nodeSelector": {ZONE: rng.choice("abc")}},
            {"affinity": {"podAntiAffinity": {REQUIRED: [term(key, app=other)]}}},
            {"affinity": {"podAffinity": {REQUIRED: [term(key, app=other)]}}},
            {"topologySpreadConstraints": [spread(key, other, minDomains=rng.choice([1, 3, 4]))]},
            {"topologySpreadConstraints": [spread(ZONE, app)]},
            {"topologySpreadConstraints": [spread(ZONE, app), spread(HOST, app, "ScheduleAnyway")]},
            {"topologySpreadConstraints": [spread(ZONE, other), spread(HOST, app, "ScheduleAnyway")]},
        ]
    )


def planned(seed, bare=False):
    """Pods that are tied to each other across zones, of which some have no node yet, so that steps are many."""
    rng = random.Random(seed)
    zones = rng.choice(["a", "ab", "abc"])
    cluster = [node(f"old-{zone}", labels={ZONE: zone}) for zone in zones]
    cluster += [
        pod(f"held-{zone}", rng.choice(["2", "3500m"]), labels={"app": rng.choice(APPS)}, nodeName=f"old-{zone}")
        for zone in zones
    ]
    cluster += running_daemon_set("agent", [], template("agent", "200m", nodeSelector={ZONE: rng.choice("abc")}))
    for app in APPS:
        own = rules(rng, app)
        for each in replicas(app, rng.randint(1, 7), rng.choice(["1", "3"]), **own):
            if rng.random() < 0.3:
                each["spec"]["containers"][0]["resources"]["requests"]["cpu"] = rng.choice(["500m", "2", "5"])
            if bare:
                del each["metadata"]["ownerReferences"]
                each["metadata"]["labels"]["id"] = each["metadata"]["name"]
                (container,) = each["spec"]["containers"]
                container["resources"]["requests"]["memory"] = rng.choice(["64Mi", "5Gi", "9Gi"])
                container["ports"] = rng.choice([[], [], [{"containerPort": 80, "hostPort": rng.choice([80, 81])}]])
            cluster.append(each)
    entries = [
        group(f"g{cpu}{zone}", cpu, labels={ZONE: zone}, maxSize=rng.choice([1, 4, 20]))
        for cpu in ("2", "4", "8")
        for zone in "abcd"
        if rng.random() < 0.5
    ]
    settings = Settings([rng.choice(["least-waste", "least-nodes", "random"])], read_groups({"groups": entries}, ""))
    return plan_json(plan_scale_up(Scheduler(release_for("1.34"), seed=seed), snapshot_of(*cluster), settings))


@pytest.mark.parametrize(("seed", "bare"), [(seed, seed >= 14) for seed in range(20)])
def test_a_plan_is_the_same_as_when_every_pod_is_judged_afresh_at_every_step(seed, bare, monkeypatch):
    recalled = planned(seed, bare)
    # Without constraints, a pod has no peers but those of its shape, meets every filter, and is forgotten after a step.
    monkeypatch.setattr(template_filter, "constraints_of", lambda *_: None)
    monkeypatch.setattr(Backlog, "failing_like", lambda *_: np.zeros(0, np.intp))
    assert recalled == planned(seed, bare)


def recall_of(*cluster, **spec):
    """Returns a cache for one waiting pod, whose position is 0, and that pod's evaluation."""
    waiting = pod("waiting", labels={"app": "web"}, **spec)
    scheduler, snapshot = Scheduler(release_for("1.34")), snapshot_of(*cluster, waiting)
    pods = list(snapshot.pending.values())
    with_web = parse_object(pod("agent", **apart_from("web")))  # so that the pod's label is one that is selected
    groups = [NodeGroup("any", templates=[NodeTemplate(parse_object(node("any")), [with_web])])]
    backlog = TemplateFilter(scheduler, snapshot, groups).backlog(pods)
    return FilterResultCache(snapshot, backlog), scheduler.filter(pods[0], snapshot)


def apart_from(app):
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, app=app)]}}}


@pytest.mark.parametrize(
    ("waiting", "resident", "outdated"),
    [
        ({}, {}, False),
        ({}, apart_from("web"), True),
        ({}, apart_from("other"), False),
        (apart_from("agent"), {}, True),
        (apart_from("other"), {}, False),
        ({"topologySpreadConstraints": [spread(ZONE, "agent")]}, {}, True),
        ({"topologySpreadConstraints": [spread(ZONE, "web")]}, {}, False),
        ({"topologySpreadConstraints": [spread(HOST, "web")]}, {}, True),
        ({"topologySpreadConstraints": [spread(HOST, "agent", "ScheduleAnyway")]}, {}, False),
    ],
)
def test_a_templates_second_node_outdates_only_what_is_tied_to_it_or_to_its_pods(waiting, resident, outdated):
    recall, _ = recall_of(**waiting)
    agent = parse_object(pod("agent", labels={"app": "agent"}, **resident))
    added = NodeTemplate(parse_object(node("new", labels={ZONE: "a"})), [agent])
    recall.nodes_added(added, np.array([False]))
    known = recall.of(0)
    recall.nodes_added(added, np.array([False]))
    assert (recall.of(0) is not known) == outdated


@pytest.mark.parametrize(("fit", "still_refused"), [(Fit(local=False), False), (None, True)])
def test_a_refused_pod_is_judged_again_once_a_node_joins_that_it_fits(fit, still_refused):
    crowded = [node("old"), pod("other", labels={"app": "other"}, nodeName="old")]
    recall, evaluation = recall_of(*crowded, affinity={"podAntiAffinity": {REQUIRED: [term(HOST, app="other")]}})
    added = NodeTemplate(parse_object(node("new")))
    recall.of(0).fits[added] = fit
    recall.note_refusal(0, evaluation)
    assert recall.refused().all()
    recall.nodes_added(added, np.array([True]))
    assert recall.refused().all() == still_refused


def test_the_evaluations_of_bare_pods_that_spread_over_zones_grow_with_their_number(monkeypatch):
    evaluate, counts = Framework.evaluate, Counter()
    for size in (24, 96):
        monkeypatch.setattr(Framework, "evaluate", lambda *a, n=size, **k: counts.update([n]) or evaluate(*a, **k))
        rule = {"topologySpreadConstraints": [spread(ZONE, "web")]}
        pods = [pod(f"p{n}", "1", f"{64 + n}Mi", {"app": "web", "id": str(n)}, **rule) for n in range(size)]
        full = [node(zone, "500m", labels={ZONE: zone}) for zone in "abc"]
        entries = read_groups({"groups": [group(zone, labels={ZONE: zone}) for zone in "abc"]}, "")
        plan = plan_scale_up(Scheduler(release_for("1.34")), snapshot_of(*full, *pods), Settings((), entries))
        assert not plan.not_helped
    assert counts[96] < 5 * counts[24]
