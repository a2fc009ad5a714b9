import pytest

from scheduling.engine.release import release_for
from scheduling.kube.errors import InputError
from scheduling.profiles import SchedulerSpec, notes_on, resolve
from tests.engine.manifests import node, obj, pod, scores_of
from tests.profiles.running import judge, reasons, scheduler_of

PRESENCE = {"labelsPresence": {"labels": ["a"], "presence": True}}
ALWAYS = ["NodeUnschedulable", "TaintToleration"]


def policy(**fields):
    return {"kind": "Policy", "apiVersion": "v1", **fields}


def named(*names, **weights):
    return [{"name": name} for name in names] + [{"name": name, "weight": weight} for name, weight in weights.items()]


def profile_of(**fields):
    return scheduler_of(policy(**fields)).configuration.profiles[0]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        (
            {"predicates": named("Nope")},
            r"predicates\[0\].name: Invalid configuration: Predicate type not found for Nope",
        ),
        ({"priorities": named(Nope=1)}, "Invalid configuration: Priority type not found for Nope"),
        ({"predicates": named("GeneralPredicates", "Nope")}, 'predicate type not found for "Nope"'),
        ({"priorities": named(ImageLocalityPriority=1, Nope=1)}, 'priority type not found for "Nope"'),
        ({"predicates": [{"name": "Up", "argument": {}}]}, "Exactly 1 predicate argument is required"),
        ({"predicates": [{"name": "Up", "argument": PRESENCE | {"serviceAffinity": {}}}]}, "Exactly 1 predicate"),
        ({"priorities": [{"name": "Up", "weight": 1, "argument": {}}]}, "Exactly 1 priority argument is required"),
        ({"predicates": [{"name": "up_", "argument": PRESENCE}]}, r'predicates\[0\].name: Invalid value: "up_"'),
        ({"priorities": named(EqualPriority=0)}, "Priority EqualPriority should have a positive weight applied to it"),
        ({"priorities": named(EqualPriority=-1, LeastRequestedPriority=1)}, "EqualPriority should have a positive"),
        ({"hardPodAffinitySymmetricWeight": 101}, "hardPodAffinitySymmetricWeight: Invalid value: 101"),
        ({"predicate": []}, 'unknown field "predicate"'),
    ],
)
def test_a_mistake_is_named(fields, error):
    with pytest.raises(InputError, match=error):
        scheduler_of(policy(**fields))


def test_an_unknown_name_can_be_left_not_evaluated():
    attempt = judge(scheduler_of(policy(predicates=named("Nope")), ignore_unknown=True), pod("p"), node("a"))

    assert (attempt.node, attempt.not_evaluated) == ("a", ("Plugin Nope is not available.",))


def test_a_later_name_translates_the_policy_and_the_result_says_so():
    (note,) = notes_on(
        SchedulerSpec.of(policy(predicates=named("GeneralPredicates"), priorities=[])), release_for("1.34")
    )

    assert "names GeneralPredicates, which came after 2015, so it was translated" in note


def test_the_classic_algorithm_refuses_a_later_policy():
    with pytest.raises(InputError, match="the classic algorithm cannot run this Policy"):
        scheduler_of(policy(predicates=named("GeneralPredicates")), "classic")


def test_translated_filters_run_in_the_tables_order():
    predicates = named("MatchInterPodAffinity", "EvenPodsSpread", "NoVolumeZoneConflict", "CheckVolumeBinding")
    predicates += named("MaxCSIVolumeCountPred", "MaxEBSVolumeCount", "NoDiskConflict", "PodFitsResources")
    predicates += named("MatchNodeSelector", "PodFitsHostPorts", "HostName")

    profile = profile_of(predicates=predicates, priorities=[])

    assert profile.points["filter"] == [
        *("NodeUnschedulable", "NodeName", "NodePorts", "NodeAffinity", "NodeResourcesFit", "VolumeRestrictions"),
        *(
            "TaintToleration",
            "NodeVolumeLimits",
            "VolumeBinding",
            "VolumeZone",
            "PodTopologySpread",
            "InterPodAffinity",
        ),
    ]
    assert profile.missing_plugins == ("EBSLimits",)


def test_an_empty_list_means_none_but_the_two_that_are_always_on():
    profile = profile_of(predicates=[], priorities=[], alwaysCheckAllPredicates=True)

    assert (profile.points["filter"], profile.weights) == (ALWAYS, {})


def test_an_absent_list_means_the_defaults():
    profile = profile_of(hardPodAffinitySymmetricWeight=7)

    assert profile.points["filter"][:5] == [
        "NodeUnschedulable",
        "NodeResourcesFit",
        "NodeName",
        "NodePorts",
        "NodeAffinity",
    ]
    ones = [
        "NodeResourcesFit",
        "NodeResourcesBalancedAllocation",
        "InterPodAffinity",
        "NodeAffinity",
        "TaintToleration",
    ]
    assert profile.weights == dict.fromkeys([*ones, "ImageLocality"], 1) | {"PodTopologySpread": 1 + 2}
    assert profile.args["InterPodAffinity"] == {"hardPodAffinityWeight": 7}
    assert "NodePreferAvoidPods" in profile.missing_plugins


def test_even_spreading_alone_has_no_default_constraints():
    assert profile_of(priorities=named(EvenPodsSpreadPriority=1)).args["PodTopologySpread"] == {
        "defaultingType": "List"
    }
    assert "PodTopologySpread" not in profile_of(priorities=named(SelectorSpreadPriority=1)).args


def test_the_three_strategies_score_side_by_side_and_equal_priority_is_dropped():
    shape = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 50, "score": 10}]}
    ratio = {"name": "Fill", "weight": 4, "argument": {"requestedToCapacityRatioArguments": shape}}
    priorities = [*named(MostRequestedPriority=2, LeastRequestedPriority=3, EqualPriority=1), ratio]

    matrix = judge(scheduler_of(policy(priorities=priorities)), pod("p", "1", "4Gi"), node("a")).matrix

    # A quarter of both resources is used.
    assert [(column.plugin, column.weight, column.normalized[0]) for column in matrix.scores] == [
        ("NodeResourcesFit", 2, 25),
        ("NodeResourcesLeastAllocated", 3, 75),
        ("RequestedToCapacityRatio", 4, 50),
    ]


def test_custom_arguments_become_node_label_and_service_affinity():
    def preferring(label):
        return {"name": label * 2, "weight": 3, "argument": {"labelPreference": {"label": label, "presence": True}}}

    region = {"name": "Region", "argument": {"serviceAffinity": {"labels": ["region"]}}}
    racks = {"name": "Racks", "weight": 1, "argument": {"serviceAntiAffinity": {"label": "a"}}}
    predicates = [region, {"name": "Up", "argument": PRESENCE}, *named("CheckNodeUnschedulable")]
    scheduler = scheduler_of(policy(predicates=predicates, priorities=[preferring("a"), preferring("b"), racks]))
    nodes = [
        node("n1", labels={"region": "e", "a": "1", "b": ""}),
        node("n2", labels={"region": "e", "a": "2"}),
        node("n3"),
    ]
    web = {"app": "web"}
    others = [obj("v1", "Service", "web", "default", spec={"selector": web}), pod("x", labels=web, nodeName="n1")]

    attempt = judge(scheduler, pod("p", labels=web), *nodes, *others)

    assert reasons(attempt) == {
        "n3": ["node(s) didn't have the requested labels", "node(s) didn't match service affinity"]
    }
    assert scheduler.configuration.profiles[0].weights == {"NodeLabel": 3 * 2, "ServiceAffinity": 1}
    assert (scores_of(attempt, "NodeLabel"), scores_of(attempt, "ServiceAffinity")) == ([100, 50], [0, 100])


def test_a_policys_extender_has_its_own_spelling_and_counts_nanoseconds():
    document = policy(extenders=[{"urlPrefix": "https://x", "enableHttps": True, "httpTimeout": 2_000_000_000}])

    (extender,) = resolve(SchedulerSpec.of(document), release_for("1.34")).extenders

    assert (extender.enable_https, extender.timeout_seconds) == (True, 2)
