"""A SchedulerSpec resolved for one Kubernetes release."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scheduling.engine.plugin import Registry
from scheduling.engine.profile import Configuration
from scheduling.profiles.extenders.config import ExtenderConfig


@dataclass(frozen=True, slots=True)
class ResolvedSpec:
    configuration: Configuration  # without its extenders, which are not connected yet
    plugins: Registry = field(default_factory=dict)  # besides the in-tree ones
    extenders: Sequence[ExtenderConfig] = ()
    notes: Sequence[str] = ()

    def lacking(self, names: Sequence[str]) -> "ResolvedSpec":
        """Returns a copy in which those plugins are shown as not evaluated."""
        profiles = [replace(p, missing_plugins=(*p.missing_plugins, *names)) for p in self.configuration.profiles]
        notes = [f"Not available, and so not evaluated: {', '.join(names)}."] if names else []
        return replace(self, configuration=replace(self.configuration, profiles=profiles), notes=(*self.notes, *notes))
