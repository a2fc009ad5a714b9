"""Every route that answers GET makes a stated number of queries, however much is stored."""

import re
from collections import defaultdict
from urllib.parse import urlsplit

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import resolve

from benchmarks import pages
from scheduling.services.access import people
from tests.access.urlmap import routes, url_of
from tests.views.furnished import furnish

# For a logged-in admin, whose session, user and roles take three of them.
QUERIES = {
    "/": 62,
    "/healthz": 0,
    "/readyz": 1,
    "/metrics": 16,
    "/login/": 3,
    "/account/": 7,
    "/account/password/": 5,
    "/people/": 11,
    "/people/new/": 5,
    "/people/{person}/": 8,
    "/clusters/": 11,
    "/import/": 5,
    "/profiles/": 8,
    "/new-profile/": 5,
    "/profiles/{name}/": 10,
    "/profiles/{name}/edit/": 6,
    "/runs/": 11,
    "/runs/{import}/": 4,
    "/runs/{import}/progress/": 4,
    "/imports/{import}/": 15,
    "/explanations/{explain}/": 13,
    "/simulations/{simulate}/": 15,
    "/what-ifs/{what-if}/": 14,
    "/counts/{capacity}/": 14,
    "/scale-ups/{scale-up}/": 14,
    "/pool-upgrades/{upgrade-pool}/": 14,
    "/scale-downs/{scale-down}/": 14,
    "/room-plans/{make-room}/": 14,
    "/audits/{audit}/": 11,
    "/replays/{replay}/": 14,
    "/windows/{replay-window}/": 11,
    "/states/{state}/": 11,
    "/attempts/{attempt}/": 18,
    "/attempts/{attempt}/?format=md": 6,
    "/attempts/{attempt}/?format=node-csv": 6,
    "/attempts/{placed}/": 22,
    "/attempts/{attempt}/replay/": 12,
    "/attempts/{attempt}/state/": 11,
    "/clusters/{name}/": 62,
    "/clusters/{name}/?at=2": 93,
    "/clusters/{name}/?format=md": 46,
    "/clusters/{name}/agreement/": 15,
    "/inferences/{profile-inference}/": 11,
    "/api/v1/clusters/{name}/root-causes/": 9,
    "/clusters/{name}/pulse/": 10,
    "/clusters/{name}/search/?q=e": 21,
    "/clusters/{name}/attempts/": 13,
    "/clusters/{name}/attempts/?format=csv": 8,
    "/clusters/{name}/pods/": 20,
    "/clusters/{name}/pods/?format=csv": 11,
    "/clusters/{name}/pods/shop/new-0/": 23,
    "/clusters/{name}/workloads/": 18,
    "/clusters/{name}/workloads/?format=csv": 7,
    "/clusters/{name}/workloads/Deployment/shop/new0/": 40,
    "/clusters/{name}/risks/": 22,
    "/clusters/{name}/risks/?format=csv": 10,
    "/clusters/{name}/queues/": 15,
    "/clusters/{name}/nodes/": 14,
    "/clusters/{name}/nodes/node-00/": 21,
    "/clusters/{name}/capacity/": 14,
    "/clusters/{name}/what-if/": 20,
    "/clusters/{name}/how-many/": 20,
    "/clusters/{name}/upgrade-pool/": 20,
    "/clusters/{name}/scale-down/": 20,
    "/clusters/{name}/make-room/": 20,
    "/clusters/{name}/scale-up/": 20,
    "/clusters/{name}/timeline/": 36,
    "/clusters/{name}/moments/": 36,
    "/clusters/{name}/replay/": 19,
    "/api/v1/schema/": 3,
    "/api/v1/docs/": 3,
    "/api/v1/attempts/": 6,
    "/api/v1/attempts/{attempt}/": 6,
    "/api/v1/attempts/{attempt}/nodes/": 10,
    "/api/v1/attempts/{placed}/comparison/?other=node-01": 9,
    "/api/v1/runs/": 8,
    "/api/v1/runs/{import}/": 4,
    "/api/v1/runs/{state}/file/": 5,
    "/api/v1/profiles/": 5,
    "/api/v1/profiles/{name}/": 5,
    "/api/v1/profiles/{name}/versions/": 5,
    "/api/v1/profiles/{name}/resolved/": 4,
    "/api/v1/clusters/": 9,
    "/api/v1/clusters/{name}/": 9,
    "/api/v1/clusters/{name}/revisions/": 6,
    "/api/v1/clusters/{name}/nodes/": 7,
    "/api/v1/clusters/{name}/nodes/node-00/": 8,
    "/api/v1/clusters/{name}/pods/": 6,
    "/api/v1/clusters/{name}/pods/shop/new-0/": 12,
    "/api/v1/clusters/{name}/triage/": 22,
    "/api/v1/clusters/{name}/audits/latest/": 19,
    "/api/v1/clusters/{name}/gpu-slots/": 7,
    "/api/v1/clusters/{name}/queues/": 8,
    "/api/v1/clusters/{name}/workloads/": 12,
    "/api/v1/clusters/{name}/workloads/Deployment/shop/new0/": 20,
    "/api/v1/clusters/{name}/profile/": 5,
    "/api/v1/clusters/{name}/watch/": 5,
    "/api/v1/clusters/{name}/agreement/": 8,
    "/api/v1/clusters/{name}/gaps/": 5,
    "/api/v1/clusters/{name}/evictions/": 5,
    "/api/v1/clusters/{name}/timeline/": 28,
    "/api/v1/clusters/{name}/report/": 18,
    "/api/v1/clusters/{name}/moments/?before=1": 25,
}


def routes_of(paths):
    return {resolve(urlsplit(re.sub("{.*?}", "1", path)).path).view_name for path in paths}


def test_every_route_that_answers_get_has_a_stated_count(client):
    others = routes().keys() - routes_of(QUERIES) - {"api:unknown"}

    assert {route for route in others if client.get(url_of(route)).status_code != 405} == set()


def test_the_benchmark_times_every_route_that_shows_a_clusters_data():
    of_people = {"login", "account", "password", "people", "new-user", "edit-user"}
    small_or_alike = {"healthz", "readyz", "run", "run-explain", "run-profile-inference", "api:watch"}

    assert (
        routes_of(QUERIES) - routes_of(pages.paths(defaultdict(lambda: 1, pod="shop/web", waiting="Job/a/b")))
        == of_people | small_or_alike
    )


def test_the_counts_are_the_same_for_little_data_and_for_more(client, settings):
    settings.LOGIN_REQUIRED, settings.AUTH = True, "password"
    people.grant("user", "admin", "admin")
    client.force_login(admin := people.user_named("admin"), "django.contrib.auth.backends.ModelBackend")

    def queries(path):
        with CaptureQueriesContext(connection) as made:
            response = client.get(path)
            response.getvalue()  # a download is made as it is read
        assert response.status_code == 200 or (path.startswith("/runs/") and response.status_code == 302), path
        return len(made)

    for name, size in (("few", 2), ("many", 6)):
        names = furnish(client, admin, name, size)
        client.cookies["schedviz_cluster"] = name

        assert {path: queries(path.format_map(names)) for path in QUERIES} == QUERIES, name
