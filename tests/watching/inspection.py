"""Looks into a running server's database from a process of its own.

python -m tests.watching.inspection objects|replays CLUSTER
"""

import argparse
import json
import sys

from schedviz import startup


def objects(cluster):
    from scheduling.services import history

    return [obj.manifest for obj in history.objects_at(cluster, cluster.revision)]


def replays(cluster):
    """For each observed attempt, whether making it again from the stored history gives the same record."""
    from scheduling.diagnosis.documents import AttemptOutcome
    from scheduling.models import StoredAttempt
    from scheduling.services import attempts
    from scheduling.services.archive import select

    def record(attempt):
        matrix = attempt.matrix
        failures = [list(matrix.failures(row)) for row in range(len(matrix.names))]
        scores = [(column.plugin, column.normalized.tolist()) for column in matrix.scores]
        return AttemptOutcome.of(attempt), matrix.names, failures, scores

    cache, schedulers, identical = {}, {}, {}
    observed = attempts.stored().filter(cluster=cluster, origin="observed")
    whole = attempts.stored().select_related("cluster", "shape")  # the watcher may archive both meanwhile
    for row in attempts.AttemptListing(observed, select(StoredAttempt, cluster), whole).order_by("id")[:100_000]:
        if row.setup_id not in schedulers:
            schedulers[row.setup_id] = attempts.scheduler_of(row.setup)
        with attempts.state_seen(row, cache) as (snapshot, pod):
            again = schedulers[row.setup_id].schedule(pod, snapshot, row.cursor)
        if row.checksum is None:
            identical[row.id] = record(again) == record(attempts.load(row).attempt)
        else:  # only that was stored of its matrix
            identical[row.id] = attempts.is_as_recorded(row, again) and again.node == row.node
    return identical


if __name__ == "__main__":
    startup.open_database(argparse.Namespace())
    from scheduling.models import Cluster

    print(json.dumps({"objects": objects, "replays": replays}[sys.argv[1]](Cluster.objects.get(name=sys.argv[2]))))
