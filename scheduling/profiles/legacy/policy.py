"""Policy files. One that 2015 could have read runs the classic algorithm; any other is translated to plugins."""

import re
from collections.abc import Collection, Iterator

from scheduling.engine.plugins.classic import labels, services
from scheduling.engine.plugins.classic.base import Predicate, Priority
from scheduling.engine.registry import in_tree_registry
from scheduling.engine.release import Release
from scheduling.kube.manifest import Manifest, section
from scheduling.profiles.decoding import INT32, WITHOUT_UNKNOWN, decode, invalid, quoted, raise_if_any
from scheduling.profiles.extenders.config import EXTENDER, problems_in_extenders
from scheduling.profiles.kube_config.schema import RESOURCES, SHAPE
from scheduling.profiles.legacy import classic, translation
from scheduling.profiles.resolution import ResolvedSpec

_CUSTOM_NAME = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,251}[a-zA-Z0-9]")
_LATER_FIELDS = {
    "extenders": [EXTENDER | {"enableHttps": bool, "httpTimeout": object}],
    "hardPodAffinitySymmetricWeight": INT32,
    "alwaysCheckAllPredicates": bool,
}
_PREDICATE_ARGUMENTS = {"serviceAffinity": {"labels": [str]}, "labelsPresence": {"labels": [str], "presence": bool}}
_PRIORITY_ARGUMENTS = {
    "serviceAntiAffinity": {"label": str},
    "labelPreference": {"label": str, "presence": bool},
    translation.RATIO: {"shape": SHAPE, "resources": RESOURCES},
}
_POLICY = {
    "apiVersion": str,
    "kind": str,
    "metadata": object,
    "predicates": [{"name": str, "order": INT32, "argument": _PREDICATE_ARGUMENTS}],
    "priorities": [{"name": str, "weight": INT32, "argument": _PRIORITY_ARGUMENTS}],
    **_LATER_FIELDS,
}


def resolve_policy(document: Manifest, release: Release, ignore_unknown: bool) -> ResolvedSpec:
    policy: Manifest = decode(document, _POLICY)
    later = list(_later_names(policy))
    unknown = list(_unknown_entries(policy))
    if not ignore_unknown:
        raise_if_any(_not_found(kind, name, path, bool(later)) for kind, name, path in unknown)
    raise_if_any(_problems(policy))
    missing = tuple(dict.fromkeys(name for _, name, _ in unknown))
    if later or not policy.keys() & {"predicates", "priorities"}:
        resolution = translation.translated(policy, release, later)
    else:
        predicates = {e["name"]: p for e in policy.get("predicates", ()) if (p := _predicate(e))}
        priorities = {e["name"]: (f, e["weight"]) for e in policy.get("priorities", ()) if (f := _priority(e))}
        resolution = classic.classic(predicates, priorities)
    return resolution.lacking(missing)


def is_classic(document: Manifest) -> bool:
    return document["kind"] == "Policy" and not any(_later_names(decode(document, _POLICY)))


def _predicate(entry: Manifest) -> Predicate | None:
    match entry.get("argument"):
        case {"serviceAffinity": argument}:
            return services.service_affinity(argument.get("labels", ()))
        case {"labelsPresence": argument}:
            presence = argument.get("presence", False)
            return labels.labels_presence([(label, presence) for label in argument.get("labels", ())])
    return classic.PREDICATES.get(entry["name"])


def _priority(entry: Manifest) -> Priority | None:
    match entry.get("argument"):
        case {"serviceAntiAffinity": argument}:
            return services.service_anti_affinity(argument.get("label", ""))
        case {"labelPreference": argument}:
            return labels.label_preference(argument.get("label", ""), argument.get("presence", False))
    return classic.PRIORITIES.get(entry["name"])


def _entries(policy: Manifest) -> Iterator[tuple[str, Manifest, str]]:
    for kind, field in (("predicate", "predicates"), ("priority", "priorities")):
        for index, entry in enumerate(policy.get(field, ())):
            yield kind, entry, f"{field}[{index}]"


def _known(kind: str) -> tuple[Collection[str], Collection[str]]:
    """Returns the built-in predicate or priority names of 2015, and those of Kubernetes 1.22."""
    if kind == "predicate":
        return classic.PREDICATES, translation.PREDICATES
    return classic.PRIORITIES, translation.PRIORITIES


def _later_names(policy: Manifest) -> Iterator[str]:
    for kind, entry, _ in _entries(policy):
        early, late = _known(kind)
        if translation.RATIO in section(entry, "argument"):
            yield translation.RATIO
        elif "argument" not in entry and entry.get("name") in late and entry["name"] not in early:
            yield entry["name"]
    yield from (field for field in _LATER_FIELDS if policy.get(field))


def _unknown_entries(policy: Manifest) -> Iterator[tuple[str, str, str]]:
    for kind, entry, path in _entries(policy):
        if "argument" not in entry and entry.get("name") and entry["name"] not in _known(kind)[1]:
            yield kind, entry["name"], path


def _not_found(kind: str, name: str, path: str, later: bool) -> str:
    early = f"Invalid configuration: {kind.title()} type not found for {name[:200]}"
    text = f"{kind} type not found for {quoted(name)}" if later else early
    return f"{path}.name: {text}; {WITHOUT_UNKNOWN}"


def _problems(policy: Manifest) -> Iterator[str]:
    # Weight 0 skips a priority. Were all skipped, every pod would fail, so that is refused at once.
    any_counts = any(entry.get("weight", 0) > 0 for entry in policy.get("priorities", ()))
    seen: dict[tuple[str, str], Manifest] = {}
    for kind, entry, path in _entries(policy):
        if not (name := entry.get("name", "")):
            yield f"{path}.name: Required value"
        elif "argument" in entry and not _CUSTOM_NAME.fullmatch(name):
            yield invalid(f"{path}.name", name, "must be letters, digits and inner dashes, two or more")
        elif "argument" in entry and name in in_tree_registry():
            yield f"{path}.name: a plugin named {name} already exists"
        elif seen.setdefault((kind, name), entry) != entry:
            yield f"{path}.name: Duplicate value: {quoted(name)}"
        if "argument" in entry and len(entry["argument"]) != 1:
            yield f"{path}.argument: Exactly 1 {kind} argument is required"
        if kind == "priority" and (entry.get("weight", -1) < 0 or not any_counts):
            yield f"{path}.weight: Priority {name[:200]} should have a positive weight applied to it"
        if ratio := section(entry, "argument").get(translation.RATIO):
            yield from translation.problems_in_ratio(ratio, f"{path}.argument.{translation.RATIO}")
        elif ratio is not None:
            yield f"{path}.argument.{translation.RATIO}.shape: Required value"
    if not 0 <= (weight := policy.get("hardPodAffinitySymmetricWeight", 0)) <= 100:
        yield invalid("hardPodAffinitySymmetricWeight", weight, "not in valid range [0-100]")
    yield from problems_in_extenders(policy.get("extenders", ()))
