"""What a long-lived snapshot keeps for the schedulers that use it."""

import gc
import weakref

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from tests.engine.manifests import node, pod, snapshot_of


def test_a_snapshot_lets_go_of_the_work_of_earlier_schedulers():
    snapshot = snapshot_of(node("a"), pod("large", "9"))
    (pending,) = snapshot.pending.values()

    def check_of_a_new_scheduler():
        return Scheduler(release_for("1.34")).filter(pending, snapshot).cycle.checks["NodeResourcesFit"]

    first = weakref.ref(check_of_a_new_scheduler())
    for _ in range(50):
        check_of_a_new_scheduler()
    gc.collect()

    assert first() is None
