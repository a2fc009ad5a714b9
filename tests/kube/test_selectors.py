import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduling.kube.selectors import NodeTerm, Requirement, Selector
from scheduling.kube.taints import Taint, Toleration

KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["", "1", "-2", "x"])
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
REQUIREMENTS = st.builds(Requirement, KEYS, OPERATORS, st.lists(VALUES, max_size=2).map(tuple))
SELECTORS = st.lists(REQUIREMENTS, max_size=3).map(tuple).map(Selector)


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("5",), ["5"]),
        ("NotIn", ("5",), [None, "", "10"]),
        ("Exists", (), ["", "5", "10"]),
        ("DoesNotExist", (), [None]),
        ("Gt", ("5",), ["10"]),
        ("Lt", ("10",), ["5"]),
        ("Gt", ("1.5",), []),
    ],
)
def test_each_operator_accepts_what_kubernetes_accepts(operator, values, accepted):
    assert list(filter(Requirement("k", operator, values).accepts, [None, "", "5", "10"])) == accepted


def test_an_empty_selector_matches_everything_and_an_empty_node_term_nothing():
    assert Selector.parse(None) is None
    assert Selector.parse({}).matches({})
    assert not NodeTerm.parse({}).matches("a", {})


def test_a_node_term_can_match_the_name():
    term = NodeTerm.parse({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]})
    assert (term.matches("a", {}), term.matches("b", {})) == (True, False)


@given(SELECTORS, SELECTORS, st.dictionaries(KEYS, VALUES))
def test_joined_selectors_match_what_both_match(one, other, labels):
    assert (one & other).matches(labels) == (one.matches(labels) and other.matches(labels))


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "value": "a100"}, True),
        ({"key": "gpu"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_a_toleration_must_agree_in_key_value_and_effect(toleration, tolerates):
    assert Toleration.parse(toleration).tolerates(Taint("gpu", "a100", "NoSchedule")) is tolerates


def test_leading_zeros_do_not_count_toward_the_size_of_a_number():
    assert Requirement("serial", "Gt", ("6",)).accepts("0" * 30 + "7")
