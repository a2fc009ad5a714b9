"""Small clusters, typed by hand, and quick ways to store them."""

import json
from datetime import UTC, datetime, timedelta

from scheduling.intake import Source, load
from scheduling.profiles import replaying
from scheduling.services import attempts, clusters, history
from scheduling.services.attempts.documents import detail
from scheduling.services.run_kinds.importing import submit_import
from scheduling.text.references import as_json
from tests.support.runs import drain

NOON = datetime(2025, 6, 1, 12, tzinfo=UTC)


def minute(number):
    return NOON + timedelta(minutes=number)


def node(name, cpu="4", labels=None, kubelet="v1.34.3", **spec):
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "uid": f"uid-{name}", "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": spec,
        "status": {
            "allocatable": {"cpu": cpu, "memory": "8Gi", "pods": "110"},
            "nodeInfo": {"kubeletVersion": kubelet},
        },
    }


def pod(name, cpu="1", on=None, namespace="shop", uid=None, phase=None, **spec):
    container = {"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "uid": f"uid-{name}" if uid is None else uid},
        "spec": {"containers": [container], **({"nodeName": on} if on else {}), **spec},
        "status": {"phase": phase or ("Running" if on else "Pending")},
    }


def export(*manifests):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}).encode()


def objects(*manifests):
    return load([Source.of_bytes("test", export(*manifests))]).objects if manifests else []


def record(cluster, *put, remove=(), at=None):
    return history.record(cluster, objects(*put), objects(*remove), source="watch", at=at).revision


def imported(*manifests, name="prod", data=None):
    """The finished run of importing these objects, or `data`."""
    return drain(submit_import(clusters.ensure(name), [Source.of_bytes("in.json", data or export(*manifests))]))


def contents(found):
    return {(obj.kind, obj.key): obj.manifest for obj in found}


def keys_at(cluster, revision):
    return sorted(obj.key for obj in history.objects_at(cluster, revision))


def answer(attempt):
    """All that an attempt says, as plain values."""
    matrix, preemption = attempt.matrix, attempt.preemption
    failures = [
        json.dumps(
            [
                (plugin, fault.reason, fault.unresolvable, fault.data, fault.detail, operands)
                for plugin, fault, operands in matrix.failures(row)
            ]
        )
        for row in range(len(matrix.names))
    ]
    return {
        "pod": attempt.pod.manifest,
        "result": (attempt.outcome, attempt.node, attempt.message, attempt.decided_by, attempt.next_cursor),
        "notes": (attempt.not_evaluated, attempt.rejected_by, contents(attempt.changed), attempt.clears_nomination),
        "preemption": preemption and (preemption.node, preemption.rule, preemption.candidates),
        "nodes": list(zip(matrix.names, matrix.feasible.tolist(), map(json.loads, failures), strict=True)),
        "scored": matrix.scored.tolist(),
        "scores": [(s.plugin, s.weight, s.raw.tolist(), s.normalized.tolist()) for s in matrix.scores],
    }


def assert_replays(row, cache=None):
    stored, replies = attempts.load(row)
    with attempts.state_seen(row, {} if cache is None else cache) as (snapshot, evaluated):
        again = attempts.scheduler_of(row.setup, replaying(replies)).schedule(evaluated, snapshot, row.cursor)
    assert answer(again) == answer(stored)


def document(row):
    return as_json(detail(row))
