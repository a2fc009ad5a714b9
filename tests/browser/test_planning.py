"""The what-if form and its answers, from a real worker."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.autoscale.clusters import group
from tests.browser.accessibility import assert_accessible
from tests.engine.manifests import node, pod
from tests.whatif.workloads import exported, running_deployment, workload

HOSTILE = "<img src=x>"


@pytest.fixture(scope="module")
def cluster(shared_server):
    objects = exported(
        node("a"),
        node("b"),
        *running_deployment("web", "aab"),
        pod("debug", nodeName="a"),
        pod("big", "6"),
        pod("huge", "99"),
    )
    shared_server.import_export("planning", json.dumps({"kind": "List", "items": objects}).encode())
    return f"{shared_server.url}/clusters/planning"


def test_a_drain_with_more_changes_is_compared_and_its_placements_open(page, cluster):
    page.goto(f"{cluster}/what-if/?action=drain&target=a")
    page.get_by_role("button", name="Add a change").click()
    page.get_by_label("Change", exact=True).last.select_option("scale")
    page.get_by_label("Workload", exact=True).fill("web")
    page.get_by_label("Value").last.fill("2")
    page.get_by_label("Manifests").fill(typed := f"# before the release\n{json.dumps(workload('Job', 'migrate'))}")
    assert_accessible(page)
    page.get_by_role("button", name="Schedule the pods").click()

    expect(page.locator("#summary")).to_contain_text(
        "blocked by Pod default/debug. Every new or displaced pod gets a node (2)."
    )
    expect(page.get_by_role("row", name="Nodes in service")).to_have_text("Nodes in service21")
    assert_accessible(page)
    result = page.url
    page.locator("#placed").get_by_role("link", name="default/migrate-00001").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("migrate-00001")

    page.goto(result)
    page.get_by_role("link", name="Edit and run again").click()
    expect(page.get_by_label("Workload", exact=True)).to_have_value("web")
    expect(page.get_by_label("Manifests")).to_have_value(typed)
    expect(page.get_by_text("This is the trimmed text")).to_have_count(0)
    with page.context.new_page() as other_tab:
        other_tab.goto(page.url)
        expect(other_tab.get_by_text("This is the trimmed text")).to_be_visible()
        expect(other_tab.get_by_label("Manifests")).to_have_value(re.compile("^apiVersion: batch/v1"))
    page.get_by_label("Nodes", exact=True).first.fill("")
    page.get_by_role("button", name="Schedule the pods").click()
    expect(page.locator("#summary")).to_contain_text("Every new or displaced pod gets a node (1).")


def test_a_mistaken_change_keeps_the_form_and_says_what_to_write(page, cluster, console_errors):
    page.goto(f"{cluster}/what-if/?action=taint&target=a&value=gpu")
    page.get_by_role("button", name="Schedule the pods").click()
    expect(page.locator("#changes").get_by_role("alert")).to_contain_text("write KEY=VALUE:EFFECT")
    expect(page.get_by_label("Value").first).to_have_value("gpu")
    assert "400" in console_errors.pop()

    page.goto(f"{page.url}&at=1")  # a draft follows to another moment, and leaves that as it is
    expect(page.get_by_text("This tab has kept what you filled in")).to_be_visible()
    expect(page.get_by_label("Moment", exact=True)).to_have_value("1")
    page.get_by_role("button", name="Discard it").click()
    expect(page.get_by_text("This tab has kept what you filled in")).to_be_hidden()


def test_a_count_says_where_and_what_stops_the_next(page, cluster):
    page.goto(f"{cluster}/how-many/?pod=default/web-old-0")
    assert_accessible(page)
    page.get_by_role("button", name="Count").click()
    expect(page.locator("#summary")).to_have_text("Room for 4 more of pod default/web-old-0, on 2 nodes.")
    expect(page.get_by_text("2 Insufficient cpu")).to_be_visible()
    assert_accessible(page)


def test_a_plan_shows_its_cost_its_working_and_the_pods_that_it_cannot_help(page, cluster):
    page.goto(f"{cluster}/how-many/")
    page.get_by_label("Stop at").fill("0")  # too low, but no part of the next question
    page.get_by_label("Which nodes do I add?").check()
    expect(page.get_by_label("Stop at")).to_be_hidden()
    page.get_by_label("Expanders").fill("most-pods, least-waste")
    page.get_by_label("Node groups").fill(
        json.dumps({"groups": [group("large", "8", pricePerHour=0.4), group(HOSTILE, "32")]})
    )
    assert_accessible(page)
    page.get_by_role("button", name="Plan the scale-up").click()
    expect(page.locator("#summary")).to_have_text(
        "Add 1 node to place 1 pod, at 0.40 an hour. No new node helps 1 pod."
    )
    expect(page.locator("#not-helped")).to_contain_text("large: Insufficient cpu")
    expect(page.locator("#working").get_by_role("row", name=HOSTILE)).to_contain_text("Dropped by least-waste")
    assert_accessible(page)
