"""Which scheduler the server runs for a cluster, and which extenders it may call."""

from django.conf import settings
from django.db.models import F, QuerySet

from scheduling.engine.release import Release
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, ProfileAssignment, ProfileVersion
from scheduling.profiles import SchedulerSpec, resolve
from scheduling.profiles.extenders.calls import Ask
from scheduling.profiles.extenders.config import ExtenderConfig
from scheduling.profiles.outline import ConfigurationOutline, outline
from scheduling.remote.extender import AllowList

# Names the default profile, where no name at all leaves the profile as it is. No stored profile can have this name.
DEFAULT_PROFILE = "(default)"


def current_versions() -> QuerySet[ProfileVersion]:
    return ProfileVersion.objects.filter(number=F("profile__version")).select_related("profile")


def version_of(name: str, number: int | None = None) -> ProfileVersion | None:
    if not name.isprintable() or (number or 0) >= 2**31:
        return None
    versions = ProfileVersion.objects.filter(number=number).select_related("profile") if number else current_versions()
    return versions.filter(profile__name=name).first()


def assigned_to(cluster: Cluster) -> ProfileVersion | None:
    return current_versions().filter(profile__assignments__cluster=cluster).first()


def clusters_by_profile() -> dict[int, list[str]]:
    """Returns cluster names, by the id of the profile that they run."""
    names: dict[int, list[str]] = {}
    for profile, name in ProfileAssignment.objects.order_by("cluster__name").values_list("profile", "cluster__name"):
        names.setdefault(profile, []).append(name)
    return names


def spec_for(cluster: Cluster) -> SchedulerSpec:
    version = assigned_to(cluster)
    return SchedulerSpec.from_json(version.spec) if version else SchedulerSpec()


def spec_named(name: str, version: int | None = None) -> SchedulerSpec:
    if name == DEFAULT_PROFILE:
        return SchedulerSpec()
    if not (found := version_of(name, version)):
        raise InputError(f"There is no stored profile {name[:100]!r}{f' with a version {version}' if version else ''}.")
    return SchedulerSpec.from_json(found.spec)


def resolved(spec: SchedulerSpec, release: Release) -> ConfigurationOutline:
    """Returns what the spec runs on that release. Raises InputError if that release would refuse it."""
    return outline(resolve(spec, release), release, _allow_list().allows)


def connect_allowed(extender: ExtenderConfig) -> Ask:
    return _allow_list()(extender)


def _allow_list() -> AllowList:
    return AllowList(settings.EXTENDER_URLS, settings.EXTENDER_TLS_FILES)
