import pytest

from scheduling.diagnosis.near_misses import similar
from tests.diagnosis.clusters import explained
from tests.diagnosis.scenarios.parts import avoiding, spreading
from tests.engine.manifests import HOST, node, pod, term


@pytest.mark.parametrize(("written", "meant"), [("400m", "400Mi"), ("512", "512Mi"), ("2", "2Gi")])
def test_a_few_bytes_of_memory_are_flagged_though_the_pod_fits(written, meant):
    (warning,) = explained(node("a"), pod("new", memory=written))["warnings"]
    assert f"{meant} was probably meant. With {meant} it would still fit on a." in warning


@pytest.mark.parametrize("memory", ["1288490188800m", "128M", "1Mi"])  # the first is how 1.2Gi is stored
def test_an_unusual_but_sound_amount_is_not_flagged(memory):
    assert explained(node("a"), pod("new", memory=memory))["warnings"] == []


def test_gibibytes_for_mebibytes_are_flagged_and_corrected_with_their_limit():
    resources = {"limits": {"memory": "512Gi"}}
    document = explained(node("a"), pod("new", containers=[{"name": "main", "image": "app", "resources": resources}]))
    assert "512Mi was probably meant" in document["warnings"][0]
    corrected = document["fixes"][0]["changes"][0]["patch"]["spec"]["containers"][0]["resources"]
    assert corrected == {"limits": {"memory": "512Mi"}, "requests": {"memory": "512Mi"}}


def test_rules_that_silently_do_nothing_are_flagged():
    (warning,) = explained(node("a"), avoiding("new", term("rack", app="web")))["warnings"]
    assert warning == "No node has the label rack, so the pod anti-affinity on it does nothing."
    (warning,) = explained(node("a"), spreading("new", constraint=term(HOST, app="api")))["warnings"]
    assert "counts pods with app=api, which this pod lacks" in warning


@pytest.mark.parametrize(
    ("written", "known", "is_slip"),
    [
        ("nvme", "NVMe", True),
        ("nmve", "nvme", True),
        ("high_mem", "high-mem", True),
        ("standart", "standard", True),
        ("arm64", "amd64", False),
        ("us-east-1a", "us-west-1a", False),
        ("us-east-1a", "us-east-1b", False),
        ("data-0", "data-1", False),
        ("gpu", "cpu", False),
    ],
)
def test_a_slip_of_the_keyboard_is_told_from_another_name(written, known, is_slip):
    assert similar(written, [known]) == [known] * is_slip
