"""An extender's entry in a configuration."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from scheduling.engine.demand import is_extended
from scheduling.engine.profile import Profile
from scheduling.kube.manifest import Manifest, section
from scheduling.profiles.decoding import INT64, invalid, seconds
from scheduling.profiles.names import is_qualified_name

VERBS = ("filter", "prioritize", "preempt")  # bind is never called
MOST_EXTENDERS = 20
# Scores are int64, as upstream's are, and must not wrap.
_HEAVIEST = 2**31
_DEFAULT_TIMEOUT = 5.0
_CREDENTIALS = re.compile(r"(?<=//)(?:[^/:]*:(?!\d*(?:/|$)).*|[^/]*)@")  # a password may hold an unescaped slash
EXTENDER = {
    "urlPrefix": str,
    **{f"{verb}Verb": str for verb in (*VERBS, "bind")},
    "weight": INT64,
    "enableHTTPS": bool,
    "tlsConfig": {
        "insecure": bool,
        "serverName": str,
        **{f"{part}{form}": str for part in ("cert", "key", "ca") for form in ("File", "Data")},
    },
    "httpTimeout": str,
    "nodeCacheCapable": bool,
    "managedResources": [{"name": str, "ignoredByScheduler": bool}],
    "ignorable": bool,
}


@dataclass(frozen=True, slots=True)
class ExtenderConfig:
    name: str  # shown as its plugin name in the matrix
    urls: Mapping[str, str]  # by verb
    weight: int
    enable_https: bool
    tls: Manifest
    timeout_seconds: float
    node_cache_capable: bool
    managed_resources: Mapping[str, bool]  # whether NodeResourcesFit leaves each to the extender
    ignorable: bool


def extender_configs(entries: Sequence[Manifest]) -> list[ExtenderConfig]:
    configs, seen = [], Counter[str]()
    for index, entry in enumerate(entries):
        prefix = entry.get("urlPrefix", "").rstrip("/")
        name = without_credentials(prefix)
        seen[name] += 1
        config = ExtenderConfig(
            name=name if seen[name] == 1 else f"{name} ({seen[name]})",
            urls={verb: f"{prefix}/{path}" for verb in VERBS if (path := entry.get(f"{verb}Verb"))},
            weight=entry.get("weight", 0),
            enable_https=entry.get("enableHTTPS", False),
            tls=section(entry, "tlsConfig"),
            timeout_seconds=seconds(entry.get("httpTimeout", "0"), f"extenders[{index}].httpTimeout")
            or _DEFAULT_TIMEOUT,
            node_cache_capable=entry.get("nodeCacheCapable", False),
            managed_resources={
                resource["name"]: resource.get("ignoredByScheduler", False)
                for resource in entry.get("managedResources", ())
            },
            ignorable=entry.get("ignorable", False),
        )
        configs.append(config)
    return configs


def without_credentials(url: str) -> str:
    return _CREDENTIALS.sub("", url, count=1)


def with_ignored_resources(profile: Profile, extenders: Sequence[ExtenderConfig]) -> Profile:
    """Returns the profile with `ignoredResources` replaced by those that extenders manage, as upstream does."""
    ignored = [name for extender in extenders for name, ignore in extender.managed_resources.items() if ignore]
    if not ignored:
        return profile
    fit = {**profile.args.get("NodeResourcesFit", {}), "ignoredResources": ignored}
    return replace(profile, args={**profile.args, "NodeResourcesFit": fit})


def problems_in_extenders(entries: Sequence[Manifest]) -> Iterator[str]:
    if len(entries) > MOST_EXTENDERS:
        yield f"extenders: Too many: {len(entries)}: must have at most {MOST_EXTENDERS} items"
    managed = set()
    for index, entry in enumerate(entries):
        path, weight = f"extenders[{index}]", entry.get("weight", 0)
        if not entry.get("urlPrefix"):
            yield f"{path}.urlPrefix: Required value"
        if entry.get("prioritizeVerb") and weight <= 0:
            yield invalid(f"{path}.weight", weight, "must have a positive weight applied to it")
        elif weight >= _HEAVIEST:
            yield invalid(f"{path}.weight", weight, f"must be less than {_HEAVIEST}")
        for position, resource in enumerate(entry.get("managedResources", ())):
            at, name = f"{path}.managedResources[{position}].name", resource.get("name", "")
            if not (is_extended(name) and is_qualified_name(name)) or name.startswith("requests."):
                yield invalid(at, name, "is an invalid extended resource name")
            if name in managed:
                yield invalid(at, name, "duplicate extender managed resource name")
            managed.add(name)
    if (binders := sum(bool(entry.get("bindVerb")) for entry in entries)) > 1:
        yield invalid(
            "extenders", f"found {binders} extenders implementing bind", "only one extender can implement bind"
        )
