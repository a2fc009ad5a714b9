"""Small kinds of run, for testing the driver. Each step adds a row that can be counted."""

import time

from django.contrib.auth.models import Group
from msgspec import Struct, convert

from scheduling.kube.errors import InputError
from scheduling.services.runs import kinds, queue
from scheduling.services.runs.context import Checkpoint, Split
from scheduling.services.runs.kinds import Nothing, RunKind
from scheduling.steps import Paused, Progress


class Count(Struct, omit_defaults=True):
    steps: int
    label: str = ""
    fail_at: int | None = None


class Parts(Struct):
    parts: list[Count]


class Lengths(Struct):
    lengths: dict[str, int]


class Place(Checkpoint):
    step: int = 0


def count(run, asked):
    """One step a slice."""
    step = run.checkpoint.step
    run.report()
    if step == asked.fail_at:
        raise InputError(f"step {step} is bad")
    with run.transaction():
        Group.objects.create(name=f"{asked.label}{step}:{time.time_ns()}")
        run.checkpoint.step += 1
    yield Progress((step + 1) / asked.steps, "Counting")
    if step + 1 < asked.steps:
        raise Paused
    return Count(asked.steps)


def fan_out(run, asked):
    yield Progress()
    if run.checkpoint.step:
        return Parts([convert(part.result, Count) for part in run.run.parts.order_by("id")])
    run.checkpoint.step = 1
    raise Split("count", asked.parts)


def read(run, _):
    lengths = {}
    for upload in run.uploads():
        with upload.open() as stream:
            lengths[upload.name] = len(stream.read().decode())
        yield Progress()
    return Lengths(lengths)


_RESTARTED = {"checkpoint": Place, "in_memory": False}
KINDS = {
    **kinds.run_kinds(),
    "count": RunKind("count", Count, Count, count, **_RESTARTED),
    "serial": RunKind("serial", Count, Count, count, serial=True, **_RESTARTED),
    "fan_out": RunKind("fan_out", Parts, Parts, fan_out, **_RESTARTED),
    "read": RunKind("read", Nothing, Lengths, read),
}


def submit(name, cluster, parameters=None, **options):
    return queue.submit(KINDS[name], cluster, convert(parameters or {}, KINDS[name].parameters), **options)


def steps_done():
    return [name.partition(":")[0] for name in Group.objects.order_by("id").values_list("name", flat=True)]
