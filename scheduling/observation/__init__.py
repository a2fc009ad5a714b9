"""What a real scheduler decided, inferred from the changes to a cluster. No I/O, and no clock of its own.

steps (which changes are decisions) → window (holds them until their neighbours have landed) → ordering (one order
for the burst) → agreement (our answer against the real one) → observer (the attempts).
"""

from scheduling.observation.agreement import Agreement, Verdict
from scheduling.observation.observer import Observation, Observer
from scheduling.observation.steps import Decision, Step
from scheduling.observation.window import Pace, Window

__all__ = ["Agreement", "Decision", "Observation", "Observer", "Pace", "Step", "Verdict", "Window"]
