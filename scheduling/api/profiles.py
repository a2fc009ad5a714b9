"""Stored profiles, their versions, and which of them a cluster runs."""

from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from scheduling.api.clusters import cluster_named
from scheduling.api.reading import checked, query
from scheduling.engine.release import release_for
from scheduling.models import ProfileVersion
from scheduling.models.cluster import NAME_PATTERN
from scheduling.profiles import ALGORITHMS, SchedulerSpec
from scheduling.profiles.outline import ConfigurationOutline
from scheduling.services import profile_edits, profiles
from scheduling.text.references import as_json


class ProfileVersionSerializer(serializers.ModelSerializer[ProfileVersion]):
    name = serializers.CharField(source="profile.name")
    version = serializers.IntegerField(source="number")
    algorithm = serializers.CharField(source="spec.algorithm", allow_null=True)
    ignore_unknown_plugins = serializers.BooleanField(source="spec.ignore_unknown_plugins")

    class Meta:
        model = ProfileVersion
        fields = ["name", "version", "text", "algorithm", "ignore_unknown_plugins", "note", "author", "created_at"]


class ProfileSerializer(ProfileVersionSerializer):
    clusters = serializers.SerializerMethodField(help_text="The clusters that run it.")

    class Meta(ProfileVersionSerializer.Meta):
        fields = [*ProfileVersionSerializer.Meta.fields, "clusters"]

    def get_clusters(self, version: ProfileVersion) -> list[str]:
        return self._clusters.get(version.profile_id, [])

    @cached_property
    def _clusters(self) -> dict[int, list[str]]:
        return profiles.clusters_by_profile()


class _DraftSerializer(serializers.Serializer[Any]):
    text = serializers.CharField(
        default="",
        allow_blank=True,
        trim_whitespace=False,
        help_text="A KubeSchedulerConfiguration or a Policy, in YAML or JSON, perhaps inside a ConfigMap.",
    )
    algorithm = serializers.ChoiceField(ALGORITHMS, default=None, allow_null=True)
    ignore_unknown_plugins = serializers.BooleanField(default=False)
    note = serializers.CharField(default="", allow_blank=True, max_length=200)


class NewProfileSerializer(_DraftSerializer):
    name = serializers.RegexField(rf"^{NAME_PATTERN}$", max_length=100)


class NewVersionSerializer(_DraftSerializer):
    version = serializers.IntegerField(
        default=None,
        min_value=1,
        help_text="The version that you edited. If it is no longer current, nothing is saved.",
    )


class ResolvedQuerySerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField(required=False, min_value=1, help_text="By default the current one.")
    kube_version = serializers.CharField(required=False, help_text="By default the newest release that accepts it.")


class AssignmentSerializer(serializers.Serializer[Any]):
    profile = serializers.CharField(allow_null=True, help_text="Null for kube-scheduler's default profile.")


class ProfileViewSet(mixins.ListModelMixin, viewsets.GenericViewSet[ProfileVersion]):
    """Scheduler configurations that clusters can be evaluated with."""

    queryset = profiles.current_versions()
    serializer_class = ProfileSerializer
    lookup_field, lookup_value_regex = "name", NAME_PATTERN

    def retrieve(self, request: Request, name: str) -> Response:
        return Response(ProfileSerializer(_version(name)).data)

    @extend_schema(request=NewProfileSerializer, responses={201: ProfileSerializer})
    def create(self, request: Request) -> Response:
        fields = checked(NewProfileSerializer, request.data)
        return Response(_saved(request, fields.pop("name"), 0, fields), status.HTTP_201_CREATED)

    @extend_schema(request=NewVersionSerializer)
    def update(self, request: Request, name: str) -> Response:
        """Saves a new version. Earlier attempts keep the version that they ran with."""
        _version(name)
        fields = checked(NewVersionSerializer, request.data)
        return Response(_saved(request, name, fields.pop("version"), fields))

    def destroy(self, request: Request, name: str) -> Response:
        """Deletes the profile, unless a cluster runs it. Its attempts stay, and can still be replayed."""
        profile_edits.delete(_version(name).profile.name)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(responses=ProfileVersionSerializer(many=True))
    @action(detail=True)
    def versions(self, request: Request, name: str) -> Response:
        """Newest first."""
        found: QuerySet[ProfileVersion] = _version(name).profile.versions.all()
        return self.get_paginated_response(ProfileVersionSerializer(self.paginate_queryset(found), many=True).data)

    @extend_schema(parameters=[ResolvedQuerySerializer], responses=ConfigurationOutline)
    @action(detail=True)
    def resolved(self, request: Request, name: str) -> Response:
        """The plugins at each extension point, in order, with their weights and args, and the extenders."""
        asked = query(request, ResolvedQuerySerializer)
        spec = SchedulerSpec.from_json(_version(name, asked.get("version")).spec)
        wanted = asked.get("kube_version")
        release = release_for(wanted) if wanted else profile_edits.newest_release_accepting(spec)
        return Response(as_json(profiles.resolved(spec, release)))


class ClusterProfileView(APIView):
    serializer_class = AssignmentSerializer

    def get(self, request: Request, cluster: str) -> Response:
        """Returns the stored profile that the cluster is evaluated with."""
        version = profiles.assigned_to(cluster_named(cluster))
        return Response({"profile": version and version.profile.name})

    def put(self, request: Request, cluster: str) -> Response:
        """Assigns a profile, and explains the cluster's pending pods again."""
        found, fields = cluster_named(cluster), checked(AssignmentSerializer, request.data)
        profile_edits.assign(found, fields["profile"], user=request.user.get_username())
        return Response(fields)


def _version(name: str, number: int | None = None) -> ProfileVersion:
    if not (version := profiles.version_of(name, number)):
        raise Http404("There is no such profile, or no such version of it.")
    return version


def _saved(request: Request, name: str, based_on: int | None, fields: dict[str, Any]) -> dict[str, Any]:
    version = profile_edits.save(
        name, profile_edits.ProfileDraft(**fields), based_on=based_on, user=request.user.get_username()
    )
    return ProfileSerializer(version).data
