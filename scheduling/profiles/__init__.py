"""Builds a scheduler from what a user names: a configuration, a Policy or an algorithm.

SchedulerSpec (JSON, stored with attempts) → resolved for one release → Scheduler.
"""

from scheduling.profiles.building import build_scheduler, notes_on, resolve
from scheduling.profiles.extenders.recording import ReplyRecorder, replaying
from scheduling.profiles.spec import ALGORITHMS, SchedulerSpec
