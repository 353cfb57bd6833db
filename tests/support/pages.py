from axe_playwright_python.sync_playwright import Axe


def assert_accessible(page):
    grave = [
        each
        for each in Axe().run(page).response["violations"]
        if each["impact"] in ("serious", "critical")
    ]
    assert not grave, [(page.url, each["id"], each["nodes"][0]["html"]) for each in grave]
