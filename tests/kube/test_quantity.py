import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduling.kube.quantity import LARGEST, QuantityError, amount, format_amount, thousandths


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("cpu", "1.5", 1500),
        ("cpu", "0.07", 70),
        ("cpu", "100u", 1),
        ("cpu", "+.5", 500),
        ("memory", "1.5Gi", 1_610_612_736),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "400m", 1),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "100Ei", LARGEST),
    ],
)
def test_quantities_are_exact_and_round_up(resource, text, expected):
    assert amount(resource, text) == expected


@pytest.mark.parametrize("text", ["", ".", "Gi", "1K", "1gi", "1 Gi", "1,5", "1e", "1e3Mi", "0x10", "٣", "1e99999"])
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(QuantityError, match="is not a quantity"):
        thousandths(text)


def test_a_unit_of_bytes_gets_both_readings():
    with pytest.raises(QuantityError, match="write 2Gi for powers of 1024, or 2G for powers of 1000"):
        thousandths("2GB")


@given(
    st.sampled_from(["cpu", "memory", "example.com/gpu"]),
    st.integers(0, 2**22),
    st.sampled_from([1, 1000, 2**20, 2**40]),
)
def test_a_formatted_amount_reads_back_the_same(resource, count, unit):
    assert amount(resource, format_amount(resource, count * unit)) == count * unit
