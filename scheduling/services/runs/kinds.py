"""What workers do. Functions are named by dotted path, so that a web process never imports them."""

from types import MappingProxyType
from typing import NamedTuple


class Kind(NamedTuple):
    handler: str
    serial: bool = False  # serial runs of one cluster go one at a time, oldest first


KINDS: MappingProxyType[str, Kind] = MappingProxyType(
    {
        "housekeeping": Kind("scheduling.services.runs.housekeeping.keep_house"),
        "demo": Kind("scheduling.services.demo.playing.run_demo", serial=True),
        "import": Kind("scheduling.services.imports.storing.run_import", serial=True),
        "undo-import": Kind("scheduling.services.imports.undoing.run_undo", serial=True),
        "explain": Kind("scheduling.services.explaining.run_explanation"),
        "explain-part": Kind("scheduling.services.explaining.run_part"),
        "diagnose": Kind("scheduling.services.explaining.run_diagnosis"),
        "retention": Kind("scheduling.services.retention.run_retention"),
        "simulate": Kind("scheduling.services.simulating.run_simulation"),
        "replay": Kind("scheduling.services.replaying.attempt.run_replay"),
        "replay-window": Kind("scheduling.services.replaying.window.run_window"),
        "state": Kind("scheduling.services.replaying.state.run_state"),
        "what-if": Kind("scheduling.services.planning.handlers.run_what_if"),
        "capacity": Kind("scheduling.services.planning.handlers.run_capacity"),
        "scale-up": Kind("scheduling.services.planning.handlers.run_scale_up"),
    }
)

# Each is called with no arguments about once an hour. One that returns True is called again in the next slice.
CHORES: tuple[str, ...] = (
    "scheduling.services.runs.housekeeping.forget_old_housekeeping",
    "scheduling.services.retention.start_due",
)
