"""What an imported state lacks, and which of its objects come from an earlier export than the latest."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from django.db.models import Exists, Q
from msgspec import Struct, convert

from scheduling.diagnosis.partial_input import Omission, partial_notice
from scheduling.engine.attempt import Attempt
from scheduling.kube.kinds import KINDS, kinds_read_by
from scheduling.kube.objects import KubeObject
from scheduling.models import Cluster, Import, Revision
from scheduling.models.visibility import is_limited, is_visible
from scheduling.text.words import counted, listing

_NAMES_KEPT = 3
_KINDS_NAMED = 4
_LEADING_KINDS = ("Node", "Pod", "PodDisruptionBudget", *kinds_read_by("volumes", "devices"))


class CarriedOver(Struct, frozen=True):
    """The objects of one kind and namespace that the latest export did not list."""

    kind: str
    namespace: str
    count: int
    keys: list[str]  # the first few
    exported_at: datetime


class Caveats(Struct, frozen=True):
    """This is stored, so its names are fixed."""

    omissions: list[Omission] = []
    carried_over: list[CarriedOver] = []
    superseded_at: datetime | None = None  # the time of the newer data that this export replaced
    listed: list[str] = []  # the kinds that are known to have been exported, even if there are none
    has_holds: bool = False  # its nodes and pods were stored with the annotations and volumes that keep a node

    @property
    def partial(self) -> str:
        if self.omissions and is_limited():  # the evidence tells of other namespaces
            return "The input looks partial, so these answers may be wrong."
        return partial_notice(self.omissions)

    @property
    def notices(self) -> list[str]:
        """For an answer that rests on the whole cluster."""
        return self._notices(self.carried_over)

    def about(self, attempt: Attempt) -> list[str]:
        """Names only the carried-over objects that the attempt read."""
        shape, kinds = attempt.pod.shape, {"Node", "Pod"}
        kinds.update(kinds_read_by("volumes") if shape.claims else ())
        kinds.update(kinds_read_by("devices") if shape.spec.get("resourceClaims") else ())
        kinds.update(["PodDisruptionBudget"] if attempt.preemption else ())
        kinds.update(["Namespace"] if any(term.namespace_selector for term in shape.affinity_terms) else ())
        own = ("PersistentVolumeClaim", "ResourceClaim", "ResourceClaimTemplate")
        read = (part for part in self.carried_over if part.kind in kinds)
        return self._notices([part for part in read if part.kind not in own or part.namespace == shape.namespace])

    def _notices(self, carried: Collection[CarriedOver]) -> list[str]:
        older = self.superseded_at and (
            f"This export is older than the data of {self.superseded_at:%Y-%m-%d %H:%M:%S} UTC that it replaced."
        )
        visible = [part for part in carried if not part.namespace or is_visible(part.namespace)]
        return [notice for notice in (self.partial, older, _carried_notice(visible)) if notice]


def caveats_at(cluster: Cluster, revision: int) -> Caveats:
    """Returns the caveats of an imported revision. One that a watcher recorded has none."""
    stored = Import.objects.filter(cluster=cluster, revision=revision).order_by("-id").values_list("caveats").first()
    return convert(stored[0], Caveats) if stored else Caveats()


def has_holds_at(cluster: Cluster, revision: int) -> bool:
    """Returns whether a revision shows what keeps a node in place. Imports before 0.5.0 trimmed that away."""
    if not Revision.objects.filter(cluster=cluster, number=revision, source="import").exists() or cluster.demo:
        return True
    # A saved watch stream makes several revisions, and its import is that of the last.
    imports = Import.objects.filter(cluster=cluster, revision__gte=revision).order_by("revision", "-id")
    own = imports.filter(Q(revision=revision) | Q(before__revision__lt=revision))
    return convert(own.values_list("caveats", flat=True).first() or {}, Caveats).has_holds


def kinds_listed_at(cluster: Cluster, revision: int) -> Collection[str]:
    """Returns the kinds that are known to have been read, of which the revision may have no object."""
    if cluster.demo:
        return KINDS
    imported = Revision.objects.filter(cluster=cluster, number=revision).exclude(source="watch")
    watched = Cluster.objects.filter(~Exists(imported), id=cluster.id)
    if cluster.watched and revision and (problems := watched.values_list("watch__problems").first()):
        return [name for name, kind in KINDS.items() if kind.plural not in (problems[0] or ())]
    return caveats_at(cluster, revision).listed


def carried_over(objects: Iterable[KubeObject], earlier: Caveats, exported_at: datetime) -> list[CarriedOver]:
    """Groups the stored objects that an export left as they were. `exported_at` is that of the export before it."""
    keys = defaultdict(list)
    for obj in (obj for obj in objects if obj.kind != "Event"):  # each is shown with its own age
        keys[obj.kind, obj.namespace].append(obj.key)
    times = {(part.kind, part.namespace): part.exported_at for part in earlier.carried_over}
    return [
        CarriedOver(*scope, len(found), sorted(found)[:_NAMES_KEPT], times.get(scope, exported_at))
        for scope, found in sorted(keys.items())
    ]


def _carried_notice(carried: Collection[CarriedOver]) -> str:
    by_kind = defaultdict(list)
    for part in sorted(carried, key=lambda part: (*_LEADING_KINDS, part.kind).index(part.kind)):
        by_kind[part.kind].append(part)
    named = []
    for kind, parts in by_kind.items():
        keys, count = [key for part in parts for key in part.keys], sum(part.count for part in parts)
        plural = KINDS[kind].plural
        named.append(f"{kind} {listing(keys)}" if count <= _NAMES_KEPT else counted(count, plural, plural))
    if not named:
        return ""
    if len(named) > _KINDS_NAMED + 1:
        named[_KINDS_NAMED:] = [f"and {len(named) - _KINDS_NAMED} more kinds"]
    since = min(part.exported_at for part in carried)
    return (
        f"Carried over from an earlier export, of {since:%Y-%m-%d %H:%M:%S} UTC, and perhaps changed or gone since: "
        f"{'; '.join(named)}."
    )
