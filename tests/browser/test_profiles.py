import json

from playwright.sync_api import expect

from tests.browser.accessibility import assert_accessible
from tests.engine.manifests import node, pod
from tests.profiles.running import configuration, plugin_set


def weighting(plugin, weight):
    return json.dumps(configuration({"plugins": {"score": plugin_set((plugin, weight), disabled=["*"])}}), indent=1)


def test_a_profile_is_checked_saved_assigned_and_edited(shared_server, page, console_errors):
    shared_server.import_export("profiled", json.dumps([node("a"), pod("p")]).encode())
    page.goto(f"{shared_server.url}/profiles/")
    assert_accessible(page)
    page.get_by_role("link", name="New profile").click()
    page.get_by_label("Name", exact=True).fill("tuned")

    page.get_by_label("Configuration").fill(weighting("<b>Gang</b>", 7))
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text('ScorePlugin "<b>Gang</b>" does not exist')).to_be_visible()
    console_errors[:] = [error for error in console_errors if "400" not in error]

    page.get_by_label("Configuration").fill(typed := f"# images are large here\n{weighting('ImageLocality', 7)}")
    page.get_by_role("button", name="Check").click()
    expect(page.locator(".bars")).to_have_text("ImageLocality7")
    assert_accessible(page)

    page.get_by_role("button", name="Save").click()
    page.get_by_label("Cluster to assign it to").select_option("profiled")
    page.get_by_role("button", name="Assign").click()
    expect(page.get_by_text("profiled is now evaluated with tuned.")).to_be_visible()

    page.get_by_role("link", name="Edit").click()
    expect(page.get_by_label("Configuration")).to_have_value(typed)
    page.get_by_label("Configuration").fill(weighting("ImageLocality", 9))
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".bars")).to_have_text("ImageLocality9")
    assert_accessible(page)

    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".bars")).to_have_text("ImageLocality7")
