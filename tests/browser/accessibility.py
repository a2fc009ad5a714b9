from axe_playwright_python.sync_playwright import Axe


def assert_accessible(page):
    """No serious or critical axe-core finding on the page as it is now."""
    findings = [
        (violation["id"], node["html"], node["failureSummary"])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"][:3]
    ]
    assert not findings, f"{page.url}: {findings}"
