import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.storage.builders import export, minute, node, pod
from tests.views.pages import created, owned, pooled

INCIDENTS = Path(__file__).parents[1] / "data" / "incidents"
HOSTILE = '"><img src=x onerror=alert(1)><script>alert(2)</script>'


@pytest.fixture(scope="module")
def server(start_server):
    server = start_server("--demo")
    (run,) = server.results("/api/v1/runs/?kind=demo")
    assert server.wait_for_run(run)["status"] == "succeeded"
    return server


def test_an_uploaded_export_shows_a_failure_and_a_score(page, server):
    fits = {"name": "more.json", "mimeType": "application/json", "buffer": export(pod("small", "1", uid=""))}
    incident = (INCIDENTS / "idle-but-fully-requested" / "cluster.yaml").read_bytes()
    page.goto(f"{server.url}/import/")
    page.get_by_label("Export files").set_input_files([{"name": "c.yaml", "mimeType": "", "buffer": incident}, fits])
    page.get_by_label("Cluster", exact=True).fill("uploaded")
    page.get_by_role("button", name="Import").click()

    page.get_by_role("link", name="shop/checkout").click()
    worker = page.locator("#verdicts").get_by_role("row", name="worker-1")
    expect(worker).to_contain_text("needs 1500m, 1420m of 3920m free")

    page.go_back()
    page.get_by_role("link", name="shop/small").click()
    # With it, worker-1 has 10% of its CPU free and 88% of its memory.
    expect(page.locator("#scores").get_by_role("row", name="worker-1")).to_contain_text("49 → 49 × 1 = 49")


def test_an_upload_that_is_refused_says_why_in_place_and_keeps_its_file(page, server):
    page.goto(f"{server.url}/import/")
    page.get_by_label("Export files").set_input_files({"name": "c.json", "mimeType": "", "buffer": export(node("a"))})
    for name, told in (("no spaces", "cannot name a cluster"), ("demo", "That is the demo")):
        page.get_by_label("Cluster", exact=True).fill(name)
        page.get_by_role("button", name="Import").click()
        expect(page.locator("#upload")).to_contain_text(told)
        expect(page.locator("#sending")).to_be_hidden()

    page.get_by_label("Cluster", exact=True).fill("retyped")
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("row", name="Node 1 0 0")).to_be_visible()


def test_home_leads_to_the_cause_and_on_to_a_fix_to_copy(page, server):
    page.goto(f"{server.url}/clusters/demo/")
    assert_accessible(page)
    page.get_by_role("listitem").filter(has_text="shop/checkout").get_by_role("heading").get_by_role("link").click()
    expect(page.locator("#cause")).to_contain_text("eu-west-1c")
    fix = page.locator("#fixes li").first
    expect(fix).to_contain_text("nodeTaintsPolicy: Honor")
    assert_accessible(page)

    fix.get_by_role("button", name="Copy").click()
    expect(fix.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("kubectl -n shop patch deployment.apps checkout")
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator(".page-head").get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("### shop/checkout-")


def test_a_workloads_name_leads_to_its_cause_in_two_steps(page, server):
    page.goto(f"{server.url}/clusters/demo/nodes/")

    page.get_by_label("Search pods, workloads and nodes").fill("invoices")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="billing/invoices", exact=True).click()

    expect(page.locator("#cause")).to_contain_text("team has no requests.cpu left, and 7 more pods need 3500m")
    expect(page.locator("#funnel")).to_contain_text("7 stop here")
    expect(page.locator("#fixes")).to_contain_text("Raise requests.cpu of ResourceQuota team from 1500m to 5")
    assert_accessible(page)


@pytest.mark.parametrize(("theme", "width"), [("light", 1440), ("dark", 390)])
def test_every_page_is_accessible_and_fits_the_screen(page, server, theme, width):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=theme)
    placement = server.json("/api/v1/attempts/?cluster=demo&outcome=scheduled&limit=1")["results"][0]["id"]
    pages = ["?at=30", "attempts/?q=gateway", "pods/?state=pending&q=o", "nodes/?pool=gpu", "capacity/"]
    pages += ["nodes/gpu-c01/", "pods/orders/postgres-2/", "search/?q=gate", "scale-up/"]
    pages += ["workloads/", "workloads/Deployment/edge/gateway/", "workloads/Job/analytics/reindex/"]
    for path in (
        *(f"clusters/demo/{name}" for name in pages),
        f"attempts/{placement}/",
        "clusters/",
        "import/",
        "runs/",
    ):
        page.goto(f"{server.url}/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert_accessible(page)


def test_filters_live_in_the_url_and_the_keyboard_opens_a_row(page, server):
    page.goto(f"{server.url}/clusters/demo/?at=30")
    page.keyboard.type("gn")
    page.wait_for_url("**/nodes/?at=30")
    page.keyboard.type("fgpu-b")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page).to_have_url(re.compile(r"at=30&q=gpu-b"))
    page.reload()
    page.keyboard.type("jj")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/clusters/demo/nodes/gpu-b02/?at=30")


def test_links_and_forms_keep_the_filters_just_typed(page, server):
    def typed(label, text):
        page.get_by_label(label).fill(text)
        page.wait_for_url(re.compile(f"={text}(&|#|$)"))

    def opens(control):
        with page.expect_navigation():
            control.click()
        return dict(parse_qsl(urlsplit(page.url).query))

    objects = [node("a"), node("b"), created(pod("web", on="a"), minute(0)), created(pod("db"), minute(0))]
    server.import_export("typed", export(*objects))
    server.import_export("typed", export(*objects, created(pod("late", on="a"), minute(5))))
    moment, by_name = page.locator("summary", has_text="Moment:"), "Filter by name or namespace"

    page.goto(f"{server.url}/clusters/typed/pods/?node=a")
    typed(by_name, "web")
    moment.click()
    page.get_by_label("View as of (UTC)").fill("2025-06-01T12:01")
    assert opens(page.get_by_role("button", name="Go")) == {"node": "a", "q": "web", "at": "2025-06-01T12:01"}
    expect(page.locator("tbody tr")).to_have_count(1)

    typed(by_name, "late")
    assert opens(page.get_by_role("link", name="Back to the latest")) == {"node": "a", "q": "late"}
    typed(by_name, "shop")
    moment.click()
    assert opens(page.get_by_role("link", name="Revision 1")) == {"node": "a", "q": "shop", "at": "1"}
    typed(by_name, "db")
    assert opens(page.get_by_role("link", name="node: a")) == {"q": "db", "at": "1"}
    typed(by_name, "we")
    moment.click()
    assert opens(page.get_by_role("link", name="Latest", exact=True)) == {"q": "we"}

    attempt = server.results("/api/v1/attempts/?cluster=typed&pod=shop/db")[0]
    page.goto(f"{server.url}/attempts/{attempt['id']}/")
    typed("Filter by node, pool or zone", "b")
    assert opens(page.locator("#scores").get_by_role("link", name="Node", exact=True)) == {
        "q": "b",
        "score-sort": "name",
    }
    typed("Filter by node, pool or zone", "a")
    assert opens(page.get_by_role("button", name="Compare")).keys() == {"q", "score-sort", "against"}
    expect(page.get_by_label("Filter by node, pool or zone")).to_have_value("a")


def test_the_chosen_theme_outlasts_the_page(page, server):
    page.goto(f"{server.url}/clusters/")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.goto(f"{server.url}/runs/")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_new_data_waits_while_the_cursor_is_on_the_rows_and_otherwise_comes_by_itself(page, server):
    def grow(*names):
        server.import_export("growing", export(*map(node, names)))
        page.clock.fast_forward(5000)

    page.clock.install()
    grow("b")
    page.goto(f"{server.url}/clusters/growing/nodes/")
    page.get_by_role("link", name="b", exact=True).hover()
    grow("a", "b")
    expect(page.get_by_role("button", name="Show newer data")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("button", name="Show newer data").click()
    expect(page.locator("tbody tr")).to_have_count(2)

    page.mouse.move(5, 5)
    grow("a", "b", "c")
    expect(page.locator("tbody tr")).to_have_count(3)


def test_a_page_that_loses_its_server_says_so(page, server, console_errors):
    page.clock.install()
    page.goto(f"{server.url}/clusters/demo/")
    page.context.set_offline(True)
    page.clock.fast_forward(5000)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    page.clock.fast_forward(5000)
    expect(page.locator("#offline")).to_be_hidden()
    console_errors.clear()


def test_hostile_text_from_a_cluster_stays_text(page, server):
    taints = [{"key": "k", "value": HOSTILE, "effect": "NoSchedule"}]
    waiting = owned(pod("web", nodeSelector={"disk": HOSTILE}), "Job", HOSTILE)
    waiting["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": HOSTILE}]
    server.import_export("hostile", export(pooled("a", "calm"), pooled("b", HOSTILE, HOSTILE)))
    server.import_export("hostile", export(pooled("a", "calm", taints=taints), pooled("b", HOSTILE, HOSTILE), waiting))
    (attempt,) = server.results("/api/v1/attempts/?cluster=hostile")
    pages = ("", "attempts/", "pods/", "nodes/", "capacity/", "nodes/b/", "pods/shop/web/", f"search/?q={HOSTILE}")
    for path in (*(f"clusters/hostile/{name}" for name in pages), f"attempts/{attempt['id']}/"):
        page.goto(f"{server.url}/{path}")
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator("main img, main script")).to_have_count(0)
