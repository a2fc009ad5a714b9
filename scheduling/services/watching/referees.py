"""The scheduler with which real decisions are compared."""

from dataclasses import replace

from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest
from scheduling.observation import Referee
from scheduling.profiles import SchedulerSpec, build_scheduler, resolve
from scheduling.profiles.extenders.calls import Connect

_SAMPLING = "percentageOfNodesToScore"


def referee_for(spec: SchedulerSpec, release: Release, connect: Connect | None = None) -> Referee:
    profiles = resolve(spec, release).configuration.profiles
    percentages = {profile.scheduler_name: profile.percentage_of_nodes_to_score or 0 for profile in profiles}
    return Referee(build_scheduler(on_every_node(spec), release, connect=connect), percentages)


def on_every_node(spec: SchedulerSpec) -> SchedulerSpec:
    """Turns node sampling off. The real scheduler's sample is unknown, and its node must be scored to be ranked."""

    def unsampled(part: Manifest) -> Manifest:
        return {key: value for key, value in part.items() if key != _SAMPLING or value == 100}

    if spec.document is None:
        return spec
    document = unsampled(spec.document)
    if document.get("profiles"):
        document["profiles"] = [unsampled(profile) for profile in document["profiles"]]
    return replace(spec, document=document)
