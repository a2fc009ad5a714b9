"""The filters of the lists. Pages and the API share them."""

from collections.abc import Mapping
from datetime import UTC
from types import MappingProxyType
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet, Subquery
from django_filters import rest_framework as filters
from django_filters.fields import IsoDateTimeField
from drf_spectacular.utils import extend_schema_field
from rest_framework.fields import BooleanField

from scheduling.audit.documents import IMPACTS, SCENARIOS
from scheduling.diagnosis.workloads.documents import HEALTHS, STAGE_WORDS
from scheduling.kube.node_states import NODE_STATES, OUT_OF_SERVICE
from scheduling.models import Cluster, Run, StoredAttempt
from scheduling.services.archive import Selection
from scheduling.services.archive.writing import OF_EVERY_BINDING
from scheduling.services.attempts import AttemptListing
from scheduling.services.dashboard.search import named
from scheduling.services.inventory import PENDING, node_ids_by_state

AnyRows = QuerySet[Any]
NONE = "(none)"  # asks for the rows without a pool, a zone or a workload. No Kubernetes name or label has brackets.
# What a node's `state` can ask for.
NODE_STATE_CHOICES = MappingProxyType({**{state: (state,) for state in NODE_STATES}, "out-of-service": OUT_OF_SERVICE})


def filtered(filter_set: Any, asked: Mapping[str, Any], rows: AnyRows) -> AnyRows:
    """Filters a page's rows. A value that the API would refuse matches nothing."""
    bound = filter_set(asked, rows)
    return bound.qs if bound.is_valid() else rows.none()


def _named(rows: AnyRows, _: str, text: str) -> AnyRows:
    return named(rows, text)


def _equal_or_none(rows: AnyRows, field: str, value: str) -> AnyRows:
    return rows.filter(**{field: "" if value == NONE else value})


def _in_node_state(rows: AnyRows, _: str, asked: str) -> AnyRows:
    ids = node_ids_by_state(rows)
    return rows.filter(id__in={id_ for state in NODE_STATE_CHOICES[asked] for id_ in ids.get(state, ())})


def _of_pod(rows: AnyRows, _: str, key: str) -> AnyRows:
    return rows.filter(**_pod_named(key))


def _pod_named(key: str) -> dict[str, str]:
    namespace, _, name = key.rpartition("/")
    return {"namespace": namespace or "default", "name": name}


class _TimeField(IsoDateTimeField):
    def to_python(self, value: Any) -> Any:
        try:
            return (time := super().to_python(value)) and time.astimezone(UTC)
        except OverflowError:
            raise ValidationError("That time is out of range.") from None


class _TimeFilter(filters.IsoDateTimeFilter):
    field_class = _TimeField


def _flag(**options: Any) -> Any:
    """Returns a true-or-false filter that refuses other words, which django-filter's own would ignore."""
    words = [(word, word) for word in BooleanField.TRUE_VALUES | BooleanField.FALSE_VALUES if isinstance(word, str)]
    words += [(word.title(), word) for word, _ in words] + [(word.upper(), word) for word, _ in words]
    flag = filters.TypedChoiceFilter(choices=words, coerce=BooleanField().to_internal_value, **options)
    return extend_schema_field({"type": "boolean"})(flag)


class AttemptFilter(filters.FilterSet):
    cluster = filters.CharFilter(
        method=lambda rows, _, name: rows.filter(cluster=Subquery(Cluster.objects.filter(name=name).values("id")))
    )
    pod = filters.CharFilter(method=_of_pod, help_text="namespace/name")
    q = filters.CharFilter(method=_named, help_text="A part of the pod's namespace/name.")
    namespace = filters.CharFilter()
    node = filters.CharFilter(
        method=lambda rows, _, node: rows.filter(Q(node=node) | Q(observed_node=node)),
        help_text="The chosen node, or the observed one.",
    )
    outcome = filters.ChoiceFilter(choices=StoredAttempt.Outcome.choices)
    origin = filters.ChoiceFilter(choices=StoredAttempt.Origin.choices)
    purpose = filters.ChoiceFilter(choices=StoredAttempt.Purpose.choices)
    agreement = filters.ChoiceFilter(choices=StoredAttempt.Agreement.choices)
    category = filters.CharFilter(help_text="The kind of cause.")
    run = extend_schema_field({"type": "integer"})(filters.NumberFilter(min_value=1, max_value=2**63 - 1))
    pinned = _flag()
    since = _TimeFilter("at", "gte", help_text="The earliest `at`.")
    until = _TimeFilter("at", "lte", help_text="The latest `at`.")

    def listing(self, archived: Selection) -> AttemptListing:
        """Returns the filtered rows with the archived bindings that match. An invalid filter matches nothing."""
        if not self.is_valid():
            return AttemptListing.unarchived(self.queryset.none())
        asked = {name: value for name, value in self.form.cleaned_data.items() if value not in (None, "")}
        is_ruled_out = asked.get("agreement") == "disagrees" or "run" in asked
        if is_ruled_out or any(asked.get(name, value) != value for name, value in OF_EVERY_BINDING.items()):
            return AttemptListing.unarchived(self.qs)
        equal = {name: asked[name] for name in ("namespace", "agreement") if name in asked}
        archived = archived.visible().with_value(**equal).between("at", asked.get("since"), asked.get("until"))
        if "pod" in asked:
            archived = archived.with_value(**_pod_named(asked["pod"]))
        if "node" in asked:
            archived = archived.with_value_in_any(("node", "observed_node"), asked["node"])
        return AttemptListing(self.qs, archived.named(asked.get("q", "")))


class NodeFilter(filters.FilterSet):
    search = filters.CharFilter("name", "icontains", max_length=253, help_text="A part of the name.")
    pool = filters.CharFilter(method=_equal_or_none, help_text=f"`{NONE}` for the nodes without one.")
    zone = filters.CharFilter(method=_equal_or_none, help_text=f"`{NONE}` for the nodes without one.")
    unschedulable = _flag(help_text="Whether it is cordoned.")
    state = filters.ChoiceFilter(
        choices=[(each, each) for each in NODE_STATE_CHOICES],
        method=_in_node_state,
        help_text="One of its `states`. `out-of-service` is any but `schedulable`.",
    )


class PodFilter(filters.FilterSet):
    search = filters.CharFilter("name", "icontains", max_length=253, help_text="A part of the name.")
    q = filters.CharFilter(method=_named, help_text="A part of namespace/name.")
    namespace = filters.CharFilter()
    node = filters.CharFilter("node_name")
    phase = filters.CharFilter()
    pending = _flag(
        method=lambda rows, _, waits: rows.filter(PENDING if waits else ~PENDING),
        help_text="Whether it still waits for a node.",
    )


class EvictionFilter(filters.FilterSet):
    pod = filters.CharFilter(method=_of_pod, max_length=320, help_text="A victim, as namespace/name.")


class RunFilter(filters.FilterSet):
    cluster = filters.CharFilter("cluster__name")
    kind = filters.CharFilter()
    status = filters.ChoiceFilter(choices=Run.Status.choices)


class FindingFilter(filters.FilterSet):
    q = filters.CharFilter(method=_named, help_text="A part of the workload's namespace/name.")
    namespace = filters.CharFilter()
    name = filters.CharFilter()
    kind = filters.CharFilter()
    scenario = filters.ChoiceFilter(choices=[(each, each) for each in SCENARIOS])
    impact = filters.ChoiceFilter(choices=[(each, each) for each in IMPACTS])
    is_new = _flag(help_text="Whether the audit before did not have it.")


class WorkloadFilter(filters.FilterSet):
    q = filters.CharFilter(method=_named, help_text="A part of namespace/name.")
    namespace = filters.CharFilter()
    kind = filters.CharFilter(help_text="Such as Deployment, or Rollout.argoproj.io.")
    health = filters.ChoiceFilter(choices=[(each, each) for each in HEALTHS])
    stage = filters.ChoiceFilter(choices=list(STAGE_WORDS.items()), help_text="Where its pods stop.")
    category = filters.CharFilter(help_text="The kind of cause.")
