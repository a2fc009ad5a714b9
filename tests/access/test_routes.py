"""Every route in the URL map, by every method, as each role."""

import re

import pytest

from scheduling.services.access import people
from scheduling.services.access.routes import NEEDS
from tests.access.urlmap import routes, url_of

pytestmark = pytest.mark.one_backend
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
OPEN = {"healthz", "readyz", "login", "logout"}
OWN = OPEN | {"account", "password", "revoke-token"}
# What only an admin may change: clusters, profiles and people.
MANAGING = re.compile(r"profile|people|user|grant|cluster-(list|detail|delete)")


def admitted(client):
    """The (route, method) pairs that get past the gate, whatever the view then answers."""

    def passes(route, method):
        response = client.generic(method, url_of(route))
        return response.status_code not in (401, 403) and not response.get("Location", "").startswith("/login/?next=")

    return {(route, method) for route in routes() for method in METHODS if passes(route, method)}


def names(pairs):
    return {route for route, _ in pairs}


def test_every_route_has_a_stated_role():
    assert set(routes()) - set(NEEDS) == set()


def test_without_a_login_only_the_probes_and_the_login_pages_answer(client_as):
    assert names(admitted(client_as())) == OPEN


def test_an_address_that_does_not_exist_needs_a_login_too(client_as):
    assert client_as().get("/nowhere/")["Location"] == "/login/?next=/nowhere/"


def test_a_user_without_a_role_reaches_only_their_own_account(client_as):
    assert names(admitted(client_as("newcomer"))) == OWN


@pytest.mark.parametrize("namespaces", [(), ("shop",)], ids=["all namespaces", "limited"])
def test_a_viewer_reads_and_never_writes(client_as, namespaces):
    allowed = admitted(client_as("viewer", "viewer", namespaces))

    assert {route for route, method in allowed if method != "GET"} == OWN
    assert {"home", "attempt", "api:attempt-nodes"} <= names(allowed)
    assert not {"people", "upload", "what-if", "edit-profile"} & names(allowed)
    assert {"metrics", "runs", "api:run-detail", "api:run-file"} & names(allowed) == (
        set() if namespaces else {"metrics", "runs", "api:run-detail", "api:run-file"}
    )


def test_an_operator_runs_things_and_manages_nothing(client_as):
    allowed = admitted(client_as("operator", "operator"))
    writable = {route for route, method in allowed if method != "GET"}

    assert {"upload", "api:cluster-imports", "api:attempt-replay", "api:what-if", "api:run-cancel"} <= writable
    assert [route for route in writable if MANAGING.search(route)] == []
    assert not {"people", "edit-user"} & names(allowed)


def test_an_admin_reaches_everything(client_as):
    assert admitted(client_as("admin", "admin")) == {(route, method) for route in routes() for method in METHODS}


def test_the_strongest_role_of_a_users_groups_counts(client_as):
    client = client_as("member", "viewer", ["shop"])
    people.grant("group", "on-call", "operator")
    assert client.get("/import/").status_code == 403

    people.set_groups(people.user_named("member"), ["on-call"])

    assert client.get("/import/").status_code == 200
