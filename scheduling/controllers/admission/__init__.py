"""What the API server adds to a new object, and what it refuses."""

from collections.abc import Iterator

import msgspec

from scheduling.controllers.admission.limit_ranges import range_refusals
from scheduling.controllers.admission.pod_defaults import admit_pod
from scheduling.controllers.admission.quotas import QUOTA, quota_refusals
from scheduling.controllers.admission.refusal import Refusal, Refused, RefusedField
from scheduling.engine.snapshot import Snapshot
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.kinds import kind_of
from scheduling.kube.kinds.kind import Lookup
from scheduling.kube.manifest import Manifest, Resource, group_of
from scheduling.kube.pod import Pod
from scheduling.kube.schema.fields import FieldError
from scheduling.kube.trimming import title


def admit(manifest: Manifest, lookup: Lookup, warn: Warn | None = None, *, label_keys: bool = True) -> Manifest:
    """Returns a trimmed manifest as the API server would store it. Raises InputError if it would be refused.
    `label_keys` says whether the release supports matchLabelKeys in affinity terms."""
    # Through JSON, since a deep copy would keep two containers sharing what a caller gave to both.
    admitted: Manifest = msgspec.json.decode(msgspec.json.encode(manifest))
    try:
        if manifest["kind"] == "Pod":
            admit_pod(admitted, lookup, lambda text: warn(f"{title(manifest)}: {text}") if warn else None, label_keys)
        elif (kind := kind_of(group_of(manifest.get("apiVersion")), manifest["kind"])) and kind.set_defaults:
            kind.set_defaults(admitted, lookup)
    except RefusedField as error:
        raise Refused(error.refusal, f"{title(manifest)}: {error}") from None
    except FieldError as error:
        raise InputError(f"{title(manifest)}: {error}") from None
    return admitted


def policy_refusals(new: Pod | Resource, snapshot: Snapshot) -> Iterator[Refusal]:
    """Yields what its namespace's LimitRanges, or else its quotas, say against a defaulted pod or claim."""
    spec = new.shape.spec if isinstance(new, Pod) else new.spec
    ranges = list(range_refusals(new.kind, spec, snapshot.all("LimitRange", new.namespace)))
    yield from ranges or quota_refusals(new, snapshot.all(QUOTA, new.namespace))
