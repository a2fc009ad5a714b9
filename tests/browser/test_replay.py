import gzip

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.storage.builders import export, node, pod
from tests.support.server import run_schedviz

PATIENCE = 60_000


@pytest.fixture(scope="module")
def attempt(shared_server):
    """The pod is sent to `idle`, which is then cordoned."""
    lasting = node("busy"), pod("old", "2", on="busy")
    shared_server.import_export("replayed", export(*lasting, node("idle"), pod("web")))
    shared_server.import_export("replayed", export(*lasting, node("idle", unschedulable=True), pod("web", on="idle")))
    return shared_server.results("/api/v1/attempts/?cluster=replayed")[-1]["id"]


def test_an_attempt_is_replayed_as_it_was_and_then_under_another_algorithm(shared_server, attempt, page):
    page.goto(f"{shared_server.url}/attempts/{attempt}/")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_text("Identical: the same outcome")).to_be_visible(timeout=PATIENCE)

    page.get_by_label("Algorithm").select_option("round-robin")
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_text("In the replay the pod goes to busy.")).to_be_visible(timeout=PATIENCE)
    assert_accessible(page)

    page.get_by_role("link", name="Open the replayed attempt").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("shop/web")
    assert run_schedviz("replay", attempt, env=shared_server.env).returncode == 0


def test_its_state_is_downloaded_without_names(shared_server, attempt, page):
    page.goto(f"{shared_server.url}/attempts/{attempt}/")
    page.get_by_role("link", name="Download state").click()
    page.get_by_role("button", name="Make the file").click()
    expect(page.get_by_text("The file reproduces the attempt")).to_be_visible(timeout=PATIENCE)
    assert_accessible(page)

    with page.expect_download() as download:
        page.get_by_role("link", name="anonymized.json.gz").click()

    text = gzip.decompress(download.value.path().read_bytes())
    assert (text.count(b'"kind":"Node"'), b"busy" in text) == (2, False)


def test_the_timeline_leads_to_two_moments_and_to_a_replay_of_the_window(shared_server, attempt, page):
    page.goto(f"{shared_server.url}/clusters/replayed/timeline/")
    expect(page.locator("#marks")).to_contain_text("1 node cordoned")
    assert_accessible(page)

    page.get_by_role("link", name="Changes since").click()
    expect(page.locator("#nodes tbody")).to_contain_text("cordoned")
    assert_accessible(page)

    page.get_by_role("link", name="Replay a window").click()
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.get_by_role("row", name="Pods placed 1 1")).to_be_visible(timeout=PATIENCE)
    assert_accessible(page)
