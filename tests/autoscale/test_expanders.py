"""Each expander's formula, worked by hand, and the chain."""

import pytest

from scheduling.autoscale.expanders import Context, Narrowed, build_chain, simple
from scheduling.autoscale.expanders.price import by_price
from scheduling.autoscale.expanders.priority import ByPriority
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError
from scheduling.kube.objects import parse_object
from tests.autoscale.clusters import GIB, config_map, kept, option

TEN_NODES = Context(cluster_size=10, draw=0)


def priorities(text):
    return ByPriority(parse_object(config_map("cluster-autoscaler-priority-expander", priorities=text)))


def chain(names, **custom):
    return build_chain(names.split(","), Snapshot(), [], custom)


def test_most_pods_keeps_the_largest_and_its_ties():
    assert kept(simple.most_pods([option("a", pods=3), option("b", pods=2), option("c", pods=3)], TEN_NODES)) == [
        "a",
        "c",
    ]


def test_least_nodes_keeps_the_smallest_count_but_zero():
    assert kept(simple.least_nodes([option("a", count=3), option("b", count=2), option("c", count=0)], TEN_NODES)) == [
        "b"
    ]


def test_least_waste_adds_the_unused_shares_of_capacity():
    """a: (8 - 6)/8 + (32 - 8)/32 = 1. b: (16 - 6)/16 + (8 - 8)/8 = 0.625, though it wastes more CPU."""
    wanted = {"cpu": 6000, "memory": 8 * GIB}
    reserved = {"allocatable": {"cpu": "3", "memory": "4Gi"}}
    options = [
        option("a", 2, requested=wanted, status=reserved),
        option("b", 1, cpu="16", memory="8Gi", requested=wanted),
    ]
    answer = simple.least_waste(options, TEN_NODES)
    assert (answer.figures, kept(answer)) == ({"a": 1.0, "b": 0.625}, ["b"])


def test_price_weighs_cost_against_worth_and_fitness():
    """S = 0.016587 + 0.004446 * 500/1024 = 0.0187579. The pods are worth 4 * 0.033174 + 8 * 0.004446 = 0.168264,
    or 0.1870219 with S. Ten nodes prefer 4 cores.

    fitting: 0.2187579 / 0.1870219 = 1.16969
    large:   16 cores are 4 times unfit, and one node is not damped: 4 * 0.1187579 / 0.1870219 = 2.53998
    small:   1 core is 4 times unfit; tanh(3/15) = 0.197375, so (3 * 0.802625 + 1) * 0.1787579 / 0.1870219 = 3.25729
    absent:  as fitting, doubled.  gpu: as fitting, times 1000.
    """
    wanted = {"cpu": 4000, "memory": 8 * GIB}
    gpu = {"capacity": {"cpu": "4", "nvidia.com/gpu": "1"}}
    options = [
        option("fitting", price=0.2, requested=wanted),
        option("large", cpu="16", price=0.1, requested=wanted),
        option("small", 4, cpu="1", price=0.04, requested=wanted),
        option("absent", price=0.2, exists=False, requested=wanted),
        option("gpu", price=0.2, status=gpu, requested=wanted),
        option("unpriced", requested=wanted),
    ]
    answer = by_price(options, TEN_NODES)
    by_hand = {"fitting": 1.16969, "large": 2.53998, "small": 3.25729, "absent": 2.33938, "gpu": 1169.69}
    assert answer.figures == pytest.approx(by_hand, rel=1e-5)
    assert kept(answer) == ["fitting"]


@pytest.mark.parametrize(("size", "cores"), [(2, 1), (3, 2), (6, 2), (20, 4), (21, 8), (60, 8), (200, 16), (201, 32)])
def test_price_prefers_larger_nodes_in_larger_clusters(size, cores):
    options = [option(str(cpu), cpu=str(cpu), price=1) for cpu in (1, 2, 4, 8, 16, 32)]
    assert kept(by_price(options, Context(size, 0))) == [str(cores)]


def test_priority_keeps_the_highest_match_searched_anywhere_in_the_id():
    options = [option("a", ids=("eks-spot-1",)), option("b-spot"), option("general"), option("other")]
    answer = priorities("9: [gen, spot]\n10: [spot]")(options, TEN_NODES)
    assert (kept(answer), answer.figures) == (["a", "b-spot"], {"a": 10, "b-spot": 10, "general": 9})
    assert answer.notes == [
        "Priority expander: node group other not found in priority expander configuration. The group won't be used."
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("10: [gpu]", "No options filtered."),
        ("-2: [a]", "No options filtered."),
        ("10: ['(?=a)']", "is not an RE2 pattern. Ignoring update."),
        ("high: [a]", "must be a whole number"),
        ("10: [", "Wrong configuration for priority expander"),
        ("", "Wrong configuration for priority expander"),
    ],
)
def test_priority_passes_everything_when_it_cannot_choose(text, note):
    answer = priorities(text)([option("a"), option("b")], TEN_NODES)
    assert kept(answer) == ["a", "b"]
    assert note in answer.notes[-1]


def test_priority_takes_the_last_of_a_level_that_is_there_twice():
    assert kept(priorities("10: [a]\n10: [b]")([option("a"), option("b")], TEN_NODES)) == ["b"]


def test_random_keeps_the_one_that_is_drawn():
    options = [option("a"), option("b"), option("c")]
    assert [kept(simple.at_random(options, Context(1, draw))) for draw in (3, 4, 5)] == [["a"], ["b"], ["c"]]


def test_a_chain_stops_at_one_option_and_settles_ties_by_chance():
    options = [option("a", 2, pods=3), option("b", 1, pods=3), option("c", 1, pods=1)]
    winner, turns = chain("most-pods,least-nodes,least-waste").choose(options, TEN_NODES)
    assert (winner.group.name, [turn.expander for turn in turns]) == ("b", ["most-pods", "least-nodes"])
    assert [chain("most-pods").choose(options, Context(1, draw)).winner.group.name for draw in (0, 1)] == ["a", "b"]


def test_a_custom_expander_joins_the_chain_and_may_refuse_everything():
    options = [option("a"), option("b")]
    assert (
        chain("most-pods,last", last=lambda offered, _: Narrowed(offered[-1:])).choose(options, TEN_NODES).winner
        is options[1]
    )
    assert chain("none", none=lambda *_: Narrowed([])).choose(options, TEN_NODES).winner is None


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (
            "price,price",
            "Expander price was specified multiple times, each expander must not be specified more than once",
        ),
        (
            "random,random",
            "Expander random was specified multiple times, each expander must not be specified more than once",
        ),
        (
            "random,nope",
            "Expander nope came after an expander random that will always return only one result, "
            "this is not allowed since nope will never be used",
        ),
        ("most-pods,nope", "Expander nope not supported"),
        ("price", "Couldn't access cloud provider pricing for price expander: give pricePerHour in a node-groups file"),
    ],
)
def test_a_wrong_chain_is_refused_in_the_autoscalers_words(names, words):
    with pytest.raises(InputError) as refusal:
        chain(names)
    assert str(refusal.value) == words
