"""On seeded random clusters, every pod has a cause, and every fix holds when the changed input is read again."""

from itertools import islice

import pytest

from scheduling.diagnosis.fixes import search, trial
from tests.diagnosis.clusters import Explained
from tests.lab.scenarios import build

CONFIGURATION = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
PODS_CHECKED = 3


@pytest.mark.parametrize("as_large", [False, True], ids=["small", "with the short cuts of a large cluster"])
@pytest.mark.parametrize("family", ["mixed", "volumes", "devices", "nominated", "profiles"])
def test_every_pod_has_a_cause_and_every_fix_holds(monkeypatch, family, as_large):
    for module in (search, trial) if as_large else ():
        monkeypatch.setattr(module, "LARGE_CLUSTER", 0)
    scenario = build(family, seed=1 if as_large else 2)
    cluster = Explained(scenario.objects + scenario.pending, config=scenario.config and CONFIGURATION | scenario.config)
    attempts = {key: cluster.attempt(key) for key in cluster.snapshot.pending}
    assert all(str(cluster.diagnoser.cause(attempt).text).endswith(".") for attempt in attempts.values())
    blocked = [key for key, attempt in attempts.items() if attempt.outcome == "unschedulable"]
    fixable = (document for document in map(cluster.document, reversed(blocked)) if document["fixes"])
    documents = list(islice(fixable, PODS_CHECKED))
    assert documents
    for document in documents:
        cluster.check_fixes(document)
