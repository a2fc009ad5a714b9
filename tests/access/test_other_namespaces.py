"""What waits in other namespaces, and what they own, makes no difference to a viewer of `shop`."""

import re
from itertools import product

import pytest
from django.core.management.color import no_style
from django.db import connection
from django.utils import timezone

from scheduling.intake import Source
from scheduling.models import Cluster, Run, StoredAttempt
from scheduling.services import clusters
from scheduling.services.access.roles import Level
from scheduling.services.access.routes import level_for
from scheduling.services.run_kinds.importing import submit_import
from tests.access.urlmap import routes, url_of
from tests.engine.manifests import obj
from tests.storage.builders import export, minute, node, pod
from tests.support.runs import drain
from tests.views.pages import created, owned

pytestmark = pytest.mark.one_backend
FIRST_ID = 7_000_000  # so that no other number on a page can pass for an id
QUERIES = ("", "?format=csv", "?format=md", "?q=e", "?at=1", "?at=2", "?sort=pending")


def theirs(count, wave):
    waiting = [
        created(owned(pod(f"{wave}-{n}", "9", namespace="team"), "Deployment", "web", wave), minute(n))
        for n in range(count)
    ]
    budgets = [
        obj("policy/v1", "PodDisruptionBudget", f"{wave}-{n}", "team", spec={"minAvailable": 1}) for n in range(count)
    ]
    return waiting, budgets


def store(data, at):
    run = submit_import(clusters.ensure("shared"), [Source.of_bytes("export", data)], at=at)
    assert drain(run).status == "succeeded", run.error


def record_history(count):
    """Two exports, real decisions and an import under way. `count` pods and budgets of theirs come with each."""
    common = [node("n1"), node("n2"), pod("busy", "3", on="n1", namespace="team"), pod("running", on="n2")]
    common += [created(owned(pod("short", "9"), "Deployment", "web"), minute(0))]
    for number, wave in enumerate(("first", "second"), 1):
        waiting, budgets = theirs(count, wave)
        common.append(pod(wave, "9"))
        store(export(*common, *waiting, *budgets), minute(10 * number))
    StoredAttempt.objects.filter(revision=1).update(origin="observed", agreement="agrees")
    stage = f"Storing {count + 5} objects"
    return Run.objects.create(kind="import", cluster=Cluster.objects.get(), status="running", stage=stage)


@pytest.fixture
def large_ids(db):
    store(export(node("n1"), pod("any")), minute(0))
    StoredAttempt.objects.update(id=FIRST_ID, run=None)
    Run.objects.create(id=2 * FIRST_ID, kind="import", status="failed")
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [StoredAttempt, Run]):
            cursor.execute(statement)
    kept = StoredAttempt.objects.get()
    kept.id += 1
    kept.save()  # SQLite moves its counter only on an insert
    clusters.delete(Cluster.objects.get())


def everything_shown(client, count):
    """By URL, each response that a limited viewer can get, with ids and the present time in a neutral form."""
    importing = record_history(count)
    own = list(StoredAttempt.objects.filter(namespace="shop").order_by("name", "id"))
    names = {str(row.id): f"attempt-{number}" for number, row in enumerate(own)}
    names |= {str(run.id): "run" for run in Run.objects.all()}

    def neutral(text):
        text = re.sub(r"(?<!\d)\d{7,8}(?!\d)", lambda found: names.get(found[0], found[0]), text)
        text = re.sub(rf"{timezone.now():%Y}-\d\d-\d\dT[\d:.]+Z", "now", text)
        return re.sub(r"\b[A-Za-z0-9]{64}\b", "csrf", text)

    subjects = [
        {"key": row.pod, "namespace": "shop", "name": row.name, "pk": row.id, "attempt_id": row.id} for row in own
    ]
    subjects += [{"name": name} for name in ("n1", "n2", "shared")]
    subjects += [
        {"target": f"Deployment/{namespace}/web", "kind": "Deployment", "namespace": namespace, "name": "web"}
        for namespace in ("shop", "team")
    ]
    subjects += [{"key": "team/second-0", "namespace": "team", "name": "second-0"}]
    allowed = [route for route in routes() if level_for(route, "GET") == Level.LIMITED_VIEWER and route != "api:schema"]
    urls = {url_of(route, cluster="shared", run_id=importing.id, **each) for route, each in product(allowed, subjects)}
    shown = {}
    for url in urls:
        for query in ("",) if url.startswith("/api/") else QUERIES:
            response = client.get(url + query)
            shown[neutral(url + query)] = neutral(f"{response.status_code}\n{response.getvalue().decode()}")
    clusters.delete(importing.cluster)
    return shown


def differences(one, other):
    """Each line that differs, with one URL that shows it."""
    assert one.keys() == other.keys()
    lines = {line.strip(): url for url in one for line in set(one[url].splitlines()) ^ set(other[url].splitlines())}
    return "\n".join(f"{url}: {line}" for line, url in sorted(lines.items()))


def test_a_limited_viewer_gets_the_same_responses_whatever_other_namespaces_wait_for(client_as, large_ids):
    tenant = client_as("tenant", "viewer", ["shop"])

    alone, among_others = everything_shown(tenant, 0), everything_shown(tenant, 3)

    assert not differences(alone, among_others), differences(alone, among_others)


def test_a_full_viewer_still_gets_the_totals(client_as):
    store(export(node("n1"), pod("ours", "9"), pod("theirs", "9", namespace="team")), minute(0))

    def newest(client):
        (revision,) = client.get("/api/v1/clusters/shared/revisions/").json()["results"]
        return revision["nodes"], revision["pods"], revision["pending"], sorted(revision["changes"])

    assert newest(client_as("all", "viewer")) == (1, 2, 2, ["Node", "Pod"])
    assert newest(client_as("tenant", "viewer", ["shop"])) == (1, None, None, [])
