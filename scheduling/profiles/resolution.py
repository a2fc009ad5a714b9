"""A spec, worked out for one release."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scheduling.engine.plugin import Registry
from scheduling.engine.profile import Configuration
from scheduling.profiles.extenders.config import ExtenderConfig


@dataclass(frozen=True, slots=True)
class Resolution:
    configuration: Configuration  # without its extenders, which are not connected yet
    plugins: Registry = field(default_factory=dict)  # besides the in-tree ones
    extenders: Sequence[ExtenderConfig] = ()
    notes: Sequence[str] = ()
