"""A module for each subject, with how its failures are described, its cause, its facts and its remedies.

A module that lists stages of the funnel in its `TOPICS` is found without being named here.
"""

from types import MappingProxyType
from typing import Any

from scheduling.diagnosis.context import Topic
from scheduling.diagnosis.stages import Stage, Stages
from scheduling.discovery import modules_in

TOPICS: MappingProxyType[Stage[Any], Topic[Any]] = MappingProxyType(
    {topic.stage: topic for module in modules_in(__name__) for topic in getattr(module, "TOPICS", ())}
)
STAGES = Stages(TOPICS)
