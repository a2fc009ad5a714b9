"""What the API server adds to a new object, as far as a scheduler sees it."""

import msgspec

from scheduling.controllers.pod_admission import admit_pod
from scheduling.kube.errors import InputError, Warn
from scheduling.kube.kinds import kind_of
from scheduling.kube.kinds.kind import Lookup
from scheduling.kube.manifest import Manifest, group_of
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
    except FieldError as error:
        raise InputError(f"{title(manifest)}: {error}") from None
    return admitted
