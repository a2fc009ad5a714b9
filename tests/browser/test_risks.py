"""The Risks page and the audit's route, with a real worker."""

from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.views.risky import PINNED, cluster_with, deployment


def test_a_new_risk_is_found_unasked_and_opens_as_a_what_if(page, shared_server):
    shared_server.import_export("risky", cluster_with(deployment("db")))
    run = shared_server.wait_for_run(shared_server.post("/api/v1/clusters/risky/audits/"))
    assert [risk["scenario"] for risk in run["result"]["risks"]] == PINNED
    shared_server.import_export("risky", cluster_with(deployment("db"), deployment("cache")), "replace")

    page.goto(f"{shared_server.url}/clusters/risky/")
    page.get_by_role("link", name="Risks").click()
    expect(page.locator("#summary")).to_have_text("6 risks in 2 of 2 workloads.")
    expect(page.get_by_text("NEW", exact=True)).to_have_count(3)
    assert_accessible(page)
    page.evaluate("document.querySelectorAll('.risk details').forEach((each) => (each.open = true))")
    command = page.locator(".snippet", has_text="kubectl").first
    command.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == command.locator("pre").text_content()

    with page.expect_navigation():
        page.get_by_role("button", name="Audit now").click()
    expect(page.get_by_text("NEW", exact=True)).to_have_count(0)
    page.get_by_label("Scenario").select_option("zone-loss")
    expect(page.locator(".risk")).to_have_count(2)
    page.get_by_role("button", name="Open as a what-if").first.click()
    expect(page.get_by_role("row", name="Nodes in service")).to_have_text("Nodes in service31")
