import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.db import connection

from scheduling.intake import load
from scheduling.kube.errors import InputError
from scheduling.kube.placement import REQUIRED
from scheduling.kube.pod import PodParser
from scheduling.models import PodShape, PodVersion, Revision
from scheduling.services import clusters, history, inventory
from schedviz.cli.paths import sources_at
from tests.storage.builders import contents, keys_at, minute, node, objects, pod, record

DATA = Path(__file__).parents[1] / "data"


def test_every_past_state_can_be_read_back(cluster):
    record(cluster, node("a"), pod("web"))
    record(cluster, pod("web", on="a"), pod("db"))
    record(cluster, remove=[pod("web"), node("a")])

    assert [keys_at(cluster, number) for number in range(4)] == [
        [],
        ["a", "shop/web"],
        ["a", "shop/db", "shop/web"],
        ["shop/db"],
    ]
    assert list(history.snapshot_at(cluster, 1).pending) == ["shop/web"]
    assert [found.key for found in history.snapshot_at(cluster, 2).pods_on("a")] == ["shop/web"]


@pytest.mark.parametrize("case", ["exports/everything.json", "conformance/1.34/mixed-1/cluster.json.gz"])
def test_real_objects_come_back_as_they_were_read(cluster, case):
    given = load(sources_at(str(DATA / case))).objects
    history.record(cluster, given, source="import")

    assert contents(history.objects_at(cluster, 1)) == contents(given)


def test_unchanged_objects_write_nothing_but_confirm_the_data(cluster):
    record(cluster, node("a"), pod("web"), at=minute(0))

    again = history.record(cluster, objects(node("a"), pod("web")), source="watch", at=minute(5))

    assert again == (1, False)
    assert (Revision.objects.count(), PodVersion.objects.count(), cluster.confirmed_at) == (1, 1, minute(5))


def test_alike_pods_share_one_stored_shape(cluster):
    record(cluster, *(pod(f"web-{n}", on=f"node-{n}") for n in range(20)), pod("big", cpu="2", on="node-0"))

    assert PodShape.objects.count() == 2


def test_stored_pods_with_one_spec_keep_their_own_labels_owner_and_namespace(cluster):
    term = {"topologyKey": "zone", "labelSelector": {}}
    spec = {"containers": [{"name": "app"}], "affinity": {"podAffinity": {REQUIRED: [term]}}}
    jobs = [("shop", "a"), ("shop", "b"), ("bank", "c")]
    for namespace, job in jobs:
        owners = [{"kind": "Job", "name": job, "controller": True}]
        metadata = {"name": job, "namespace": namespace, "labels": {"job": job}, "ownerReferences": owners}
        history.record(cluster, [PodParser().parse({"metadata": metadata, "spec": spec})], source="import")

    a, b, c = (found.shape for found in sorted(history.objects_at(cluster, 3), key=lambda found: found.name))

    assert [(shape.namespace, shape.owner.name) for shape in (a, b, c)] == jobs
    assert [shape.labels for shape in (a, b, c)] == [{"job": "a"}, {"job": "b"}, {"job": "c"}]
    assert [shape.affinity_terms[0].namespaces for shape in (a, b, c)] == [{"shop"}, {"shop"}, {"bank"}]
    assert a.containers is b.containers


def test_the_nodes_of_several_revisions_are_read_together(cluster):
    record(cluster, node("a"), node("b"), pod("web", on="a"))
    record(cluster, node("c"), pod("db", on="a"))
    record(cluster, node("d"), pod("cache", on="a"), remove=[node("b"), node("c")])

    newest, oldest = inventory.node_summaries_at(cluster, [3, 1])

    assert [(found.name, found.requested.get("pods")) for found in oldest] == [("a", 1), ("b", None)]
    assert [(found.name, found.requested.get("pods")) for found in newest] == [("a", 3), ("d", None)]


def test_a_reused_name_is_another_pod(cluster):
    record(cluster, pod("web-0", uid="first"))
    record(cluster, pod("web-0", uid="second"))
    record(cluster, remove=[pod("web-0", uid="first")])  # late news of the first

    assert cluster.revision == 2
    assert history.revision(cluster, 2).changes == {"Pod": {"added": 1, "removed": 1}}
    assert [found.uid for found in history.objects_at(cluster, 2)] == ["second"]


def test_an_object_without_a_uid_is_known_by_its_name(cluster):
    record(cluster, pod("web", uid=""))
    record(cluster, pod("web", cpu="2", uid=""))
    record(cluster, remove=[pod("web", uid="")])

    assert history.revision(cluster, 2).changes == {"Pod": {"changed": 1}}
    assert keys_at(cluster, 3) == []


def test_revisions_count_nodes_and_unfinished_pods(cluster):
    record(cluster, node("a"), node("b"), pod("x"), pod("y"), pod("z", on="a"), pod("done", on="a", phase="Succeeded"))
    record(cluster, pod("x", on="b"), pod("z", on="a", phase="Failed"), remove=[node("a")])

    assert list(Revision.objects.order_by("number").values_list("nodes", "pods", "pending")) == [(2, 3, 2), (1, 2, 1)]


def test_each_nodes_requests_are_known_at_every_revision(cluster):
    record(cluster, node("a"), node("b"), pod("x", "500m", on="a"), pod("y", "250m", on="a"), pod("waiting"))
    record(cluster, pod("x", "500m", on="a", phase="Succeeded"), pod("waiting", on="b"))
    record(cluster, remove=[pod("y")])

    assert [[found.requested for found in inventory.node_summaries(cluster, number)] for number in (1, 2, 3)] == [
        [{"cpu": 750, "pods": 2}, {}],
        [{"cpu": 250, "pods": 1}, {"cpu": 1000, "pods": 1}],
        [{}, {"cpu": 1000, "pods": 1}],
    ]


def test_a_time_finds_the_revision_in_force(cluster):
    record(cluster, node("a"), at=minute(0))
    record(cluster, node("b"), at=minute(10))

    assert history.revision_at(cluster, minute(-1)) is None
    assert [history.revision_at(cluster, minute(n)).number for n in (0, 9, 10, 99)] == [1, 1, 2, 2]


def test_a_revision_is_never_dated_before_the_last(cluster):
    record(cluster, node("a"), at=minute(10))
    record(cluster, node("b"), at=minute(3))

    assert history.revision(cluster, 2).at == minute(10)


def test_a_past_revision_is_judged_by_the_release_of_its_time(cluster):
    record(cluster, node("a", kubelet="v1.32.3"), node("b", kubelet="v1.9.0"))
    record(cluster, node("a", kubelet="v1.33.4-eks-1"))

    assert clusters.release_of(cluster).release.version == "1.33.4"
    assert clusters.release_of(cluster, revision=history.revision(cluster, 1)).release.version == "1.32.3"


def test_changes_between_two_revisions_go_either_way(cluster):
    record(cluster, node("a"), pod("stays"), pod("goes"), pod("moves"), pod("wavers"))
    record(cluster, pod("moves", on="a"), pod("brief"), pod("wavers", cpu="2"), remove=[pod("goes")])
    record(cluster, pod("comes"), pod("wavers"), remove=[pod("brief")])

    def names(start, end):
        changes = history.changes_between(cluster, start, end)
        return [obj.name for obj in changes.put], [obj.name for obj in changes.remove]

    assert names(1, 3) == (["comes", "moves"], ["goes"])
    assert names(3, 1) == (["goes", "moves"], ["comes"])


def test_an_unknown_revision_is_a_clear_error(cluster):
    record(cluster, node("a"))

    with pytest.raises(InputError, match="Revision 7 of prod does not exist"):
        history.snapshot_at(cluster, 7)


def test_a_stale_copy_of_the_cluster_still_writes_after_the_newest_revision(cluster):
    record(clusters.ensure("prod"), node("a"))

    assert history.record_all(cluster, [history.Batch(objects(node("b")))], source="watch") == [1, 2]


def test_writers_at_once_take_turns(transactional_db):
    clusters.ensure("prod")

    def write(writer):
        try:
            return [record(clusters.ensure("prod"), pod("web", f"{writer}{n}m", on="a")) for n in range(5)]
        finally:
            connection.close()

    with ThreadPoolExecutor(3) as pool:
        numbers = sorted(number for written in pool.map(write, (1, 2, 3)) for number in written)

    assert numbers == list(range(1, 16))
    spans = PodVersion.objects.order_by("from_revision").values_list("from_revision", "to_revision")
    assert list(spans)[:-1] == [(n, n + 1) for n in range(1, 15)]
    assert inventory.usage(clusters.ensure("prod"), 15)["a"]["pods"] == 1


def test_writing_to_a_deleted_cluster_is_refused(cluster):
    clusters.delete(clusters.ensure("prod"))

    with pytest.raises(InputError, match="was deleted"):
        record(cluster, node("a"))


@pytest.mark.parametrize("seed", range(3))
def test_random_histories_match_a_plain_model_cold_and_warm(cluster, seed):
    chance = random.Random(seed)
    forms = objects(*(node(name) for name in "abc")) + objects(node("a", cpu="2"), node("b", unschedulable=True))
    for cpu, host in (("1", None), ("1", "a"), ("2", "b"), ("300m", "a")):
        forms += objects(*(pod(f"p{n}", cpu, on=host) for n in range(5)))
    state, batches, states = {}, [], []
    for _ in range(30):
        put, remove = chance.sample(forms, chance.randrange(4)), chance.sample(forms, chance.randrange(3))
        gone = {(obj.kind, obj.key) for obj in remove}
        state = {key: obj for key, obj in state.items() if key not in gone} | {(o.kind, o.key): o for o in put}
        batches.append(history.Batch(put, remove))
        states.append(state)

    numbers = [
        n for at in range(0, 30, 10) for n in history.record_all(cluster, batches[at : at + 10], source="watch")[1:]
    ]

    cache = {}
    for number, state in chance.sample(list(zip(numbers, states, strict=True)), 30):
        assert contents(history.objects_at(cluster, number)) == contents(state.values())
        assert contents(history.warm_snapshot(cache, cluster, number).objects()) == contents(state.values())
        hosts = [obj.node_name for obj in state.values() if obj.kind == "Pod" and obj.node_name]
        usage = inventory.usage(cluster, number)
        assert {name: used["pods"] for name, used in usage.items()} == {name: hosts.count(name) for name in hosts}


def test_a_warm_snapshot_is_moved_rather_than_loaded_again(cluster):
    cache = {}
    first = history.warm_snapshot(cache, cluster, record(cluster, node("a")))

    assert history.warm_snapshot(cache, cluster, record(cluster, pod("web"))) is first
    assert list(first.pending) == ["shop/web"]
