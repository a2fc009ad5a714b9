"""The rules of the 2015 scheduler, with every value worked by hand."""

import pytest

from tests.engine.manifests import container, node, obj, pod, scores_of
from tests.profiles.running import judge, reasons, scheduler_of

SHORT = "Node didn't have enough resource: "
WEB = {"app": "web"}


def policy(predicates=(), priorities=()):
    def entry(named):
        return {"name": named} if isinstance(named, str) else named

    weighted = [{"weight": 1, **entry(named)} for named in priorities]
    return scheduler_of({"kind": "Policy", "predicates": list(map(entry, predicates)), "priorities": weighted})


def custom(name, **argument):
    return {"name": name, "argument": argument}


def rejections(predicate, pending, *manifests):
    return reasons(judge(policy([predicate]), pending, *manifests))


def scores(priority, pending, *manifests, predicates=()):
    attempt = judge(policy(predicates, [priority]), pending, *manifests)
    return attempt.matrix.scores[0].normalized.tolist()


def service(name="web", namespace="default", **selector):
    return obj("v1", "Service", name, namespace, spec={"selector": selector or WEB})


def peers(host, count, **options):
    return [pod(f"{host}-{number}", labels=WEB, nodeName=host, **options) for number in range(count)]


def listening(name, port, protocol="TCP", address="", **spec):
    ports = [{"containerPort": 80, "hostPort": port, "protocol": protocol, "hostIP": address}]
    return pod(name, containers=[container() | {"ports": ports}], **spec)


def sized(name, cpu="4", memory="10Gi", pods="110"):
    return node(name, status={"allocatable": {"cpu": cpu, "memory": memory, "pods": pods}})


def test_a_host_port_clashes_whatever_its_protocol_and_address():
    held = [listening("x", 80, "UDP", "10.0.0.1", nodeName="a"), listening("y", 81, nodeName="b")]

    assert rejections("PodFitsPorts", listening("p", 80, address="10.0.0.2"), node("a"), node("b"), *held) == {
        "a": ["PodFitsPorts"]
    }


def test_port_zero_clashes_with_nothing():
    assert rejections("PodFitsPorts", listening("p", 0), node("a"), listening("x", 0, nodeName="a")) == {}


def test_resources_report_only_the_first_of_pod_count_cpu_and_memory():
    nodes = [sized("count", "1", "1Gi", "0"), sized("cpu", "1", "1Gi"), sized("exact", "2", "2Gi", "1")]

    assert rejections("PodFitsResources", pod("p", "2", "2Gi"), *nodes, sized("memory", "2", "1Gi")) == {
        "count": [SHORT + "PodCount"],
        "cpu": [SHORT + "CPU"],
        "memory": [SHORT + "Memory"],
    }


def test_a_capacity_of_zero_is_unlimited():
    assert rejections("PodFitsResources", pod("p", "64", "1Ti"), sized("a", "0", "0")) == {}


def test_a_pod_that_demands_nothing_meets_only_the_pod_count():
    cluster = [sized("full", pods="1"), sized("over"), pod("x", nodeName="full"), pod("y", "5", nodeName="over")]

    assert rejections("PodFitsResources", pod("p", "0", "0"), *cluster) == {"full": [SHORT + "PodCount"]}


def test_an_overcommitted_node_fails_a_pod_that_demands_only_the_other_resource():
    cluster = [sized("over"), pod("y", "5", nodeName="over")]

    assert rejections("PodFitsResources", pod("p", "0", "1Mi"), *cluster) == {"over": [SHORT + "CPU"]}


def test_demand_is_the_containers_requests_without_limits_or_init_containers():
    limited = {"name": "b", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "9"}}}
    pending = pod("p", containers=[container("a", cpu="2"), limited], initContainers=[container("i", cpu="9")])

    assert rejections("PodFitsResources", pending, sized("a", "3"), sized("b", "2999m")) == {"b": [SHORT + "CPU"]}


@pytest.mark.parametrize(
    ("source", "held", "wanted", "clashes"),
    [
        ("gcePersistentDisk", {"pdName": "d"}, {"pdName": "d", "readOnly": True}, True),
        ("gcePersistentDisk", {"pdName": "d", "readOnly": True}, {"pdName": "d", "readOnly": True}, False),
        ("gcePersistentDisk", {"pdName": "d"}, {"pdName": "e"}, False),
        ("awsElasticBlockStore", {"volumeID": "v", "readOnly": True}, {"volumeID": "v", "readOnly": True}, True),
    ],
)
def test_disks_conflict(source, held, wanted, clashes):
    holder = pod("x", nodeName="a", volumes=[{"name": "v", source: held}])

    found = rejections("NoDiskConflict", pod("p", volumes=[{"name": "v", source: wanted}]), node("a"), holder)

    assert found == ({"a": ["NoDiskConflict"]} if clashes else {})


def test_every_pair_of_the_node_selector_must_be_a_label():
    nodes = [node("both", labels={"a": "1", "b": "2"}), node("one", labels={"a": "1", "b": "3"})]

    assert rejections("MatchNodeSelector", pod("p", nodeSelector={"a": "1", "b": "2"}), *nodes) == {
        "one": ["MatchNodeSelector"]
    }


def test_a_named_host_excludes_the_others():
    assert rejections("HostName", pod("p", nodeName="b"), node("a"), node("b")) == {"a": ["HostName"]}
    assert rejections("HostName", pod("p"), node("a"), node("b")) == {}


@pytest.mark.parametrize(("presence", "rejected"), [(True, ["none", "one"]), (False, ["both", "one"])])
def test_labels_must_all_be_present_or_all_absent(presence, rejected):
    nodes = [node("both", labels={"a": "", "b": "x"}), node("none"), node("one", labels={"a": "x"})]
    predicate = custom("Live", labelsPresence={"labels": ["a", "b"], "presence": presence})

    assert rejections(predicate, pod("p"), *nodes) == {name: ["Live"] for name in rejected}


REGIONS = [node("east", labels={"region": "e"}), node("none"), node("west", labels={"region": "w"})]


@pytest.mark.parametrize(
    ("selector", "others", "rejected"),
    [
        ({}, [], []),
        ({}, [pod("b", labels=WEB, nodeName="east"), pod("a", labels=WEB, nodeName="west")], ["east", "none"]),
        ({"region": "e"}, peers("west", 1), ["none", "west"]),
        ({}, peers("none", 1), []),
        ({}, peers("west", 1, namespace="other"), []),
    ],
)
def test_service_affinity_follows_the_selector_and_then_the_first_peer(selector, others, rejected):
    predicate, pending = (
        custom("Region", serviceAffinity={"labels": ["region"]}),
        pod("p", labels=WEB, nodeSelector=selector),
    )

    assert list(rejections(predicate, pending, *REGIONS, service(), *others)) == rejected


def test_least_requested_is_the_mean_of_two_truncated_shares():
    nodes = [sized("a"), sized("b"), sized("c", "2"), sized("d", "0")]

    # a: (1*10//4 + 5*10//10)//2 = 3. b, with 1 CPU and 4Gi placed: (0 + 1)//2. c, exceeded, and d: (0 + 5)//2.
    assert scores("LeastRequestedPriority", pod("p", "3", "5Gi"), *nodes, pod("x", "1", "4Gi", nodeName="b")) == [
        3,
        0,
        2,
        2,
    ]


def test_a_pod_without_requests_counts_as_nothing():
    assert scores("LeastRequestedPriority", pod("p", containers=[container()]), sized("a", "200m", "400Mi")) == [10]


def test_balanced_allocation_falls_with_the_gap_and_is_zero_when_full():
    nodes = [sized("a"), sized("b", "6"), sized("c", "3"), sized("d", "0")]

    # a: 10 - |0.75 - 0.5|*10 = 7.5. b: no gap. c: all its CPU. d: no capacity.
    assert scores("BalancedResourceAllocation", pod("p", "3", "5Gi"), *nodes) == [7, 10, 0, 0]


def test_service_spreading_measures_against_the_fullest_node_even_if_it_is_infeasible():
    cluster = [sized("a"), sized("b"), sized("full", pods="3"), service(), *peers("a", 1), *peers("full", 3)]

    # a: 10*(3 - 1)//3.
    assert scores("ServiceSpreadingPriority", pod("p", labels=WEB), *cluster, predicates=["PodFitsResources"]) == [
        6,
        10,
    ]


def test_service_spreading_is_ten_without_peers():
    cluster = [node("a"), node("b"), service(namespace="other"), *peers("a", 2)]

    assert scores("ServiceSpreadingPriority", pod("p", labels=WEB), *cluster) == [10, 10]


def test_peers_come_from_the_first_service_by_name():
    cluster = [node("a"), node("b"), service("z"), service("m", tier="x"), *peers("a", 1)]
    pending, other = pod("p", labels=WEB | {"tier": "x"}), pod("o", labels={"tier": "x"}, nodeName="b")

    assert scores("ServiceSpreadingPriority", pending, *cluster, other) == [10, 0]


def test_service_anti_affinity_counts_all_peers_against_those_on_feasible_nodes_of_the_same_value():
    up = {"up": "y"}
    nodes = [node("a", labels={"zone": "1", **up}), node("b", labels={"zone": "1", **up}), node("bare", labels=up)]
    nodes += [node("c", labels={"zone": "2", **up}), node("down", labels={"zone": "2"})]
    cluster = [*nodes, service(), *peers("a", 3), *peers("c", 1), *peers("down", 2), *peers("bare", 1)]
    priority, pending = custom("Zones", serviceAntiAffinity={"label": "zone"}), pod("p", labels=WEB, nodeSelector=up)

    # Of 7 peers: 10*(7 - 3)//7 in zone 1, and 10*(7 - 1)//7 in zone 2.
    assert scores(priority, pending, *cluster, predicates=["MatchNodeSelector"]) == [5, 5, 0, 8]
    assert scores(priority, pending, *nodes, predicates=["MatchNodeSelector"]) == [10, 10, 0, 10]


@pytest.mark.parametrize(("presence", "expected"), [(True, [10, 0]), (False, [0, 10])])
def test_label_preference_is_all_or_nothing(presence, expected):
    priority = custom("Fast", labelPreference={"label": "ssd", "presence": presence})

    assert scores(priority, pod("p"), node("a", labels={"ssd": ""}), node("b")) == expected


def test_no_priorities_means_equal_priority_which_is_one_everywhere():
    assert scores_of(judge(policy(["HostName"]), pod("p"), node("a"), node("b")), "EqualPriority") == [1, 1]


def test_the_total_honours_the_files_weights_and_zero_skips():
    weighted = [("LeastRequestedPriority", 3), ("EqualPriority", 2), ("BalancedResourceAllocation", 0)]
    scheduler = policy([], [{"name": name, "weight": weight} for name, weight in weighted])

    matrix = judge(scheduler, pod("p", "3", "5Gi"), sized("a")).matrix

    assert [column.plugin for column in matrix.scores] == ["LeastRequestedPriority", "EqualPriority"]
    assert matrix.totals.tolist() == [3 * 3 + 1 * 2]


def test_one_name_may_be_a_predicate_and_a_priority():
    predicate = custom("Disk", labelsPresence={"labels": ["disk"], "presence": True})
    scheduler = policy([predicate], [custom("Disk", labelPreference={"label": "disk", "presence": True})])

    attempt = judge(scheduler, pod("p"), node("a", labels={"disk": "x"}), node("b"))

    assert (reasons(attempt), scores_of(attempt, "Disk")) == ({"b": ["Disk"]}, [10])


def test_every_failing_predicate_is_recorded_in_the_policys_order_and_the_message_has_the_first():
    pending, nodes = pod("p", "9", nodeSelector={"a": "1"}), [node("a"), node("b", labels={"a": "1"})]

    attempt = judge(policy(["MatchNodeSelector", "PodFitsResources"]), pending, *nodes)

    assert reasons(attempt) == {"a": ["MatchNodeSelector", SHORT + "CPU"], "b": [SHORT + "CPU"]}
    assert attempt.message.splitlines() == [
        "pod (p) failed to fit in any node",
        "fit failure on node (a): MatchNodeSelector",
        "fit failure on node (b): CPU",
    ]


def test_no_nodes_has_its_own_message():
    assert judge(scheduler_of(algorithm="classic"), pod("p")).message == "no nodes available to schedule pods"


def test_ties_are_broken_by_the_seed():
    cluster = [node("a"), node("b")]

    assert {judge(scheduler_of(algorithm="classic", seed=seed), pod("p"), *cluster).node for seed in range(20)} == {
        "a",
        "b",
    }


@pytest.mark.parametrize(
    ("algorithm", "first"),
    [
        ("classic", ("LeastRequestedPriority", 3)),
        ("DefaultProvider", ("LeastRequestedPriority", 3)),
        ("ClusterAutoscalerProvider", ("MostRequestedPriority", (7 + 5) // 2)),
    ],
)
def test_providers_know_nothing_of_taints_or_scheduler_names(algorithm, first):
    tainted = node("a", memory="10Gi", taints=[{"key": "k", "effect": "NoSchedule"}])

    attempt = judge(scheduler_of(algorithm=algorithm), pod("p", "3", "5Gi", schedulerName="other"), tainted)

    filters = ["PodFitsPorts", "PodFitsResources", "NoDiskConflict", "MatchNodeSelector", "HostName"]
    assert [column.plugin for column in attempt.matrix.filters] == filters
    assert [(column.plugin, column.normalized[0] * column.weight) for column in attempt.matrix.scores] == [
        first,
        ("ServiceSpreadingPriority", 10),
        ("BalancedResourceAllocation", 7),
    ]
