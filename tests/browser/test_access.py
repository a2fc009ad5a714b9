import re

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.storage.builders import export, node
from tests.support.server import run_schedviz

PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def guarded(start_server):
    server = start_server(env={"SCHEDVIZ_AUTH": "password", "SCHEDVIZ_MAX_UPLOAD_BYTES": "1000000"})
    made = run_schedviz("create-admin", "--token", env=server.env, input=PASSWORD)
    server.headers = {"Authorization": f"Bearer {re.search(r'sv_[-_a-zA-Z0-9]+', made.stdout)[0]}"}
    return server


def log_in(page, name="admin"):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()
    page.get_by_role("link", name="Your account").wait_for()


def log_in_at(page, url):
    page.goto(url)
    assert_accessible(page)
    log_in(page)


def test_an_admin_logs_in_gives_a_role_and_makes_a_token(page, guarded, console_errors):
    log_in_at(page, f"{guarded.url}/people/")

    page.get_by_label("To a").select_option("group")
    page.get_by_label("Name", exact=True).fill("shop-team")
    page.get_by_label("Namespaces").fill("shop, web")
    page.get_by_role("button", name="Give role").click()
    page.get_by_role("cell", name="shop, web").wait_for()
    assert_accessible(page)

    page.get_by_role("link", name="Your account").click()
    page.get_by_label("Name", exact=True).fill("prometheus")
    page.get_by_role("button", name="Make token").click()
    token = page.get_by_text("sv_").inner_text()
    assert_accessible(page)

    page.reload()
    expect(page.get_by_text("You already have a token named prometheus")).to_be_visible()
    expect(page.get_by_role("row", name="prometheus")).to_have_count(1)
    assert "400" in console_errors.pop()
    assert guarded.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status == 200


def test_an_upload_over_the_limit_is_refused_in_words(page, guarded, console_errors, tmp_path):
    (tmp_path / "large.json").write_bytes(b" " * (40 << 20))
    log_in_at(page, f"{guarded.url}/import/")

    page.locator("input[type=file]").set_input_files(tmp_path / "large.json")
    page.get_by_role("button", name="Import").click()

    expect(page.locator("#sending")).to_contain_text("The upload is over the limit of 1,000,000 bytes.")
    assert all("413" in error for error in console_errors)
    console_errors.clear()


def test_a_half_filled_form_outlasts_a_login_for_its_author_alone(page, guarded, console_errors):
    def end_login():
        page.context.clear_cookies(name="schedviz_session")

    guarded.import_export("prod", export(node("a")))
    page.goto(f"{guarded.url}/people/new/")
    log_in(page)
    page.get_by_label("Name", exact=True).fill("second")
    page.get_by_label("Password").fill(PASSWORD)
    end_login()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Your login has ended")).to_be_visible()
    assert PASSWORD not in page.evaluate("JSON.stringify(sessionStorage)")
    log_in(page)
    expect(page.get_by_label("Name", exact=True)).to_have_value("second")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Name", exact=True).fill("second")
    page.get_by_label("Role", exact=True).select_option("admin")
    page.get_by_role("button", name="Give role").click()
    page.get_by_role("link", name="New user").click()
    expect(page.get_by_label("Name", exact=True)).to_have_value("")  # that draft was sent

    page.goto(f"{guarded.url}/clusters/prod/what-if/")
    page.get_by_label("Can I upgrade a pool?").check()
    page.get_by_label("Surge").fill("3")
    page.get_by_role("button", name="Add a change").click()
    page.get_by_label("Change", exact=True).last.select_option("lose-zone")
    page.get_by_label("Zone", exact=True).fill("east")
    page.get_by_label("Manifests").fill("# mine")
    end_login()
    page.reload()  # as the page's poll does when it finds that out
    log_in(page)
    expect(page.get_by_text("This tab has kept what you filled in")).to_be_visible()
    for label, value in (("Surge", "3"), ("Zone", "east"), ("Manifests", "# mine")):
        expect(page.get_by_label(label, exact=True)).to_have_value(value)

    end_login()
    page.get_by_role("button", name="Play the upgrade").click()
    log_in(page, "second")
    expect(page.get_by_label("Manifests")).to_have_value("")
    assert "mine" not in page.evaluate("JSON.stringify(sessionStorage)")
    with page.expect_navigation():
        page.evaluate("history.go(-2)")  # to the first user's form
    expect(page.get_by_role("link", name="Your account")).to_have_attribute("title", "second: admin")
    expect(page.get_by_label("Manifests")).to_have_value("")

    page.goto(f"{guarded.url}/people/")
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("button", name="Delete admin").click()
    page.reload()
    expect(page.get_by_role("link", name="admin", exact=True)).to_be_visible()

    page.get_by_role("link", name="Your account").click()
    page.get_by_label("Name", exact=True).fill("half a name")
    page.get_by_role("button", name="Log out").click()
    page.get_by_label("Username").wait_for()
    assert "half" not in page.evaluate("JSON.stringify(sessionStorage)")
    console_errors[:] = [error for error in console_errors if "401" not in error]  # of a poll between two logins
