"""Attempts: list them, read one, page through its nodes, compare two of those, and pin it."""

from dataclasses import replace
from typing import Any

from django_filters.utils import translate_validation
from drf_spectacular.utils import extend_schema
from msgspec import structs
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound, ParseError
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.api.paging import PageQuery, page, page_of
from scheduling.api.reading import query
from scheduling.diagnosis.comparison import NodeComparison, compare
from scheduling.diagnosis.node_entries import NodeEntry
from scheduling.filters import AttemptFilter
from scheduling.kube.errors import InputError
from scheduling.models import Cluster, StoredAttempt
from scheduling.models.visibility import redact_for_viewer
from scheduling.services import attempts
from scheduling.services.archive import select
from scheduling.services.attempts.documents import AttemptDetail, AttemptSummary, detail, summary
from scheduling.services.run_kinds.replay import stored_attempt
from scheduling.text.references import as_json


class AttemptNodeQuery(PageQuery):
    cursor = serializers.IntegerField(default=0, min_value=0, max_value=10**9, help_text="From the `next` link.")  # type: ignore[assignment]
    search = serializers.CharField(default="", allow_blank=True, help_text="A part of the name.")
    feasible = serializers.BooleanField(required=False)
    plugin = serializers.CharField(required=False, help_text="Only the nodes that this plugin rejects.")
    reason = serializers.CharField(required=False, help_text="Only those rejected for a reason that holds this text.")
    sort = serializers.ChoiceField(attempts.SORTS, default="name", help_text="`rank` is best first, then closest.")


class ComparisonQuery(serializers.Serializer[Any]):
    node = serializers.CharField(required=False, help_text="By default, the node that the pod went to.")
    other = serializers.CharField(required=False, help_text="By default the runner-up, or else the winner.")


class ComparedNodes(NodeComparison, kw_only=True):
    """Two nodes' scores side by side, with the nodes' own entries."""

    nodes: list[NodeEntry]


def attempt_numbered(pk: str) -> StoredAttempt:
    try:
        return stored_attempt(int(pk))
    except InputError as error:
        raise NotFound(str(error)) from None


class AttemptViewSet(viewsets.GenericViewSet[StoredAttempt]):
    queryset = StoredAttempt.objects.none()
    filterset_class = AttemptFilter
    lookup_value_regex = r"[0-9]{1,18}"

    def get_object(self) -> StoredAttempt:
        return attempt_numbered(self.kwargs["pk"])

    @extend_schema(responses=AttemptDetail)
    def retrieve(self, request: Request, pk: str) -> Response:
        """One attempt, without its nodes."""
        return Response(as_json(detail(self.get_object())))

    @extend_schema(responses=AttemptSummary)
    def list(self, request: Request) -> Response:
        """Attempts, newest first. Those of a what-if appear only when `run` or `purpose` asks for them."""
        every = attempts.stored(what_ifs=any(map(request.query_params.get, ("run", "purpose"))))
        if not request.query_params.get("cluster"):  # so that the index of each cluster's attempts is searched
            every = every.filter(cluster__in=Cluster.objects.values("id"))
        asked = AttemptFilter(request.query_params, every)
        if not asked.is_valid():
            raise translate_validation(asked.errors)
        watched = Cluster.objects.filter(watched=True)
        named = watched.filter(name=name) if (name := asked.form.cleaned_data["cluster"]) else watched
        whole = attempts.stored().select_related("cluster", "shape").defer("pod_values", "shape__manifest")
        listing: Any = replace(asked.listing(select(StoredAttempt, *named)), whole=whole)
        return self.get_paginated_response(as_json([summary(row) for row in self.paginate_queryset(listing) or ()]))

    @extend_schema(parameters=[AttemptNodeQuery], responses=page_of(NodeEntry))
    @action(detail=True)
    def nodes(self, request: Request, pk: str) -> Response:
        """The attempt's verdicts and scores, a node at a time."""
        asked, row = query(request, AttemptNodeQuery), self.get_object()
        start = asked.pop("cursor")
        end = start + asked.pop("limit")
        attempt = attempts.load(row).attempt
        rows = attempts.select_rows(attempt.matrix, **asked)
        return page(request, attempts.node_entries(row, attempt, rows[start:end]), end if end < len(rows) else None)

    @extend_schema(parameters=[ComparisonQuery], responses=ComparedNodes)
    @action(detail=True)
    def comparison(self, request: Request, pk: str) -> Response:
        """Why one node rather than another, plugin by plugin."""
        asked, row = query(request, ComparisonQuery), self.get_object()
        node = asked.get("node") or row.observed_node or row.placed_on or row.node
        if not node:
            raise ParseError("This attempt chose no node, so name one with ?node=.")
        attempt = attempts.load(row).attempt
        names = attempt.matrix.names
        if node not in names:
            raise ParseError(f"This attempt has no node named {node}.")
        compared = redact_for_viewer(compare(attempt.matrix, node, asked.get("other")))
        rows = [names.index(name) for name in (node, compared.other) if name]
        return Response(
            as_json(ComparedNodes(**structs.asdict(compared), nodes=attempts.node_entries(row, attempt, rows)))
        )

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["put", "delete"])
    def pin(self, request: Request, pk: str) -> Response:
        """PUT keeps the attempt, and all that its replay needs, from retention. DELETE lets it go again."""
        attempts.pin(self.get_object(), request.method == "PUT")
        return Response(status=204)
