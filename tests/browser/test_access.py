import pytest

from tests.browser.accessibility import assert_accessible
from tests.support.server import run_schedviz

PASSWORD = "correct horse battery"


@pytest.fixture(scope="module")
def guarded(start_server):
    server = start_server(env={"SCHEDVIZ_AUTH": "password"})
    assert run_schedviz("create-admin", env=server.env, input=PASSWORD).returncode == 0
    return server


def test_an_admin_logs_in_gives_a_role_and_makes_a_token(page, guarded):
    page.goto(f"{guarded.url}/people/")
    assert_accessible(page)
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Log in").click()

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

    assert guarded.get("/metrics", headers={"Authorization": f"Bearer {token}"}).status == 200
