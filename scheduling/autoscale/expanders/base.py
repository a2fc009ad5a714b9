"""What an expander is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduling.autoscale.groups import NodeGroup
from scheduling.kube.node import Node
from scheduling.kube.pod import Pod


@dataclass(frozen=True, slots=True, eq=False)
class Option:
    """One way to scale up: `count` nodes of one group, for these pods."""

    group: NodeGroup
    node: Node  # the template
    count: int
    pods: Sequence[Pod]
    requested: Mapping[str, int]  # by those pods together; CPU in millicores, memory in bytes

    @property
    def cost(self) -> float | None:
        """Of its nodes for one hour."""
        return None if self.group.price is None else round(self.group.price * self.count, 6)


@dataclass(frozen=True, slots=True)
class Context:
    cluster_size: int  # in nodes, with those that the plan has added so far
    draw: int  # a seeded random number, new in each step


@dataclass(frozen=True, slots=True)
class Narrowed:
    kept: Sequence[Option]
    figures: Mapping[str, float] = field(default_factory=dict)  # by group name: what it compared
    notes: Sequence[str] = ()


Expander = Callable[[Sequence[Option], Context], Narrowed]


def keeping(best: Callable[..., float], figures: Mapping[str, float], options: Sequence[Option]) -> Narrowed:
    """Keeps the options with the best figure, by `min` or `max`, ties included. One with no figure is dropped."""
    winning = best(figures.values()) if figures else None
    return Narrowed(
        [each for each in options if each.group.name in figures and figures[each.group.name] == winning], figures
    )
