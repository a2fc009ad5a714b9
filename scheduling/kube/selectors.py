"""Label selectors and node selector terms, as hashable values."""

import re
from collections.abc import Mapping

from msgspec import Struct

from scheduling.kube.manifest import Manifest

NODE_NAME_FIELD = "metadata.name"
_INTEGER = re.compile(r"[+-]?\d{1,63}", re.A)  # as long as a label, since zeros may lead


class Requirement(Struct, frozen=True, order=True, cache_hash=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def parse(cls, manifest: Manifest) -> "Requirement":
        return cls(manifest.get("key", ""), manifest.get("operator", ""), tuple(manifest.get("values", ())))

    @property
    def well_formed(self) -> bool:
        if self.operator in ("In", "NotIn"):
            return bool(self.values)
        if self.operator in ("Gt", "Lt"):
            return len(self.values) == 1 and _integer(self.values[0]) is not None
        return self.operator in ("Exists", "DoesNotExist") and not self.values

    def accepts(self, value: str | None) -> bool:
        """Returns whether a label's value meets this requirement. None means that the label is absent."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number = None if value is None else _integer(value)
        if number is None or not self.well_formed:
            return False
        return number > int(self.values[0]) if self.operator == "Gt" else number < int(self.values[0])

    def __str__(self) -> str:
        """Formats the requirement in kubectl's selector syntax."""
        match self.operator, self.values:
            case "Exists", _:
                return self.key
            case "DoesNotExist", _:
                return f"!{self.key}"
            case "In" | "NotIn" | "Gt" | "Lt", (value,):
                return self.key + {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[self.operator] + value
        return f"{self.key} {self.operator.lower()} ({', '.join(self.values)})"


class Selector(Struct, frozen=True, cache_hash=True):
    """A label selector. All requirements must hold, so an empty one matches everything. A null selector is None."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, manifest: Manifest | None) -> "Selector | None":
        if manifest is None:
            return None
        expressions = Selector(tuple(map(Requirement.parse, manifest.get("matchExpressions", ()))))
        return cls.of_labels(manifest.get("matchLabels", {})) & expressions

    @classmethod
    def of_labels(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.accepts(labels.get(requirement.key)) for requirement in self.requirements)

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(sorted({*self.requirements, *other.requirements})))

    def __str__(self) -> str:
        return ", ".join(map(str, self.requirements)) or "{}"


class NodeTerm(Struct, frozen=True, cache_hash=True):
    """One of the alternatives of a node selector."""

    expressions: tuple[Requirement, ...] = ()
    fields: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, manifest: Manifest) -> "NodeTerm":
        return cls(
            tuple(map(Requirement.parse, manifest.get("matchExpressions", ()))),
            tuple(map(Requirement.parse, manifest.get("matchFields", ()))),
        )

    @property
    def usable(self) -> bool:
        """Returns whether the term is non-empty and well formed. Otherwise it matches no node."""
        return (
            bool(self.expressions or self.fields)
            and all(expression.well_formed for expression in self.expressions)
            and all(field.operator in ("In", "NotIn") and len(field.values) == 1 for field in self.fields)
        )

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            self.usable
            and Selector(self.expressions).matches(labels)
            and all(field.accepts(name if field.key == NODE_NAME_FIELD else "") for field in self.fields)
        )

    def __str__(self) -> str:
        return ", ".join(map(str, self.expressions + self.fields)) or "{}"


def node_terms(node_selector: Manifest | None) -> tuple[NodeTerm, ...] | None:
    """Returns a node selector's terms, or None if there is no selector. An empty tuple matches no node."""
    return None if node_selector is None else tuple(map(NodeTerm.parse, node_selector.get("nodeSelectorTerms", ())))


def _integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None
