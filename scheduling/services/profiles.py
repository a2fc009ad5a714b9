"""Which scheduler the server runs for a cluster, and which extenders it may call."""

from scheduling.kube.errors import InputError
from scheduling.models import Cluster
from scheduling.profiles import SchedulerSpec
from scheduling.profiles.extenders.calls import Ask, never_asking
from scheduling.profiles.extenders.config import ExtenderConfig


def spec_for(cluster: Cluster) -> SchedulerSpec:
    return SchedulerSpec()


def spec_named(name: str, version: int | None = None) -> SchedulerSpec:
    raise InputError(f"there is no stored profile named {name!r}")


def connect_allowed(extender: ExtenderConfig) -> Ask:
    return never_asking("this server allows no extender URLs")
