"""The schedulers of 2014, to compare others against. None of them scores or preempts."""

from dataclasses import replace

from scheduling.engine.attempt import Matrix
from scheduling.engine.plugins.classic.base import Classic
from scheduling.engine.plugins.classic.conflicts import pod_fits_ports
from scheduling.engine.profile import Configuration, Profile
from scheduling.kube.pod import Pod
from scheduling.profiles.legacy.classic import GATES
from scheduling.profiles.resolution import Resolution


def unchecked(algorithm: str, judge: Resolution) -> Resolution:
    """Random or round-robin. The filters of `judge` still run, only to show which of them each placement breaks."""
    chooser = _any_node if algorithm == "random" else _next_node

    def filters_of(profile: Profile) -> Profile:
        points = {point: profile.points.get(point, ()) for point in ("preEnqueue", "preFilter", "filter")}
        return replace(
            profile, points=points, weights={}, percentage_of_nodes_to_score=None, chooser=chooser, no_fit_message=None
        )

    configuration = Configuration(list(map(filters_of, judge.configuration.profiles)), takes_every_pod=True)
    note = f"The {algorithm} algorithm checks nothing: a pod is placed even where filters reject it."
    return Resolution(configuration, judge.plugins, notes=(*judge.notes, note))


def first_fit() -> Resolution:
    """Despite its name it picks at random, among the nodes where the pod's host ports are free."""
    name = "PodFitsPorts"
    profile = Profile("first-fit", {**GATES, "filter": (name,)}, {}, no_fit_message=_no_fit)
    note = "The first-fit algorithm checks host ports and nothing else."
    return Resolution(Configuration([profile], takes_every_pod=True), {name: Classic(name, pod_fits_ports)}, (), [note])


def _any_node(matrix: Matrix, chance: int, cursor: int) -> tuple[int | None, int]:
    return chance % len(matrix.names) if matrix.names else None, cursor


def _next_node(matrix: Matrix, chance: int, cursor: int) -> tuple[int | None, int]:
    """`explain` judges each pod alone, so there each is the first in line and gets the first node."""
    if not matrix.names:
        return None, cursor
    row = cursor % len(matrix.names)
    return row, row + 1


def _no_fit(pod: Pod, matrix: Matrix) -> str:
    return f"failed to find fit for {pod.key}"
