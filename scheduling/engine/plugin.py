"""The scheduling framework's interfaces. A plugin filters or scores all nodes at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import ClassVar, NamedTuple

from scheduling.engine.arrays import Ints, Mask, Rows
from scheduling.engine.attempt import NoPreemption, Preemption
from scheduling.engine.errors import SchedulingError
from scheduling.engine.extender import Extender
from scheduling.engine.nominations import Nominees
from scheduling.engine.release import Release
from scheduling.engine.snapshot import Snapshot
from scheduling.engine.verdict import Fault, Finding, OnlyNodes, any_failed
from scheduling.engine.view import View
from scheduling.kube.manifest import Manifest, Resource
from scheduling.kube.pod import Pod


@dataclass(frozen=True, slots=True)
class Handle:
    """What a scheduler gives each plugin that it makes."""

    release: Release
    seed: int


class Check:
    """A filter, prepared for one pod against one snapshot."""

    reads_pods: bool = True  # False when adding or removing pods cannot change the answer
    node_names: frozenset[str] | None = None  # the only nodes worth looking at, if it can tell
    outside_names: type[OnlyNodes] = OnlyNodes  # the fault of the other nodes
    # Errors by node row. One ends the attempt only if its node passes every earlier filter.
    errors: Mapping[int, SchedulingError] = MappingProxyType({})

    def filter(self, view: View) -> Sequence[Finding]:
        raise NotImplementedError

    def rejecter(self, view: View) -> Callable[[], Mask | None]:
        """Returns a function that gives the failing nodes, or None. Only the view's changes vary between calls."""
        return lambda: any_failed(self.filter(view))

    def reserve(self, row: int) -> Sequence[Resource]:
        """Returns the objects that placing the pod on that node would change, in their new form."""
        return ()


class FixedCheck(Check):
    """A check whose findings are computed up front, because they depend on no other pod."""

    reads_pods = False

    def __init__(self, findings: Sequence[Finding], node_names: frozenset[str] | None = None) -> None:
        self.findings, self.node_names = findings, node_names

    def filter(self, view: View) -> Sequence[Finding]:
        return [finding.take(view.rows) for finding in self.findings]


class SharedCheck(Check):
    """A check that serves many pods, and so caches its findings for the unchanged nodes."""

    _plain_findings: Sequence[Finding] | None = None

    def filter(self, view: View) -> Sequence[Finding]:
        if not view.is_plain:
            return self.find(view)
        if self._plain_findings is None:
            self._plain_findings = self.find(view)
        return self._plain_findings

    def find(self, view: View) -> Sequence[Finding]:
        raise NotImplementedError


@dataclass(slots=True)
class Cycle:
    """The working state of one pod's scheduling cycle."""

    pod: Pod
    snapshot: Snapshot
    extenders: Sequence[Extender]
    nominees: Nominees  # pods that count as placed
    checks: dict[str, Check] = field(default_factory=dict)  # the enabled filters that did not skip, in order
    pre_filtered: Sequence[str] = ()  # the plugins that kube-scheduler reaches before any rejects the pod
    not_evaluated: list[str] = field(default_factory=list)  # sentences
    scores_empty_nodes: bool = False  # nodes that an extender sent back as objects have lost their pods and images


class Scores(NamedTuple):
    """A plugin's raw and normalized scores, with an entry for each scored node."""

    raw: Ints
    normalized: Ints


@dataclass(frozen=True, slots=True)
class PostFilterResult:
    reason: str = ""
    final: bool = False  # no later plugin runs, and only this reason is reported
    preemption: Preemption | None = None
    no_preemption: NoPreemption | None = None
    clears_nomination: bool = False
    changed: Sequence[Resource] = ()


class Plugin:
    """The base of all plugins. Override the methods for the upstream extension points listed in `points`."""

    name: str
    points: ClassVar[tuple[str, ...]] = ()
    reads_shape_only: ClassVar[bool] = False  # lets pods of one shape share their result

    def __init__(self, args: Manifest, handle: Handle) -> None:
        self.release = handle.release

    def pre_enqueue(self, pod: Pod, snapshot: Snapshot) -> str | None:
        """Returns why the pod may not be attempted yet, or None if it may."""
        return None

    def pre_filter(self, cycle: Cycle) -> Check | Fault | None:
        """Returns the prepared filter, or a fault that rejects the pod on every node, or None to skip."""
        return None

    def post_filter(self, cycle: Cycle, resolvable: Mask) -> PostFilterResult:
        """Runs when no node fits. `resolvable` marks the nodes where removing pods might help."""
        return PostFilterResult()

    def score(self, cycle: Cycle, rows: Rows) -> Scores | None:
        """Runs PreScore, Score and NormalizeScore for the feasible rows. Returns None to skip."""
        return None

    def helped_by(self, placed: Pod) -> Callable[[Pod], bool] | None:
        """Returns a test for which pods that this plugin rejected may fit once `placed` is placed, or None."""
        return None


class InTreePlugin(Plugin):
    reads_shape_only = True

    def __init_subclass__(cls) -> None:
        cls.name = cls.__name__


PluginFactory = Callable[[Manifest, Handle], Plugin]
Registry = Mapping[str, PluginFactory]
