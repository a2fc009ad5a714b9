"""Changes to what admits pods or what they refer to: quotas, LimitRanges, classes and claims."""

from collections.abc import Iterator

from scheduling.controllers.pod_making import CLAIM
from scheduling.kube.manifest import Resource
from scheduling.kube.quantity import amount
from scheduling.replay.root_causes.backlog import Backlog
from scheduling.replay.root_causes.suspects import RecentHistory, Suspect
from scheduling.text.references import Text

LIMITING_KINDS = ("ResourceQuota", "LimitRange")  # these do harm by being created or changed
NEEDED_KINDS = ("PriorityClass", "RuntimeClass", "StorageClass", "DeviceClass", CLAIM)  # and these by being deleted


def policy_suspects(history: RecentHistory, backlog: Backlog) -> Iterator[Suspect]:
    latest = {(found.kind, found.key): edit for edit in history.resources if (found := edit.after or edit.before)}
    refusing = {ref.namespace for ref in backlog.missing}
    claims = {f"{pod.namespace}/{use.name}" for pod in backlog.pods for use in pod.shape.claims}
    for (kind, key), edit in latest.items():
        namespace, _, name = key.rpartition("/")
        old, now = edit.before, backlog.snapshot.get(kind, name, namespace)
        if kind in NEEDED_KINDS and old and not now and (kind != CLAIM or key in claims):
            revived = old.patched({"metadata": {"deletionTimestamp": None}})
            yield Suspect(edit.told(Text(f"{kind} ", old, " was deleted"), [old]), put=[revived])
        elif kind in LIMITING_KINDS and now and namespace in refusing:
            change = edit.told(Text(f"{kind} ", now, f" was {_verb(old, now)}"), [now])
            yield Suspect(change, put=[_as_before(old, now)]) if old else Suspect(change, remove=[now])


def _verb(old: Resource | None, now: Resource) -> str:
    if old is None:
        return "created"
    had, has = old.spec.get("hard", {}), now.spec.get("hard", {})
    return "lowered" if any(amount(key, has[key]) < amount(key, had[key]) for key in had.keys() & has) else "changed"


def _as_before(old: Resource, now: Resource) -> Resource:
    """A quota keeps what is used now."""
    status = {"status": now.status | {"hard": old.spec.get("hard", {})}} if now.status else {}
    return Resource.parse(now.manifest | {"spec": old.spec} | status)
