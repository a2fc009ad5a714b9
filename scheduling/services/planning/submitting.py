"""Checking a question as far as that needs no snapshot, and queueing it. The options are `judging.Options`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from django.conf import settings

from scheduling.autoscale.expanders.chain import check_names
from scheduling.autoscale.groups_file import groups_document, read_groups
from scheduling.autoscale.limits import Limits
from scheduling.engine.release import release_for
from scheduling.intake import Source, load, read_document
from scheduling.kube.errors import InputError, Warn
from scheduling.models import Cluster, Run
from scheduling.services import inventory, runs
from scheduling.services.judging import Options, freeze, setup_in
from scheduling.services.stored_text import stored_text
from scheduling.whatif.capacity import DEFAULT_LIMIT
from scheduling.whatif.changes import Change, checked_changes

GROUPS_SOURCE = "the node groups"
_MOST_MANIFESTS = 5000


def submit_what_if(
    cluster: Cluster, *, manifests: str = "", changes: Sequence[Change] = (), user: str = "", **options: Any
) -> Run:
    if not manifests.strip() and not changes:
        raise InputError("a what-if needs a change or a manifest")
    return runs.submit("what-if", cluster, _question(cluster, manifests, changes, options), user=user)


def submit_capacity(
    cluster: Cluster,
    *,
    pod: str = "",
    workload: str = "",
    limit: int = DEFAULT_LIMIT,
    manifests: str = "",
    changes: Sequence[Change] = (),
    user: str = "",
    **options: Any,
) -> Run:
    if not (pod or workload or manifests.strip()):
        raise InputError("say which pod or workload to count, or give its manifest")
    own = {"pod": pod, "workload": workload, "limit": limit}
    return runs.submit("capacity", cluster, _question(cluster, manifests, changes, options) | own, user=user)


def submit_scale_up(
    cluster: Cluster,
    *,
    expanders: Sequence[str] = (),
    node_groups: str = "",
    limits: Limits | None = None,
    manifests: str = "",
    user: str = "",
    **options: Any,
) -> Run:
    check_names(expanders)
    if "grpc" in expanders and not settings.GRPC_EXPANDER_URL:
        raise InputError("this server allows no grpc expander; its operator names one in SCHEDVIZ_GRPC_EXPANDER_URL")
    remarks: list[str] = []
    groups = _trimmed_groups(node_groups, remarks.append)
    asked = _question(cluster, manifests, (), options)
    asked["warnings"] += remarks
    own = {"expanders": list(expanders), "node_groups": groups, "limits": asdict(limits or Limits())}
    return runs.submit("scale-up", cluster, asked | own, user=user)


def with_trimmed_groups(parameters: dict[str, Any]) -> dict[str, Any]:
    """A stored scale-up's parameters as they would be stored today. Earlier releases kept the text as it was typed."""
    try:
        return parameters | {"node_groups": _trimmed_groups(parameters["node_groups"])}
    except InputError:  # this release is stricter than the one that took it
        return parameters | {"node_groups": "groups: []\n"}


def _trimmed_groups(text: str, warn: Warn | None = None) -> str:
    """A node-groups file without its comments, and without the fields that a plan does not read."""
    if not text.strip():
        return ""
    groups = read_groups(read_document(text.encode(), GROUPS_SOURCE, warn), GROUPS_SOURCE)
    return stored_text(groups_document(groups), text)


def _question(cluster: Cluster, manifests: str, changes: Sequence[Change], options: dict[str, Any]) -> dict[str, Any]:
    """Manifests are kept trimmed, so their environment values and Secrets never reach the database."""
    frozen = freeze(cluster, Options(**options))
    asked: dict[str, Any] = {
        "changes": [list(change) for change in checked_changes(changes)],
        "manifests": [],
        "warnings": [],
    }
    if manifests.strip():
        source = Source.of_bytes("the manifests", manifests.encode())
        export = load(
            [source],
            known=lambda kind: inventory.resources(cluster, frozen["revision"], kind),
            label_keys=lambda _: release_for(setup_in(frozen).release).affinity_label_keys,
        )
        if len(export.objects) > _MOST_MANIFESTS:
            raise InputError(f"the manifests hold more than {_MOST_MANIFESTS:,} objects; import an export instead")
        asked |= {"manifests": [found.manifest for found in export.objects], "warnings": export.warnings}
    return frozen | asked
