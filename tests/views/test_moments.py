import html
import re
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduling.models import Gap, Watch
from scheduling.services import clusters
from scheduling.services.run_kinds.explain import explain_now
from tests.storage.builders import minute, node, pod, record
from tests.views.pages import attempt_page, first_words, markup_of, read, rows


@pytest.fixture
def cluster():
    cluster = clusters.ensure("prod")
    explain_now(cluster, record(cluster, node("a"), pod("early", "9"), at=minute(0)))
    explain_now(cluster, record(cluster, node("b"), pod("late", "9"), remove=[pod("early")], at=minute(10)))
    return cluster


def watched(seconds_ago, **fields):
    now = timezone.now()
    cluster = clusters.ensure("live", watched=True)
    record(cluster, node("a"), at=now - timedelta(hours=3))
    clusters.confirm(cluster, now - timedelta(seconds=seconds_ago))
    Watch.objects.create(
        cluster=cluster, **{"reported_state": "following", "lease_until": now + timedelta(hours=1), **fields}
    )
    return cluster


@pytest.mark.parametrize("at", ["1", "2025-06-01T12:00:00Z", "2025-06-01T12:09", "2025-06-01T14:05:00%2B02:00"])
def test_a_revision_or_a_time_shows_the_cluster_as_it_was(client, cluster, at):
    assert first_words(rows(client, f"/clusters/prod/pods/?at={at}")) == ["shop/early"]
    assert first_words(rows(client, f"/clusters/prod/nodes/?at={at}")) == ["a"]
    assert len(rows(client, f"/clusters/prod/attempts/?at={at}")) == 1
    assert "Viewing the past" in read(client, f"/?at={at}")


def test_without_a_moment_the_latest_is_shown(client, cluster):
    assert first_words(rows(client, "/clusters/prod/pods/")) == ["shop/late"]
    assert "Viewing the past" not in read(client, "/")


def test_every_link_in_the_cluster_keeps_the_moment(client, cluster):
    pages = ("", "pods/", "nodes/", "attempts/", "capacity/", "nodes/a/", "pods/shop/early/", "search/")
    for path in (*(f"/clusters/prod/{page}" for page in pages), attempt_page("early")):
        content = markup_of(client, f"{path}?at=1&q=a").partition("<main")[2]
        links = [
            html.unescape(link)
            for link in re.findall(r'href="(/clusters/prod/[^"]*|/attempts/\d+/(?:[?#][^"]*)?)"', content)
        ]
        assert links
        assert [link for link in links if not re.search(r"[?&]at=", link)] == []


@pytest.mark.parametrize(
    ("at", "told"),
    [("yesterday", "is not a moment"), ("7", "The newest is 2"), ("2020-01-01", "history starts at 2025-06-01T12:00")],
)
def test_a_moment_that_is_not_on_record_says_why(client, cluster, at, told):
    response = client.get(f"/clusters/prod/?at={at}")
    assert (response.status_code, told in response.text) == (404, True)


def test_an_old_export_is_called_old(client, cluster):
    assert "This export is old" in read(client, "/clusters/prod/nodes/")


def test_a_followed_cluster_is_live(client):
    watched(0)
    text = read(client, "/")
    assert ("Live" in text, "stale" in text) == (True, False)


@pytest.mark.parametrize(
    ("seconds_ago", "fields", "told"),
    [
        (600, {}, "The watcher is behind. It was last confirmed 10m ago"),
        (
            0,
            {"reported_state": "interrupted", "problems": {"pods": "forbidden"}},
            "The API server does not allow the watcher to read pods.",
        ),
        (0, {"lease_until": None}, "No watcher is running"),
    ],
)
def test_stale_data_gets_a_loud_sign(client, seconds_ago, fields, told):
    watched(seconds_ago, **fields)
    assert f"This data is stale. {told}" in read(client, "/clusters/live/pods/")
    assert told in read(client, "/clusters/live/pulse/")


def test_a_moment_inside_a_gap_is_marked(client):
    cluster, now = watched(0), timezone.now()
    Gap.objects.create(
        cluster=cluster, started=now - timedelta(hours=2.5), ended=now - timedelta(hours=1.5), reason="down"
    )
    assert "lies in a gap" in read(client, f"/?at={now - timedelta(hours=2):%Y-%m-%dT%H:%M}")
    assert "gap" not in read(client, "/clusters/live/pods/")
