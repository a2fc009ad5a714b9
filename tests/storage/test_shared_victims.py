"""Large preemptions, whose victims' names are stored once for many attempts."""

import uuid

from django.db.models import Max
from django.db.models.functions import Length

from scheduling.models import NodeSet, StoredMatrix
from scheduling.services import attempts
from scheduling.services.attempts.name_sets import names_in
from scheduling.services.run_kinds import simulate
from tests.storage.builders import assert_replays, imported, node, pod
from tests.support.runs import drain

HOSTS = [f"node-{number:02}" for number in range(20)]


def resident(host, rank):
    """Names that do not compress, as those of real pods hardly do."""
    return uuid.uuid5(uuid.NAMESPACE_DNS, f"{host}.{rank}").hex


def full_cluster():
    """Each node's 4 CPU are held by 40 pods of 100m, whose priorities are 0 to 39."""
    return [
        *(node(host) for host in HOSTS),
        *(pod(resident(host, rank), "100m", on=host, priority=rank) for host in HOSTS for rank in range(40)),
    ]


def lowest(count):
    return {host: [f"shop/{resident(host, rank)}" for rank in reversed(range(count))] for host in HOSTS}


def candidates_of(name):
    return attempts.load(attempts.stored().get(name=name)).attempt.preemption.candidates


def test_preemptions_share_the_names_of_their_victims(db):
    # After the first: 100 victims more, which are spelt out; 300 more, which make a new set; and fewer again.
    needs = {"a": 20, "b": 25, "c": 35, "d": 15}
    imported(*full_cluster(), *(pod(name, f"{count}00m", priority=100) for name, count in needs.items()))

    assert {name: candidates_of(name) for name in needs} == {name: lowest(count) for name, count in needs.items()}
    assert sorted(len(names_in(row.data).victims) for row in NodeSet.objects.all()) == [400, 700]
    assert StoredMatrix.objects.aggregate(size=Max(Length("data")))["size"] < 100 * 32


def test_a_small_preemption_names_its_own_victims(db):
    imported(*full_cluster(), pod("urgent", "300m", priority=100), pod("plain", "9"))

    assert candidates_of("urgent") == lowest(3)
    assert names_in(NodeSet.objects.get().data).victims == ()


def test_a_simulation_replays_while_its_victims_go_and_others_take_their_place(db):
    cluster = imported(*full_cluster(), *(pod(f"new-{n}", "2", priority=200 - n) for n in range(6))).cluster

    run = drain(simulate.submit_simulation(cluster))

    rows, cache = attempts.stored().filter(run=run), {}
    assert rows.exclude(nominated_node="").count() == 6
    for row in rows:
        assert_replays(row, cache)
