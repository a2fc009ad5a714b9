"""A page offers only what its reader may do."""

import html
import re
from urllib.parse import urlsplit

from django.urls import resolve

from scheduling.models import StoredAttempt
from scheduling.services import profile_edits
from scheduling.services.access import people
from scheduling.services.access.roles import Level
from scheduling.services.access.routes import level_for
from tests.views.furnished import furnish
from tests.views.pages import read
from tests.views.test_query_counts import QUERIES

PAGES = [path for path in QUERIES if not path.startswith("/api/") and "format=" not in path]


def refused_links(client, level, names):
    """The routes that some page leads to and that this level may not open, each with such a page."""
    found = {}
    for path in PAGES:
        response = client.get(path.format_map(names))
        for target in re.findall(r'(?:href|action)="(/(?!static/)[^"]*)"', response.text):
            route = resolve(urlsplit(html.unescape(target)).path).view_name
            if level_for(route, "GET") > level:
                found[route] = path
    return found


def test_viewers_are_offered_what_they_may_read_and_nothing_else(client_as):
    names = furnish(client_as("admin", "admin"), people.user_named("admin"), "prod", 2)
    explained = StoredAttempt.objects.filter(name="new-0", triage=True).latest("revision", "id")
    profile_edits.assign(explained.cluster, "prod")
    viewer, tenant = client_as("viewer", "viewer"), client_as("tenant", "viewer", ["shop"])

    assert refused_links(viewer, Level.VIEWER, names) == {}
    assert refused_links(tenant, Level.LIMITED_VIEWER, names) == {}
    assert "Open the attempt" in read(tenant, "/clusters/prod/pods/shop/new-0/")
    assert "Clusters prod Versions" in read(viewer, "/profiles/prod/")
