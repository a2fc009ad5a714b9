from scheduling.intake import WatchEvent
from scheduling.observation.saved_streams import timeline_of
from tests.observation.story import node, parse, pod


def change(kind, manifest, second=None):
    return WatchEvent(kind, parse(manifest), "" if second is None else f"1970-01-01T00:00:{second:02}Z")


def told(timeline):
    return [obj.name for obj in timeline.opening], [(time, later.object.name) for time, later in timeline.changes]


def test_streams_of_two_kinds_ran_side_by_side():
    pods = [change("ADDED", pod("web"), 5), change("MODIFIED", pod("web"), 10), change("MODIFIED", pod("web"), 30)]
    nodes = [change("ADDED", node("a"), 1), change("MODIFIED", node("a"), 20)]
    timeline = timeline_of(pods + nodes, now=99)
    assert told(timeline) == (["web", "a"], [(10, "web"), (20, "a"), (30, "web")])
    assert timeline.began == 5


def test_an_interleaved_stream_keeps_its_order_and_time_never_runs_back():
    changes = [change("MODIFIED", pod("web"), 10), change("MODIFIED", node("a"), 2), change("DELETED", pod("web"))]
    assert told(timeline_of(changes, now=99)) == ([], [(10, "web"), (10, "a"), (10, "web")])
