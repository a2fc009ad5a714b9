"""A pod's rules about where it goes: node affinity, pod affinity and topology spread."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from scheduling.kube.manifest import Manifest, section
from scheduling.kube.selectors import NodeTerm, Selector, node_terms

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeRules(Struct, frozen=True, cache_hash=True):
    """A pod's `nodeSelector` and required node affinity. A node must match both."""

    selector: Selector = Selector()
    terms: tuple[NodeTerm, ...] | None = None

    @classmethod
    def parse(cls, node_selector: Mapping[str, str], node_affinity: Manifest) -> "NodeRules":
        if not node_selector and not node_affinity:
            return cls()
        return cls(Selector.of_labels(node_selector), node_terms(node_affinity.get(REQUIRED)))

    def __bool__(self) -> bool:
        return bool(self.selector.requirements) or self.terms is not None

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return self.selector.matches(labels) and (
            self.terms is None or any(term.matches(name, labels) for term in self.terms)
        )


class NodePreference(Struct, frozen=True, cache_hash=True):
    weight: int
    term: NodeTerm


class AffinityTerm(Struct, frozen=True, cache_hash=True):
    anti: bool
    weight: int | None  # None for a required term
    topology_key: str
    selector: Selector | None
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        selector = self.namespace_selector
        return namespace in self.namespaces or (selector is not None and selector.matches(namespace_labels))


class SpreadConstraint(Struct, frozen=True, cache_hash=True):
    topology_key: str
    max_skew: int
    hard: bool
    selector: Selector | None
    match_label_keys: tuple[str, ...]
    min_domains: int
    honors_node_affinity: bool
    honors_taints: bool

    @classmethod
    def parse(cls, manifest: Manifest) -> "SpreadConstraint":
        return cls(
            topology_key=manifest.get("topologyKey", ""),
            max_skew=manifest.get("maxSkew", 1),
            hard=manifest.get("whenUnsatisfiable") != "ScheduleAnyway",
            selector=Selector.parse(manifest.get("labelSelector")),
            match_label_keys=tuple(manifest.get("matchLabelKeys", ())),
            min_domains=manifest.get("minDomains", 1),
            honors_node_affinity=manifest.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=manifest.get("nodeTaintsPolicy") == "Honor",
        )


def node_preferences(node_affinity: Manifest) -> tuple[NodePreference, ...]:
    return tuple(
        NodePreference(entry.get("weight", 0), NodeTerm.parse(section(entry, "preference")))
        for entry in node_affinity.get(PREFERRED, ())
    )


def affinity_terms(affinity: Manifest, own_namespace: str) -> Iterator[AffinityTerm]:
    def parse(term: Manifest, anti: bool, weight: int | None) -> AffinityTerm:
        namespace_selector = Selector.parse(term.get("namespaceSelector"))
        namespaces = term.get("namespaces") or ([own_namespace] if namespace_selector is None else [])
        selector = Selector.parse(term.get("labelSelector"))
        return AffinityTerm(
            anti, weight, term.get("topologyKey", ""), selector, frozenset(namespaces), namespace_selector
        )

    for field, anti in (("podAffinity", False), ("podAntiAffinity", True)):
        rules = section(affinity, field)
        yield from (parse(term, anti, None) for term in rules.get(REQUIRED, ()))
        for entry in rules.get(PREFERRED, ()):
            yield parse(section(entry, "podAffinityTerm"), anti, entry.get("weight", 0))


def affinity_terms_in(spec: Manifest) -> Iterator[Manifest]:
    """Yields a pod spec's affinity and anti-affinity terms, as they are written."""
    for side in ("podAffinity", "podAntiAffinity"):
        rules = section(spec, "affinity", side)
        yield from rules.get(REQUIRED, ())
        yield from (entry["podAffinityTerm"] for entry in rules.get(PREFERRED, ()))
