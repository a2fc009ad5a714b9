import json
from pathlib import Path

import pytest

from tests.conformance.comparison import disagreements, explain

DATA = Path(__file__).parents[1] / "data"
CASES = sorted(found.parent for found in (DATA / "conformance").rglob("expected.json.gz"))
INCIDENTS = sorted((DATA / "incidents").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.parent.name}/{case.name}")
def test_every_verdict_score_and_message_is_the_real_schedulers(case):
    assert disagreements(case) == {}


@pytest.mark.parametrize("incident", INCIDENTS, ids=lambda incident: incident.name)
def test_an_incident_gives_its_recorded_message_or_node(incident):
    expected = json.loads((incident / "expected.json").read_text())

    attempt = explain(incident / "cluster.yaml", "--kube-version", "1.34.3")[expected["pod"]]

    assert (attempt["message"], attempt["node"]) == (expected["message"], expected["node"])
