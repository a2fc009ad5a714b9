"""What is recalled from step to step changes no plan."""

import random

import pytest

from scheduling.autoscale.document import plan_json
from scheduling.autoscale.filter_cache import CachedResults, FilterResultCache, Fit
from scheduling.autoscale.groups_file import read_groups
from scheduling.autoscale.plan import Settings, plan_scale_up
from scheduling.autoscale.template_filter import TemplateFilter
from scheduling.controllers.node_cloning import NodeTemplate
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


def planned(seed):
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
            cluster.append(each)
    entries = [
        group(f"g{cpu}{zone}", cpu, labels={ZONE: zone}, maxSize=rng.choice([1, 4, 20]))
        for cpu in ("2", "4", "8")
        for zone in "abcd"
        if rng.random() < 0.5
    ]
    settings = Settings([rng.choice(["least-waste", "least-nodes", "random"])], read_groups({"groups": entries}, ""))
    return plan_json(plan_scale_up(Scheduler(release_for("1.34"), seed=seed), snapshot_of(*cluster), settings))


@pytest.mark.parametrize("seed", range(14))
def test_a_plan_is_the_same_as_when_every_pod_is_judged_afresh_at_every_step(seed, monkeypatch):
    recalled = planned(seed)
    monkeypatch.setattr(FilterResultCache, "of", lambda *_: CachedResults())
    monkeypatch.setattr(FilterResultCache, "is_refused", lambda *_: False)
    assert recalled == planned(seed)


def recall_of(**spec):
    snapshot = snapshot_of(pod("waiting", labels={"app": "web"}, **spec))
    fresh_nodes = TemplateFilter(Scheduler(release_for("1.34")), snapshot, [])
    return FilterResultCache(snapshot, fresh_nodes.ties), snapshot.pending["default/waiting"]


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
    recall, waiting = recall_of(**waiting)
    agent = parse_object(pod("agent", labels={"app": "agent"}, **resident))
    added = NodeTemplate(parse_object(node("new", labels={ZONE: "a"})), [agent])
    recall.nodes_added(added, [])
    known = recall.of(waiting)
    recall.nodes_added(added, [])
    assert (recall.of(waiting) is not known) == outdated


@pytest.mark.parametrize(("fit", "still_refused"), [(Fit(local=False), False), (None, True)])
def test_a_refused_pod_is_judged_again_once_a_node_joins_that_it_fits(fit, still_refused):
    recall, waiting = recall_of(**apart_from("other"))
    added = NodeTemplate(parse_object(node("new")))
    recall.of(waiting).fits[added] = fit
    recall.note_refusal(waiting, roomless=True)
    recall.nodes_added(added, [waiting])
    assert recall.is_refused(waiting) == still_refused
