"""Clusters, their revisions, and the runs that can be started on one."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, BinaryIO, cast

from django.db import IntegrityError, transaction
from django.http.multipartparser import MultiPartParserError
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.paging import PageQuery, number_in, page
from scheduling.api.reading import KubeVersionField, checked, query
from scheduling.api.runs import RunSerializer, accepted
from scheduling.models import Cluster, Revision
from scheduling.models.cluster import NAME_PATTERN
from scheduling.models.history import OPEN
from scheduling.services import clusters, history
from scheduling.services.dashboard.worst_problems import WorstProblem, worst_problems
from scheduling.services.imports.choices import MODES
from scheduling.services.retention.reach import HistoryReach, reach_of
from scheduling.services.retention.records import policy_of
from scheduling.services.run_kinds.importing import submit_import
from scheduling.services.run_kinds.undo_import import submit_undo
from scheduling.services.runs.uploads import Upload
from scheduling.text.references import as_json


class MomentQuery(serializers.Serializer[Any]):
    at = serializers.DateTimeField(required=False, help_text="As the cluster was at this time. By default, now.")
    revision = serializers.IntegerField(required=False, min_value=1, max_value=OPEN - 1, help_text="Instead of `at`.")


def revision_asked(cluster: Cluster, moment: dict[str, Any]) -> int | None:
    """Returns the revision that a `MomentQuery` names, or None for the present."""
    if "revision" in moment and "at" in moment:
        raise ParseError("Give `at` or `revision`, not both.")
    if "revision" in moment:
        return history.revision(cluster, moment["revision"]).number
    if "at" not in moment:
        return None
    if found := history.revision_at(cluster, moment["at"]):
        return found.number
    raise NotFound(f"Nothing is known of {cluster.name} at that time. {history.why_unknown(cluster, moment['at'])}")


def cluster_named(name: str) -> Cluster:
    if cluster := Cluster.objects.filter(name=name).first():
        return cluster
    raise NotFound(f"There is no cluster named {name}. POST its name to /api/v1/clusters/ to make it.")


class ClusterScoped:
    """For the views under `clusters/<cluster>/`."""

    kwargs: dict[str, Any]
    request: Any

    @cached_property
    def cluster(self) -> Cluster:
        return cluster_named(self.kwargs["cluster"])

    @cached_property
    def revision(self) -> int:
        return revision_asked(self.cluster, query(self.request, MomentQuery)) or self.cluster.revision


class ReleaseSerializer(serializers.Serializer[Any]):
    version = serializers.CharField(source="release.version")
    why = serializers.CharField()
    warnings = serializers.ListField(child=serializers.CharField())


class RetentionSerializer(serializers.Serializer[Any]):
    days = serializers.IntegerField(help_text="0 is no limit.")
    megabytes = serializers.IntegerField(help_text="0 is no limit.")


class ClusterSerializer(serializers.ModelSerializer[Cluster]):
    kube_version = KubeVersionField(allow_null=True, help_text="The release to assume. By default it is detected.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True, help_text="Of the last import.")
    release = serializers.SerializerMethodField(help_text="The release that it is evaluated by, and why.")
    retention = serializers.SerializerMethodField(help_text="The limits in force.")
    history = serializers.SerializerMethodField()
    worst_problem = serializers.SerializerMethodField()

    class Meta:
        model = Cluster
        read_only_fields = (
            *("server_version", "demo", "watched", "created_at"),
            *("revision", "confirmed_at", "history_from"),
        )
        fields = (
            *("name", "kube_version", "release", *read_only_fields, "warnings"),
            *("retention_days", "retention_megabytes", "retention", "history", "worst_problem"),
        )
        extra_kwargs = {
            "name": {"validators": Cluster._meta.get_field("name").validators},  # `create` refuses one that is taken
            "retention_days": {"min_value": 0, "max_value": 36_500},
            "retention_megabytes": {"min_value": 0, "max_value": 10**9},
        }

    @extend_schema_field(ReleaseSerializer)
    def get_release(self, cluster: Cluster) -> Any:
        return ReleaseSerializer(clusters.release_of(cluster)).data

    @extend_schema_field(RetentionSerializer)
    def get_retention(self, cluster: Cluster) -> Any:
        return policy_of(cluster)._asdict()

    @extend_schema_field(HistoryReach)  # type: ignore[arg-type]
    def get_history(self, cluster: Cluster) -> Any:
        return as_json(reach_of(cluster))

    @extend_schema_field(WorstProblem)  # type: ignore[arg-type]
    def get_worst_problem(self, cluster: Cluster) -> Any:
        return as_json(self._problems[cluster.id])

    @cached_property
    def _problems(self) -> dict[int, WorstProblem]:
        shown: Any = self.parent.instance if self.parent else [self.instance]
        return worst_problems([cluster.id for cluster in shown])

    def validate_kube_version(self, version: str | None) -> str:
        return version or ""

    def validate_name(self, name: str) -> str:
        if isinstance(self.instance, Cluster) and name != self.instance.name:
            raise serializers.ValidationError("A cluster cannot be renamed.")
        return name

    def create(self, validated_data: dict[str, Any]) -> Cluster:
        try:
            with transaction.atomic():
                Cluster.every.exclude(id__in=Cluster.objects.all()).filter(name=validated_data["name"]).delete()
                return super().create(validated_data)
        except IntegrityError:
            raise serializers.ValidationError({"name": ["cluster with this name already exists."]}) from None

    def update(self, instance: Cluster, validated_data: dict[str, Any]) -> Cluster:
        Cluster.objects.filter(id=instance.id).update(**validated_data)  # a whole save could undo a new revision
        return cluster_named(instance.name)


class ImportQuery(serializers.Serializer[Any]):
    at = serializers.DateTimeField(required=False, help_text="When it was taken. By default, its newest timestamp.")
    filename = serializers.CharField(default="upload", max_length=255, help_text="What errors call the body.")
    mode = serializers.ChoiceField(
        MODES, required=False, help_text="What an export means that was refused as doubtful."
    )


class UndoSerializer(serializers.Serializer[Any]):
    run = serializers.IntegerField(required=False, help_text="Refuse unless this run is the latest import.")


class ClusterViewSet(viewsets.ModelViewSet[Cluster]):
    """A cluster holds a history and the attempts made on it. Deleting it deletes those too."""

    queryset = Cluster.objects.all()
    serializer_class = ClusterSerializer
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    lookup_field = "name"
    lookup_value_regex = NAME_PATTERN

    def get_object(self) -> Cluster:
        return cluster_named(self.kwargs["name"])

    def perform_destroy(self, instance: Cluster) -> None:
        clusters.delete(instance)

    @extend_schema(
        parameters=[ImportQuery],
        request={"application/octet-stream": OpenApiTypes.BINARY},
        responses={202: RunSerializer},
    )
    @action(detail=True, methods=["post"])
    def imports(self, request: Request, name: str) -> Response:
        """Stores an export and explains its pending pods.

        The body is the export, in any accepted format and under any content type, or a multipart form of files.
        """
        cluster, asked = self.get_object(), query(request, ImportQuery)
        files = _files(request, asked["filename"])
        if not files:
            raise ParseError("The request holds no export. Send one as its body: curl --data-binary @cluster.json")
        user = request.user.get_username()
        return accepted(submit_import(cluster, files, user=user, at=asked.get("at"), mode=asked.get("mode")), request)

    @extend_schema(request=UndoSerializer, responses={202: RunSerializer})
    @action(detail=True, methods=["post"], url_path="imports/undo", url_name="undo-import")
    def undo_import(self, request: Request, name: str) -> Response:
        """Takes back the latest import, with the attempts and runs that rest on it."""
        asked = checked(UndoSerializer, request.data)
        return accepted(submit_undo(self.get_object(), user=request.user.get_username(), **asked), request)


class RevisionSerializer(serializers.ModelSerializer[Revision]):
    """A viewer of only some namespaces gets null for `pods` and `pending`, and no `changes`."""

    pods = serializers.IntegerField(read_only=True, allow_null=True, help_text="Without those that have finished.")
    pending = serializers.IntegerField(read_only=True, allow_null=True)
    changes = serializers.DictField(
        child=serializers.DictField(child=serializers.IntegerField()),
        read_only=True,
        help_text="By kind, how many were added, changed and removed.",
    )

    class Meta:
        model = Revision
        read_only_fields = ("number", "at", "recorded_at", "source", "nodes", "pods", "pending")
        fields = (*read_only_fields, "changes")


class RevisionViewSet(ClusterScoped, viewsets.GenericViewSet[Revision]):
    queryset = Revision.objects.none()
    serializer_class = RevisionSerializer

    @extend_schema(parameters=[PageQuery], responses=RevisionSerializer)
    def list(self, request: Request, cluster: str) -> Response:
        """The moments at which the cluster changed, newest first."""
        asked = query(request, PageQuery)
        limit, rows = asked["limit"], history.newest_revisions(self.cluster, asked["limit"] + 1, number_in(asked))
        return page(
            request,
            [RevisionSerializer(row).data for row in rows[:limit]],
            rows[limit].number if rows[limit:] else None,
        )


def _files(request: Request, filename: str) -> list[Upload]:
    if request.content_type.lower().startswith("multipart/form-data"):
        try:
            sent = [file for _, files in request._request.FILES.lists() for file in files]
        except MultiPartParserError as error:
            raise ParseError(f"The multipart form cannot be read: {error}") from None
        return [Upload(file.name or filename, cast(Callable[[], BinaryIO], file.open)) for file in sent]
    return [] if request.stream is None else [Upload(filename, lambda: cast(BinaryIO, request.stream))]
