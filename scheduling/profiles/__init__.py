"""From what a user names (a configuration, a Policy, an algorithm) to a scheduler.

SchedulerSpec (JSON, stored with attempts) → Resolution (for one release) → Scheduler.
"""

from scheduling.profiles.building import build_scheduler, notes_on, resolve
from scheduling.profiles.extenders.recording import Recorder, replaying
from scheduling.profiles.spec import ALGORITHMS, SchedulerSpec

__all__ = ["ALGORITHMS", "Recorder", "SchedulerSpec", "build_scheduler", "notes_on", "replaying", "resolve"]
