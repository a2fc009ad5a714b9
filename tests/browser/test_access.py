import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.support.server import run_schedviz

PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def guarded(start_server):
    server = start_server(env={"SCHEDVIZ_AUTH": "password", "SCHEDVIZ_MAX_UPLOAD_BYTES": "1000000"})
    assert run_schedviz("create-admin", env=server.env, input=PASSWORD).returncode == 0
    return server


def log_in_at(page, url):
    page.goto(url)
    assert_accessible(page)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()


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
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)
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
