"""Warning events that tell why a pod was not created or cannot start. The scheduler's are in `intake/events.py`."""

from scheduling.kube.kinds.kind import Kind
from scheduling.kube.manifest import Manifest
from scheduling.kube.schema.common import metadata
from scheduling.kube.schema.fields import Record
from scheduling.kube.schema.scalars import PROSE, TEXT, TIME

FAILED_CREATE = "FailedCreate"
_REASONS = (FAILED_CREATE, "FailedAttachVolume", "FailedMount", "ProvisioningFailed")
_REFERENCE = Record(apiVersion=TEXT, kind=TEXT, name=TEXT, uid=TEXT, free_keys=True)
_TIMES = ("lastTimestamp", "deprecatedLastTimestamp", "eventTime")  # the best first
_EVENT = Record(
    dict.fromkeys(_TIMES, TIME),
    metadata=metadata(),
    involvedObject=_REFERENCE,
    regarding=_REFERENCE,
    reason=TEXT,
    message=PROSE,
    note=PROSE,
    series=Record(lastObservedTime=TIME, free_keys=True),
    free_keys=True,
)


def _tidy(event: Manifest) -> None:
    """Gives an event of either API group the core group's field names."""
    times = [event.pop("series", {}).get("lastObservedTime"), *(event.pop(key, None) for key in _TIMES)]
    event["involvedObject"] = event.pop("regarding", None) or event.get("involvedObject", {})
    event["message"] = event.pop("note", None) or event.get("message", "")
    if time := next(filter(None, times), event["metadata"].get("creationTimestamp")):
        event["lastTimestamp"] = time


KINDS = (
    Kind(
        "",
        "Event",
        "events",
        _EVENT,
        field_selector="type=Warning",
        keeps=lambda event: event.get("reason") in _REASONS and "metadata" in event,
        read_by="none",
        tidy=_tidy,
    ),
)
