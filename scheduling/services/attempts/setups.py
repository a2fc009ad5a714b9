"""Freezing the scheduler that a run uses, and building it again."""

from msgspec.json import decode

from scheduling.engine.release import release_for
from scheduling.engine.scheduler import ENGINE_VERSION, Scheduler
from scheduling.models import Cluster, Setup
from scheduling.profiles import SchedulerSpec, build_scheduler, notes_on
from scheduling.profiles.extenders.calls import Connect
from scheduling.services import clusters, history
from scheduling.services.bulk import digest_of, json_bytes
from scheduling.services.profiles import spec_for


def setup_for(
    cluster: Cluster,
    *,
    spec: SchedulerSpec | None = None,
    kube_version: str = "",
    seed: int = 0,
    revision: int | None = None,
) -> Setup:
    """Stores the cluster's own scheduler and release at that revision, changed by what is given, and returns it."""
    spec = spec or spec_for(cluster)
    choice = clusters.release_of(cluster, kube_version, history.revision(cluster, revision) if revision else None)
    fields = {
        "title": spec.title,
        "release": choice.release.version,
        "release_source": choice.source,
        "release_why": choice.why,
        "engine_version": ENGINE_VERSION,
        "seed": seed,
        "warnings": [*choice.warnings, *notes_on(spec, choice.release)],
        "spec": json_bytes(spec.to_json()).decode(),
    }
    return Setup.objects.get_or_create(cluster=cluster, digest=digest_of(json_bytes(fields)), defaults=fields)[0]


def spec_of(setup: Setup) -> SchedulerSpec:
    return SchedulerSpec.from_json(decode(setup.spec))


def scheduler_of(setup: Setup, connect: Connect | None = None) -> Scheduler:
    return build_scheduler(spec_of(setup), release_for(setup.release), setup.seed, connect=connect)
