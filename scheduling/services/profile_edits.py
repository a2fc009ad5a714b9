"""Storing, assigning and deleting profiles. A cluster whose scheduler changes has its pending pods explained again."""

import re
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction

from scheduling.engine.release import LATEST_PATCHES, NEWEST_VERIFIED, Release, release_for
from scheduling.intake import read_documents
from scheduling.kube.errors import InputError
from scheduling.kube.manifest import Manifest
from scheduling.models import Cluster, ProfileAssignment, ProfileVersion, StoredProfile
from scheduling.profiles import SchedulerSpec, resolve
from scheduling.profiles.extenders.config import EXTENDER
from scheduling.profiles.kube_config.schema import ARGS
from scheduling.services import clusters, profiles
from scheduling.services.run_kinds import explain
from scheduling.services.runs import queue
from scheduling.services.stored_text import stored_text

LONGEST_TEXT = 256 * 2**10
_UNREAD_FIELDS = ("clientConnection", "leaderElection", "metadata")
_URL_FIELDS = ("urlPrefix", *(field for field in EXTENDER if field.endswith("Verb")))


@dataclass(frozen=True, slots=True)
class ProfileDraft:
    text: str = ""
    algorithm: str | None = None
    ignore_unknown_plugins: bool = False
    note: str = ""


def check(draft: ProfileDraft, name: str = "") -> tuple[SchedulerSpec, Release]:
    """Returns the spec to store and a release that accepts it. Every cluster that runs the profile must accept it."""
    spec, running = _spec_of(draft), _clusters_running(name)
    releases = [_release_accepting(spec, cluster) for cluster in running] or [newest_release_accepting(spec)]
    return _trimmed(spec, releases[0]), releases[0]


def newest_release_accepting(spec: SchedulerSpec) -> Release:
    errors = []
    for minor in range(NEWEST_VERIFIED, min(LATEST_PATCHES) - 1, -1):
        try:
            resolve(spec, release := release_for(f"1.{minor}"))
        except InputError as error:
            errors.append(error)
        else:
            return release
    raise errors[0]


def save(name: str, draft: ProfileDraft, *, based_on: int | None = None, user: str = "") -> ProfileVersion:
    """Saves a new version, unless nothing changed. `based_on` is the edited version, or 0 for a new profile."""
    try:
        StoredProfile(name=name).clean_fields()
    except ValidationError as error:
        raise InputError(f"name: {error.messages[0]}") from None
    spec, _ = check(draft, name)
    text = stored_text(spec.document, draft.text) if spec.document else ""
    with transaction.atomic():
        profile, _ = StoredProfile.objects.select_for_update().get_or_create(name=name)
        if based_on == 0 and profile.version:
            raise InputError(f"A profile named {name} already exists.")
        if based_on not in (None, profile.version):
            raise StaleEditError(name, profile.version)
        current = profiles.version_of(name)
        if current and current.text == text and current.spec == _stamped(spec, profile):
            return current
        profile.version += 1
        profile.save(update_fields=["version"])
        version = profile.versions.create(
            number=profile.version, text=text, spec=_stamped(spec, profile), note=draft.note, author=user[:150]
        )
    _explain_again(_clusters_running(name), user)
    return version


class StaleEditError(InputError):
    def __init__(self, name: str, current: int) -> None:
        what = f"Version {current} of {name} was saved" if current else f"{name} was deleted"
        super().__init__(f"{what} after you began editing, so yours was not saved.")
        self.current = current


def assign(cluster: Cluster, name: str | None, *, user: str = "") -> None:
    """Assigns a profile to the cluster. None goes back to kube-scheduler's default profile."""
    before = profiles.assigned_to(cluster)
    if name is None:
        ProfileAssignment.objects.filter(cluster=cluster).delete()
    else:
        _release_accepting(profiles.spec_named(name), cluster)
        profile = StoredProfile.objects.get(name=name)
        ProfileAssignment.objects.update_or_create(cluster=cluster, defaults={"profile": profile})
    if profiles.assigned_to(cluster) != before:
        _explain_again([cluster], user)


def delete(name: str) -> None:
    if running := _clusters_running(name):
        names = ", ".join(cluster.name for cluster in running)
        raise InputError(f"{name} is assigned to {names}. Assign another profile there first.")
    StoredProfile.objects.filter(name=name).delete()


def _spec_of(draft: ProfileDraft) -> SchedulerSpec:
    if len(draft.text) > LONGEST_TEXT:
        raise InputError(f"The configuration is longer than {LONGEST_TEXT // 2**10} KiB.")
    documents = read_documents(draft.text.encode(errors="replace"), "the configuration") if draft.text.strip() else []
    if not documents and (draft.text.strip() or not draft.algorithm):
        raise InputError("Give a KubeSchedulerConfiguration or a Policy, in YAML or JSON, or choose an algorithm.")
    if any(map(_holds_a_secret, documents)):
        raise InputError("The text holds a Secret, which has no place in a profile. Remove it.")
    document = documents[0] if len(documents) == 1 else documents or None
    spec = SchedulerSpec.of(document, draft.algorithm, draft.ignore_unknown_plugins)
    if "\0" in draft.text or rb"\u0000" in msgspec.json.encode(spec):
        raise InputError("The configuration holds a NUL character.")
    _refuse_secrets(spec)
    return spec


def _holds_a_secret(document: object) -> bool:
    match document:
        case {"kind": "Secret"}:
            return True
        case {"items": list(items)} | list(items):
            return any(map(_holds_a_secret, items))
    return False


def _trimmed(spec: SchedulerSpec, release: Release) -> SchedulerSpec:
    """Leaves out the parts that may hold anything and that nothing here reads, such as another plugin's token."""
    if spec.document is None:
        return spec
    document = {field: deepcopy(value) for field, value in spec.document.items() if field not in _UNREAD_FIELDS}
    reading_args = {*ARGS, *resolve(spec, release).plugins}
    for profile in document.get("profiles") or ():
        for entry in profile.get("pluginConfig") or ():
            if entry.get("name") not in reading_args:
                entry.pop("args", None)
    return replace(spec, document=document)


def _refuse_secrets(spec: SchedulerSpec) -> None:
    """Refuses an extender's password or private key. It would not work without them, so they cannot be dropped."""
    extenders = (spec.document or {}).get("extenders")
    for index, extender in enumerate(extenders if isinstance(extenders, list) else ()):
        for field, value in extender.items() if isinstance(extender, dict) else ():
            if field in _URL_FIELDS and re.search("[@?]", str(value)):
                raise InputError(f"extenders[{index}].{field}: Forbidden: a user name, password or query is not stored")
            if field == "tlsConfig" and isinstance(value, dict) and (holder := _field_with_a_key(value)):
                raise InputError(
                    f"extenders[{index}].tlsConfig.{holder}: Forbidden: a private key is not stored; "
                    "remove it, and set SCHEDVIZ_EXTENDER_KEY_FILE on the server"
                )


def _field_with_a_key(tls: Manifest) -> str:
    """Returns the field that holds a private key, if any. A certificate often shares a PEM file with its key."""
    for field in ("certData", "caData"):
        with suppress(ValueError):
            if "PRIVATE KEY" in (text := str(tls.get(field))) or b"PRIVATE KEY" in b64decode(text):
                return field
    return "keyData" if tls.get("keyData") else ""


def _stamped(spec: SchedulerSpec, profile: StoredProfile) -> dict[str, object]:
    return replace(spec, stored_as=profile.name, version=profile.version).to_json()


def _clusters_running(name: str) -> list[Cluster]:
    assignments = ProfileAssignment.objects.filter(profile__name=name).select_related("cluster")
    return [assignment.cluster for assignment in assignments.order_by("cluster__name")]


def _release_accepting(spec: SchedulerSpec, cluster: Cluster) -> Release:
    release = clusters.release_of(cluster).release
    try:
        resolve(spec, release)
    except InputError as error:
        raise InputError(f"On {cluster.name} (Kubernetes {release.version}): {error}") from None
    return release


def _explain_again(changed: Sequence[Cluster], user: str) -> None:
    for cluster in changed:
        if cluster.revision:
            with suppress(queue.TooManyRuns):  # the change stands, and counts from the cluster's next run
                explain.submit_explanation(cluster, user=user)
