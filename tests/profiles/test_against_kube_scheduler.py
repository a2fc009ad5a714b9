"""Each configuration goes to the real kube-scheduler too, which resolves it without needing a cluster."""

import json
import re
import subprocess

import pytest

from scheduling.kube.errors import InputError
from scheduling.profiles.kube_config.catalog import RETIRED
from tests.lab.controlplane import is_installed, programs
from tests.profiles.loopback import serving
from tests.profiles.running import configuration, plugin_set, scheduler_of, with_args

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
URL = "http://127.0.0.1/never-called"


@pytest.fixture
def real_log(tmp_path):
    def run(document, version="1.34.3"):
        if not is_installed(version):
            pytest.skip(f"needs Kubernetes {version}: python -m tests.lab.controlplane install {version}")
        with serving() as nothing:
            context = {"contexts": [{"name": "a", "context": {"cluster": "a"}}], "current-context": "a"}
            cluster = {"name": "a", "cluster": {"server": nothing.url}}
            (tmp_path / "kubeconfig").write_text(json.dumps({"kind": "Config", "clusters": [cluster], **context}))
            own = {"clientConnection": {"kubeconfig": "kubeconfig"}, "leaderElection": {"leaderElect": False}}
            (tmp_path / "config").write_text(json.dumps(document | own))
            flags = ["--config=config", "--secure-port=0", "-v=2", "--write-config-to=resolved"]
            command = [programs(version) / "kube-scheduler", *flags]
            return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60).stderr

    return run


def plugins(**points):
    return configuration({"plugins": points})


ACCEPTED = [
    *((version, {}) for version in ("1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")),
    ("1.30.3", {"filter": plugin_set("CinderLimits", "VolumeZone", disabled=["EBSLimits", "GCEPDLimits"])}),
    ("1.31.4", {"multiPoint": plugin_set("DynamicResources")}),
    ("1.33.4", {"multiPoint": plugin_set("DynamicResources")}),
    ("1.34.3", {"multiPoint": plugin_set("TaintToleration", ("ImageLocality", 9), disabled=["NodePorts"])}),
    ("1.34.3", {"multiPoint": plugin_set(("NodeAffinity", 4), disabled=["NodeAffinity"])}),
    ("1.34.3", {"multiPoint": plugin_set("PrioritySort", "DefaultBinder", "NodeName", disabled=["*"])}),
    ("1.34.3", {"filter": plugin_set("InterPodAffinity", "NodeName", "NodePorts", disabled=["NodeName"])}),
    ("1.34.3", {"score": plugin_set("ImageLocality", ("NodeAffinity", 7), disabled=["*"])}),
    ("1.34.3", {"score": plugin_set("TaintToleration"), "multiPoint": plugin_set(("TaintToleration", 8))}),
    (
        "1.34.3",
        {
            "score": plugin_set(("ImageLocality", 5), ("NodeAffinity", -2)),
            "multiPoint": plugin_set(disabled=["NodeAffinity"]),
        },
    ),
    ("1.34.3", {"postFilter": plugin_set(disabled=["DefaultPreemption", "NoSuchPlugin"])}),
]


@pytest.mark.parametrize(("version", "points"), ACCEPTED)
def test_plugin_order_and_weights_are_kube_schedulers(real_log, version, points):
    log = real_log(plugins(**points), version)
    real = {
        point[0].lower() + point[1:]: [entry for entry in found["Enabled"] or () if entry["Name"] not in RETIRED]
        for point, found in json.loads(re.search(r"Plugins=(\{.*)", log)[1]).items()
        if point != "MultiPoint"
    }

    (profile,) = scheduler_of(plugins(**points), version=version).configuration.profiles

    assert profile.points == {point: [entry["Name"] for entry in entries] for point, entries in real.items()}
    assert profile.weights == {entry["Name"]: entry["Weight"] for entry in real["score"]}


def args(plugin, **values):
    return configuration(with_args(plugin, **values))


def ratio(*points):
    shape = {"shape": [{"utilization": utilization, "score": score} for utilization, score in points]}
    return args(
        "NodeResourcesFit", scoringStrategy={"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": shape}
    )


def spread(*constraints, defaulting="List"):
    usual = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    return args("PodTopologySpread", defaultingType=defaulting, defaultConstraints=[usual | c for c in constraints])


def extenders(*entries):
    return configuration(extenders=[{"urlPrefix": URL, **entry} for entry in entries])


def added_affinity(**expression):
    return args("NodeAffinity", addedAffinity={REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}})


REFUSED = {
    "unknown field": configuration({"plugin": {}}, paralelism=3),
    "parallelism": configuration(parallelism=0),
    "percentage": configuration({"percentageOfNodesToScore": 101}, percentageOfNodesToScore=-1),
    "backoff": configuration(podInitialBackoffSeconds=0, podMaxBackoffSeconds=-1),
    "no name": configuration({"schedulerName": "a"}, {}),
    "args twice": configuration({"pluginConfig": [{"name": "NodeAffinity"}, {"name": "NodeAffinity"}]}),
    "affinity weight": args("InterPodAffinity", hardPodAffinityWeight=101),
    "candidates": args("DefaultPreemption", minCandidateNodesPercentage=101, minCandidateNodesAbsolute=-1),
    "no candidates": args("DefaultPreemption", minCandidateNodesPercentage=0, minCandidateNodesAbsolute=0),
    "system constraints": spread({}, defaulting="System"),
    "defaulting": spread(defaulting="Auto"),
    "constraint": spread({"maxSkew": 0, "topologyKey": "", "whenUnsatisfiable": "Maybe", "labelSelector": {}}),
    "constraint twice": spread({}, {"maxSkew": 2}),
    "balanced": args("NodeResourcesBalancedAllocation", resources=[{"name": "cpu", "weight": 2}, {"name": "cpu"}]),
    "bind timeout": args("VolumeBinding", bindTimeoutSeconds=-1),
    "fit weight": args(
        "NodeResourcesFit", scoringStrategy={"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 101}]}
    ),
    "fit strategy": args("NodeResourcesFit", scoringStrategy={"resources": [{"name": "cpu"}]}),
    "fit group": args("NodeResourcesFit", ignoredResourceGroups=["example.com/gpu"]),
    "empty shape": ratio(),
    "bad shape": ratio((50, 11), (50, 1), (101, 1)),
    "operator": added_affinity(key="disk", operator="Is"),
    "extender weight": extenders({"prioritizeVerb": "prioritize"}),
    "two binders": extenders({"bindVerb": "bind"}, {"bindVerb": "bind"}),
    "managed twice": extenders(*[{"managedResources": [{"name": "example.com/gpu"}]}] * 2),
    "managed cpu": extenders({"managedResources": [{"name": "cpu"}]}),
    "wrong point": plugins(score=plugin_set("NodeName")),
    "enabled twice": plugins(score=plugin_set("ImageLocality", "ImageLocality")),
    "twice at every point": plugins(multiPoint=plugin_set("ImageLocality", "ImageLocality")),
    "negative total": plugins(score=plugin_set(("NodeAffinity", -2))),
    "no queue": plugins(queueSort=plugin_set(disabled=["*"])),
    "no binder": plugins(bind=plugin_set(disabled=["DefaultBinder"])),
}


def real_error(log):
    return json.loads(re.search(r'"command failed" err=(".*")', log)[1])


@pytest.mark.parametrize("case", REFUSED)
def test_errors_are_kube_schedulers(real_log, case):
    with pytest.raises(InputError) as ours:
        scheduler_of(REFUSED[case])

    assert str(ours.value) == real_error(real_log(REFUSED[case]))


@pytest.mark.parametrize(("point", "name"), [("score", "Gang"), ("multiPoint", "Gang"), ("filter", "EBSLimits")])
def test_an_unknown_plugin_gets_kube_schedulers_error_and_the_way_round_it(real_log, point, name):
    document = plugins(**{point: plugin_set(name)})

    with pytest.raises(InputError, match="--ignore-unknown-plugins") as ours:
        scheduler_of(document)

    assert str(ours.value).startswith(real_error(real_log(document)))
    assert f"profiles[0].plugins.{point}.enabled[0]" in str(ours.value)
