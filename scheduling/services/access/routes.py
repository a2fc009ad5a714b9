"""The role that each route needs. One that neither this nor a kind of run lists is for admins, and fails a test."""

from types import MappingProxyType
from typing import NamedTuple

from django.http import HttpRequest
from django.urls import Resolver404, resolve

from scheduling.services.access.roles import NOBODY, Access, Level
from scheduling.services.runs.kinds import run_kinds

READING = ("GET", "HEAD", "OPTIONS")
UPLOADS = ("upload", "api:cluster-imports")  # the only routes whose body may be as large as an export


class Needs(NamedTuple):
    to_read: Level
    to_write: Level


_ROUTES = (
    (Needs(Level.ANYONE, Level.ANYONE), "healthz readyz login logout oidc_authentication_init"),
    (Needs(Level.ANYONE, Level.ANYONE), "oidc_authentication_callback"),
    (Needs(Level.LOGGED_IN, Level.LOGGED_IN), "account password revoke-token"),
    # These read pods and attempts only through the functions that hold a viewer to their namespaces.
    (
        Needs(Level.LIMITED_VIEWER, Level.ADMIN),
        """home clusters triage pulse search attempts attempt pods pod nodes node capacity run-progress
        workloads workload api:triage api:workload-list api:workload-detail api:root-causes queues api:queues
        risks api:latest-audit
        api:schema api:docs api:cluster-list api:cluster-detail api:revision-list api:gap-list
        api:attempt-list api:attempt-detail api:attempt-nodes api:attempt-comparison api:report
        api:node-list api:node-detail api:pod-list api:pod-detail api:gpu-slots api:unknown""",
    ),
    # These show results or figures that span namespaces.
    (
        Needs(Level.VIEWER, Level.ADMIN),
        """metrics runs run agreement timeline moments profiles profile
        api:run-list api:run-detail api:watch api:agreement api:eviction-list api:timeline api:moments api:run-file
        api:profile-list api:profile-detail api:profile-versions api:profile-resolved api:cluster-profile""",
    ),
    (Needs(Level.OPERATOR, Level.OPERATOR), "run-cancel api:attempt-pin api:run-cancel"),
    (
        Needs(Level.ADMIN, Level.ADMIN),
        """cluster-delete new-profile edit-profile assign-profile delete-profile use-inferred-profile
        people new-user edit-user delete-user delete-grant""",
    ),
)
NEEDS = MappingProxyType(
    {name: needs for needs, names in _ROUTES for name in names.split()}
    | {route: Needs(kind.role, kind.role) for kind in run_kinds().values() for route in kind.routes}
    | {f"run-{kind.name}": Needs(Level.VIEWER, Level.ADMIN) for kind in run_kinds().values() if kind.routes}
)


def route_at(path: str) -> str | None:
    try:
        return resolve(path).view_name
    except Resolver404:
        return None


def level_for(route: str, method: str) -> Level:
    needs = NEEDS.get(route, Needs(Level.ADMIN, Level.ADMIN))
    return needs.to_read if method in READING else needs.to_write


def access_in(request: HttpRequest) -> Access:
    access: Access = getattr(request, "access", NOBODY)
    return access


def may(request: HttpRequest, route: str) -> bool:
    return access_in(request).level >= level_for(route, "GET")
