"""The schedulers of 2014, to compare others against. None of them scores or preempts."""

from dataclasses import replace

from scheduling.engine.attempt import Matrix
from scheduling.engine.plugins.classic.base import ClassicFactory
from scheduling.engine.plugins.classic.conflicts import pod_fits_ports
from scheduling.engine.profile import Configuration, Profile
from scheduling.kube.pod import Pod
from scheduling.profiles.legacy.classic import GATES
from scheduling.profiles.resolution import ResolvedSpec


def unfiltered(algorithm: str, filtering: ResolvedSpec) -> ResolvedSpec:
    """Builds the random or round-robin scheduler. The given filters run only to show what a placement breaks."""
    chooser = _any_node if algorithm == "random" else _next_node

    def filters_of(profile: Profile) -> Profile:
        points = {point: profile.points.get(point, ()) for point in ("preEnqueue", "preFilter", "filter")}
        return replace(
            profile, points=points, weights={}, percentage_of_nodes_to_score=None, chooser=chooser, no_fit_message=None
        )

    configuration = Configuration(list(map(filters_of, filtering.configuration.profiles)), takes_every_pod=True)
    note = f"The {algorithm} algorithm checks nothing: a pod is placed even where filters reject it."
    return ResolvedSpec(configuration, filtering.plugins, notes=(*filtering.notes, note))


def first_fit() -> ResolvedSpec:
    """Builds first-fit, which despite its name picks at random among the nodes whose host ports are free."""
    name = "PodFitsPorts"
    profile = Profile("first-fit", {**GATES, "filter": (name,)}, {}, no_fit_message=_no_fit)
    note = "The first-fit algorithm checks host ports and nothing else."
    return ResolvedSpec(
        Configuration([profile], takes_every_pod=True), {name: ClassicFactory(name, pod_fits_ports)}, (), [note]
    )


def _any_node(matrix: Matrix, chance: int, cursor: int) -> tuple[int | None, int]:
    return chance % len(matrix.names) if matrix.names else None, cursor


def _next_node(matrix: Matrix, chance: int, cursor: int) -> tuple[int | None, int]:
    """Picks nodes round-robin. `explain` evaluates each pod alone, so there every pod gets the first node."""
    if not matrix.names:
        return None, cursor
    row = cursor % len(matrix.names)
    return row, row + 1


def _no_fit(pod: Pod, matrix: Matrix) -> str:
    return f"failed to find fit for {pod.key}"
