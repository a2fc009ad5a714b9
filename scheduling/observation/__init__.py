"""What a real scheduler decided, inferred from the changes to a cluster. No I/O, and no clock of its own.

steps (which changes are decisions) → buffer (holds them until nearby ones have arrived) → ordering (one order
for the burst) → agreement (our answer against the real one) → observer (the attempts).
"""

from scheduling.observation.agreement import Agreement, AgreementResult, Referee
from scheduling.observation.observer import Observation, Observer
from scheduling.observation.reorder_buffer import BufferTiming, ReorderBuffer
from scheduling.observation.steps import Decision, WatchStep
