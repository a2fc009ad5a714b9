"""Small kinds of run, for testing the machinery around handlers. Each step adds a row that can be counted."""

import time
from types import MappingProxyType

from django.contrib.auth.models import Group

from scheduling.kube.errors import InputError
from scheduling.services import runs
from scheduling.services.runs import kinds


def count(work):
    """One step a slice."""
    step = work.checkpoint.get("step", 0)
    steps, label = work.parameters["steps"], work.parameters.get("label", "")
    if step == work.parameters.get("fail_at"):
        raise InputError(f"step {step} is bad")
    if step < steps:
        with work.transaction():
            Group.objects.create(name=f"{label}{step}:{time.time_ns()}")
            work.checkpoint["step"] = step + 1
            work.report((step + 1) / steps, "Counting")
    return {"steps": steps} if step + 1 >= steps else runs.Again()


def fan_out(work):
    if work.checkpoint.get("split"):
        return {"parts": work.part_results()}
    work.checkpoint["split"] = True
    return runs.Split("count", work.parameters["parts"])


def read(work):
    texts = {}
    for upload in work.uploads():
        with upload.open() as stream:
            texts[upload.name] = stream.read().decode()
    return {"lengths": {name: len(text) for name, text in texts.items()}}


def crash(work):
    raise ZeroDivisionError("hunter2")


KINDS = MappingProxyType(
    {
        **kinds.KINDS,
        **{handler.__name__: kinds.Kind(f"{__name__}.{handler.__name__}") for handler in (count, fan_out, read, crash)},
        "serial": kinds.Kind(f"{__name__}.count", serial=True),
    }
)


def steps_done():
    return [name.partition(":")[0] for name in Group.objects.order_by("id").values_list("name", flat=True)]
