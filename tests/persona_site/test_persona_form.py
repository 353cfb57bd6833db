import re

from playwright.sync_api import expect

from tests.support.installation import PASSWORD
from tests.support.pages import assert_accessible


def test_a_conversation_study_is_written_in_the_form_with_a_live_preview(foil, scripted, page):
    foil.use(
        scripted(
            lambda asked: (
                "Score: 2" if "Score" in asked.text else f"Said after {len(asked['messages'])}."
            )
        )
    )
    foil.serve()
    page.goto(foil.first_admin_link)
    for name, value in {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}.items():
        page.fill(f"[name={name}]", value)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="System").click()
    page.get_by_label("Model", exact=True).fill("openai/m")
    page.get_by_role("button", name="Allow").click()
    page.goto(f"{foil.url}/new/personas/")
    page.get_by_label("Name of a persona").last.fill("pirate")
    page.get_by_label("Text of a persona").nth(2).fill("You say <b>arr</b>: often.")
    page.get_by_label("Open questions").fill("Where is the gold?\nWho are you?")
    expect(page.locator("#preview")).to_contain_text(
        re.compile("You say <b>arr</b>: often.*Where is the gold", re.DOTALL)
    )
    expect(page.get_by_label("Name of a persona")).to_have_count(4)
    assert_accessible(page)
    page.get_by_label("Study name").fill("crew")
    page.locator("[name=models]").check()
    page.locator("[name=judges]").check()
    page.get_by_label("Rubric").select_option("in-character")
    page.get_by_label("Conversation partner").select_option("openai/m")
    page.get_by_role("button", name="Check it").click()
    page.get_by_role("button", name="Start the study").click()
    expect(page.locator("[data-state=finished]")).to_be_visible(timeout=90_000)
    assert foil.json("status", "crew")["verdicts"]["done"] == 3 * 2 * 4
