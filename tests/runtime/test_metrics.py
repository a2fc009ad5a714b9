from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from scheduling.intake import Source
from scheduling.models import Run, StoredAttempt, Watch
from scheduling.services import clusters
from scheduling.services.run_kinds.importing import submit_import
from tests.runtime.exports import export
from tests.support.runs import drain

pytestmark = pytest.mark.django_db


def submit(pending):
    """The pods were created at midnight, and the export taken ten minutes later."""
    files = [Source.of_bytes("export", export(nodes=2, pending=pending))]
    return submit_import(clusters.ensure("prod"), files, at=datetime(2025, 1, 1, 0, 10, tzinfo=UTC))


def scrape(client, name):
    families = text_string_to_metric_families(client.get("/metrics").content.decode())
    [family] = [family for family in families if family.name == f"schedviz_{name}"]
    return {tuple(value for _, value in sorted(sample.labels.items())): sample.value for sample in family.samples}


def test_pending_pods_are_counted_by_cause_and_namespace_and_never_named(client):
    drain(submit(pending=5))
    fits, too_large = (StoredAttempt.objects.get(name=name).category for name in ("pod-0", "pod-1"))
    assert scrape(client, "pending_pods") == {(fits, "prod", "shop"): 3, (too_large, "prod", "shop"): 2}
    assert scrape(client, "pending_oldest_seconds")[too_large, "prod", "shop"] == 600
    assert b"pod-" not in client.get("/metrics").content


def test_the_queue_and_the_durations_follow_the_runs(client):
    run = submit(pending=1)
    assert (scrape(client, "queue_depth"), scrape(client, "recent_runs")) == ({(): 1}, {})
    drain(run)
    Run.objects.update(started_at=run.finished_at - timedelta(seconds=7))
    assert (scrape(client, "queue_depth"), scrape(client, "recent_runs")) == ({(): 0}, {("import", "succeeded"): 1})
    assert scrape(client, "run_duration_seconds")["import", "0.5", "succeeded"] == 7


def test_the_agreement_rate_counts_ties_as_agreeing(client):
    drain(submit(pending=4))
    assert scrape(client, "agreement_ratio") == {}
    for number, agreement in enumerate(("agrees", "tied", "agrees", "disagrees")):
        StoredAttempt.objects.filter(name=f"pod-{number}").update(origin="observed", agreement=agreement)
    assert scrape(client, "agreement_ratio") == {("prod",): 0.75}


def test_the_lag_of_a_dead_watcher_keeps_growing(client):
    now = timezone.now()
    Watch.objects.create(
        cluster=clusters.ensure("prod"),
        reported_state="following",
        lease_until=now + timedelta(hours=1),
        last_contact=now - timedelta(minutes=5),
        lag_seconds=1.5,
    )
    assert (scrape(client, "watch_up"), scrape(client, "watch_lag_seconds")) == ({("prod",): 1}, {("prod",): 1.5})
    Watch.objects.update(lease_until=now)
    assert scrape(client, "watch_up") == {("prod",): 0}
    assert scrape(client, "watch_lag_seconds")["prod",] >= 300
