"""The JSON of an attempt, for the schema. The services make the JSON itself, in the shapes that commands print."""

from typing import Any

from rest_framework import serializers
from rest_framework.fields import BooleanField, CharField, ChoiceField, DictField, IntegerField, ListField

from scheduling.models import StoredAttempt
from scheduling.services import attempts

Shape = serializers.Serializer[Any]


def _texts(**options: Any) -> ListField:
    return ListField(child=CharField(), **options)


class WorkloadSerializer(Shape):
    kind = CharField()
    namespace = CharField()
    name = CharField()


class ChosenPreemptionSerializer(Shape):
    node = CharField()
    victims = _texts(help_text="As namespace/name.")


class PreemptionSerializer(ChosenPreemptionSerializer):
    candidates = DictField(child=_texts(), help_text="The victims on every node where preemption works.")


class ObservedSerializer(Shape):
    node = CharField(allow_null=True)
    message = CharField(allow_null=True)
    rank = IntegerField(allow_null=True, help_text="Of that node, by the computed scores.")
    note = CharField(allow_null=True)


class AttemptSummarySerializer(Shape):
    id = IntegerField()
    cluster = CharField()
    run = IntegerField(allow_null=True)
    pod = CharField(help_text="namespace/name")
    outcome = ChoiceField(StoredAttempt.Outcome.values)
    node = CharField(allow_null=True, help_text="The chosen node.")
    message = CharField(allow_null=True, help_text="kube-scheduler's own text, as computed for the release.")
    cause = CharField()
    category = CharField(help_text="The kind of cause.")
    key = CharField(help_text="The same for attempts that have one cause.")
    title = CharField(help_text="That cause, in a few words.")
    workload = WorkloadSerializer(allow_null=True)
    preemption = ChosenPreemptionSerializer(allow_null=True)
    origin = ChoiceField(StoredAttempt.Origin.values)
    purpose = ChoiceField(StoredAttempt.Purpose.values)
    at = serializers.DateTimeField(help_text="The moment that it is about.")
    recorded_at = serializers.DateTimeField()
    revision = IntegerField()
    pinned = BooleanField()
    profile = CharField(help_text="The scheduler name of the profile that judged it.")
    decided_by = CharField(allow_null=True, help_text="score, tie, only-node, nomination or algorithm")
    placed_on = CharField(allow_null=True, help_text="Where the pod really runs, if it was already placed.")
    node_count = IntegerField()
    feasible_count = IntegerField()
    not_evaluated = _texts()
    agreement = ChoiceField(StoredAttempt.Agreement.values, required=False, help_text="Only if observed.")
    observed = ObservedSerializer(required=False, help_text="What the real scheduler did. Only if observed.")

    def to_representation(self, instance: StoredAttempt) -> dict[str, Any]:
        return attempts.summary(instance)


class FixChangeSerializer(Shape):
    action = ChoiceField(("patch", "delete", "create"))
    kind = CharField(required=False)
    namespace = CharField(required=False, allow_blank=True)
    name = CharField(required=False)
    patch = DictField(required=False, help_text="A JSON merge patch.")
    object = DictField(required=False, help_text="What to create.")


class FixWorkloadSerializer(WorkloadSerializer):
    patch = DictField(allow_null=True, help_text="A strategic merge patch.")


class FixSerializer(Shape):
    summary = CharField()
    nodes = _texts(help_text="Some of the nodes on which the pod then fits.")
    node_count = IntegerField()
    not_evaluated = _texts(required=False, help_text="The extenders and plugins that may still refuse the pod.")
    changes = FixChangeSerializer(many=True)
    disruption = CharField()
    recreates_pod = BooleanField()
    preempts = _texts()
    workload = FixWorkloadSerializer(allow_null=True)
    commands = _texts()


class SchedulerUsedSerializer(Shape):
    title = CharField()
    kube_version = CharField()
    kube_version_source = CharField()
    kube_version_why = CharField()
    engine_version = IntegerField()
    seed = IntegerField()
    warnings = _texts()


class AttemptSerializer(AttemptSummarySerializer):
    preemption = PreemptionSerializer(allow_null=True)
    reported_message = CharField(allow_null=True, help_text="The real scheduler's, from the pod's condition.")
    caveats = _texts(help_text="Whether the input looks partial, and what it carries over from an earlier export.")
    fixes = FixSerializer(many=True, help_text="Best first. Each was run through the engine.")
    facts = DictField(help_text="The numbers behind the cause.")
    warnings = _texts()
    scheduler = SchedulerUsedSerializer()

    def to_representation(self, instance: StoredAttempt) -> dict[str, Any]:
        return attempts.document(instance)


class FailureSerializer(Shape):
    plugin = CharField()
    reason = CharField(allow_blank=True, help_text="kube-scheduler's string.")
    detail = CharField(allow_blank=True)

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "data": DictField()}  # as an attribute, it would hide Serializer.data


class ScoreSerializer(Shape):
    raw = IntegerField()
    normalized = IntegerField()
    weight = IntegerField()
    weighted = IntegerField()


class AttemptNodeSerializer(Shape):
    name = CharField()
    feasible = BooleanField()
    failures = FailureSerializer(many=True, help_text="Every reason, each plugin as if it ran alone.")
    scores = DictField(child=ScoreSerializer(), help_text="By plugin.")
    total = IntegerField(allow_null=True)
    sampled = BooleanField(required=False, help_text="False where kube-scheduler would not have looked.")
    not_evaluated = _texts(required=False, help_text="The plugins that were not asked about this node.")


class ComparedPluginSerializer(Shape):
    plugin = CharField()
    weight = IntegerField()
    score = IntegerField(allow_null=True, help_text="Weighted.")
    other_score = IntegerField(allow_null=True)
    difference = IntegerField(allow_null=True)


class NodeComparisonSerializer(Shape):
    node = CharField()
    other = CharField(allow_null=True)
    total = IntegerField(allow_null=True, help_text="Null for a node that was not scored.")
    other_total = IntegerField(allow_null=True)
    tied = BooleanField()
    tied_with = IntegerField(help_text="How many other nodes have the same total.")
    text = CharField()
    plugins = ComparedPluginSerializer(many=True)
    constant = _texts(help_text="The plugins that score every node alike.")
    nodes = AttemptNodeSerializer(many=True, help_text="The two nodes' entries.")
