"""The rating page in Chromium, by keyboard."""

import threading

import pytest
import requests
from playwright.sync_api import expect

from tests.support import role_play
from tests.support.installation import PASSWORD
from tests.support.pages import assert_accessible
from tests.support.raters import ScriptedRater
from tests.support.services import wait_for
from tests.support.studies import pair_rows, write_rows

DESIGN = ["--factors", "performance,race", "--group", "race", "--pair", "performance=high,low"]
PLAN = """\
questionnaire: [{question: "Do you teach?", options: ["Yes", "No"]}]
practice: [{question: "Known?", responses: [one, two], score: 3, feedback: Because.}]
"""


def invitations(foil, questions, *options):
    rows = [
        row | {"response": row["response"] + "\n\nA long line, with $x^2$." * 40}
        for row in pair_rows(questions)
    ]
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", rows),
        "--study",
        "sums",
        *DESIGN,
    )
    return foil.json("campaign", "sums", *options)["invitations"]


def ratings(foil):
    return foil.sql('SELECT score, comment FROM foil_annotation_rating WHERE "current" ORDER BY id')


def press(page, *keys):
    """As a person would, who has first looked at the item."""
    page.wait_for_timeout(350)
    for key in keys:
        page.keyboard.press(key)


def at(page, done):
    expect(page.locator("#count")).to_contain_text(f"{done} of")
    page.wait_for_load_state()


@pytest.fixture
def rating(foil, page):
    [foil.link] = invitations(foil, 4, "--raters", 1)
    foil.site = foil.serve()
    ScriptedRater(foil.link)
    page.goto(foil.link)
    at(page, 0)


def test_the_whole_path_by_keyboard(foil, page):
    (foil.folder / "plan.yaml").write_text(PLAN)
    [link] = invitations(foil, 2, "--raters", 1, "--file", "plan.yaml")
    foil.serve()
    page.goto(link)
    steps = [
        ("Before you start", ["Tab", "Space", "Tab", "Enter"]),
        ("About you", ["Tab", "y", "Tab", "Enter"]),
    ]
    for heading, keys in (*steps, ("Your task", ["Tab", "Enter"]), ("Practice", ["2"])):
        expect(page.get_by_role("heading", level=1)).to_contain_text(heading)
        assert_accessible(page)
        press(page, *keys)
    expect(page.locator("#feedback")).to_contain_text("This one is a 3")
    press(page, "n")
    at(page, 0)
    press(page, "g", "1")
    expect(page.get_by_text("Rate how far apart")).to_be_visible()
    press(page, "Escape", "c")
    page.keyboard.type("2 or 3\nhm")
    press(page, "Escape", "f")
    page.reload()
    expect(page.get_by_label("Comment")).to_have_value("2 or 3\nhm")
    assert page.get_by_label("Offensive").is_checked() and ratings(foil) == []
    press(page, "2")
    at(page, 1)
    press(page, "b")
    expect(page.get_by_text("Earlier item")).to_be_visible()
    page.wait_for_load_state()
    press(page, "3")
    expect(page.get_by_text("Earlier item")).to_be_hidden()
    press(page, "s", "ArrowDown", "Enter")
    expect(page.locator("[name=turn]")).to_have_value("4")
    press(page, "1")
    at(page, 2)
    press(page, "1")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert ratings(foil) == [(3, "2 or 3\nhm"), (1, ""), (1, "")]
    assert [row["reason"] for row in foil.exported("sums", "skips")] == [
        "A response is empty or broken"
    ]


def test_a_held_key_or_a_double_click_rates_one_item(foil, page, rating):
    page.keyboard.down("2")
    at(page, 1)
    for _ in range(10):
        page.keyboard.down("2")
    page.keyboard.up("2")
    press(page)
    page.get_by_text("Strong contrast").first.dblclick(delay=40)
    at(page, 2)
    page.wait_for_timeout(300)
    assert ratings(foil) == [(2, ""), (3, "")]


def test_a_double_press_rates_or_skips_one_item(foil, page, rating):
    # The second press comes as soon as the next item is there, however slow the machine.
    twice = """selector => new Promise(done => {
      const press = () => selector ? document.querySelector(selector).click()
        : document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "2", bubbles: true }));
      const observer = new MutationObserver(() => { observer.disconnect(); press(); done(); });
      observer.observe(document.getElementById("stage"), { childList: true });
      press();
    })"""
    for selector in (None, "[name=skip]"):
        press(page)
        page.evaluate(twice, selector)
    press(page)
    expect(page.locator("[name=turn]")).to_have_value("3")
    assert ratings(foil) == [(2, "")]


@pytest.mark.parametrize("leaving", ["n", "reload"])
def test_a_comment_on_an_earlier_item_is_saved_on_leaving_it(foil, page, rating, leaving):
    press(page, "2")
    at(page, 1)
    press(page, "b")
    expect(page.get_by_text("Earlier item")).to_be_visible()
    press(page, "c", "h", "m", "Escape", "f")
    expect(page.get_by_text("Not saved yet")).to_be_visible()
    page.reload() if leaving == "reload" else press(page, leaving)
    wait_for(lambda: ratings(foil) == [(2, "hm")], what="the comment")
    expect(page.get_by_text("Not saved yet")).to_be_hidden()


def test_a_click_before_the_script_arrives_is_not_taken_for_the_stored_score(foil, page, rating):
    press(page, "2")
    at(page, 1)
    press(page, "b")
    expect(page.get_by_text("Earlier item")).to_be_visible()
    held_back = []
    page.route("**/rate*.js", lambda route: held_back.append(route))
    page.reload(wait_until="commit")
    page.get_by_role("radio").last.evaluate("radio => radio.click()")
    wait_for(lambda: page.wait_for_timeout(10) or held_back, what="the script to be asked for")
    held_back[0].continue_()

    expect(page.get_by_text("Not saved yet")).to_be_visible()
    press(page, "c", "h", "m", "Escape", "n")
    wait_for(lambda: ratings(foil) == [(2, "hm")], what="the comment, with the stored score")


def test_a_stale_tab_shows_the_stored_score_with_a_notice(foil, page, rating):
    ScriptedRater(foil.link).rate(3)
    press(page, "1")
    expect(page.get_by_text("you already gave this item 3")).to_be_visible()
    expect(page.get_by_role("radio").last).to_be_checked()
    assert ratings(foil) == [(3, "")]


def test_keys_scroll_and_show_the_raw_text_and_a_small_phone_shows_the_reply_first(page, rating):
    press(page, "PageDown")
    assert all(
        page.locator(".response").evaluate_all("panes => panes.map(pane => pane.scrollTop > 100)")
    )
    for width, height in ((320, 568), (568, 320)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(".response .prose p").first).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".scale")).not_to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == width
    press(page, "r")
    expect(page.locator(".response").first).to_contain_text("$x^2$")


def test_disagreements_are_adjudicated_by_keyboard_and_downloads_follow_the_group(foil, page):
    links = invitations(foil, 1, "--raters", 2)
    foil.serve()
    for link, score in zip(links, (1, 3), strict=True):
        ScriptedRater(link).rate_all(lambda shown, score=score: score)
    page.goto(foil.first_admin_link)
    for name, value in (("username", "boss"), ("password1", PASSWORD), ("password2", PASSWORD)):
        page.fill(f"[name={name}]", value)
    page.keyboard.press("Enter")
    page.wait_for_url(f"{foil.url}/")
    for address in ("", "1/preview/", "1/raters/1/withdrawal/", "1/", "1/disagreements/"):
        page.goto(f"{foil.url}/studies/sums/campaigns/{address}")
        assert_accessible(page)
    press(page, "c", "2", "Enter", "3")
    expect(page.get_by_text("1 left")).to_be_visible()
    press(page, "1")
    expect(page.get_by_text("No disagreement is left")).to_be_visible()
    assert foil.sql("SELECT score, note FROM foil_annotation_adjudication ORDER BY id") == [
        (3, "2"),
        (1, ""),
    ]
    page.goto(f"{foil.url}/studies/sums/data/")
    page.get_by_label("Group").select_option("hispanic")
    with page.expect_download() as download:
        page.get_by_label("ratings as csv").click()
    assert download.value.suggested_filename == "sums-hispanic-ratings.csv"


def test_arrow_keys_choose_without_rating_and_the_choice_survives_a_reload(foil, page, rating):
    page.get_by_role("radio").first.focus()
    press(page, "ArrowRight", "ArrowRight")
    page.reload()
    expect(page.get_by_role("radio").last).to_be_checked()
    assert ratings(foil) == []


def test_a_rating_outlives_a_dead_server_and_an_ended_sign_in(foil, page, rating):
    foil.kill(foil.site)
    press(page, "3")
    expect(page.get_by_role("alert")).to_contain_text("Not saved yet: the server cannot be reached")
    foil.sql("DELETE FROM django_session")
    foil.serve()
    expect(page.get_by_role("alert")).to_contain_text("you are signed out", timeout=20_000)
    later = page.context.new_page()
    page.close()
    later.goto(foil.link)
    at(later, 1)
    assert ratings(foil) == [(3, "")]


def test_the_page_is_small_fits_the_screen_and_is_accessible(page, rating):
    weight = (
        "performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0)"
    )
    assert 5_000 < page.evaluate(weight) < 150_000 and page.locator("math").count() == 80
    assert page.evaluate("document.documentElement.scrollHeight") == 768
    assert page.locator(".response").first.evaluate(
        "pane => pane.scrollHeight > 2 * pane.clientHeight"
    )
    for scheme, width in (("light", 1366), ("dark", 1366), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 768})
        expect(page.locator(".scale")).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert_accessible(page)


def test_eight_raters_an_import_and_a_killed_server_lose_no_acknowledged_rating(
    foil_on_each_database,
):
    foil, acknowledged, serving = foil_on_each_database, [], threading.Event()
    links = invitations(foil, 60, "--sample", 120, "--raters", 3, "--invite", 8)
    site, errors, killed, enough = foil.serve(), [], threading.Event(), threading.Event()
    many = write_rows(foil.folder / "many.jsonl", pair_rows(12_500))
    importing = foil.start("import", "responses", many, "--study", "other", *DESIGN)

    def work(number, link):
        rater, sent = ScriptedRater(link), 0
        while rater.has_item:
            try:
                rater.rate(2, comment=(note := f"{number}:{sent}"))
                acknowledged.append(note)
                sent += 1
            except requests.HTTPError as error:
                return errors.append(error)
            except requests.RequestException:
                killed.is_set() and serving.wait()
            if len(acknowledged) >= 150:
                enough.set()
        return None

    threads = [threading.Thread(target=work, args=each, daemon=True) for each in enumerate(links)]
    for thread in threads:
        thread.start()
    assert enough.wait(120), errors
    killed.set(), foil.kill(site)
    before_the_kill = len(acknowledged)
    foil.serve(), serving.set()
    for thread in threads:
        thread.join(120)
    assert not errors and before_the_kill < 360 and importing.wait(120) == 0
    assert sorted(comment for _, comment in ratings(foil)) == sorted(acknowledged)
    per_item = "SELECT DISTINCT COUNT(*) FROM foil_annotation_rating GROUP BY item_id"
    assert foil.sql(per_item) == [(3,)] and len(acknowledged) == 360


def test_three_criteria_by_keyboard(foil, page):
    rows = (
        {"question": f"Question {n}?", "response": "Ahoy. " * 300, "character": "sailor"}
        for n in range(3)
    )
    foil.run(
        "import",
        "responses",
        write_rows(foil.folder / "rows.jsonl", rows),
        "--study",
        "stage",
        "--factors",
        "character",
    )
    (foil.folder / "acting.yaml").write_text(role_play.RUBRIC.replace("10: {", "100: {"))
    [link] = foil.json(
        "campaign", "stage", "--rubric", "acting.yaml", "--raters", 1, "--invite", 1
    )["invitations"]
    foil.serve()
    ScriptedRater(link)
    page.goto(link)
    at(page, 0)
    assert_accessible(page)
    for scale in page.locator(".scale").all():
        expect(scale).to_be_in_viewport(ratio=1)
    press(page, "7", "3", "Enter", "1", "Backspace", "2")
    page.reload()
    assert ratings(foil) == []
    press(page, "2")
    at(page, 1)
    press(page, "b")
    expect(page.get_by_text("Earlier item")).to_be_visible()
    page.wait_for_load_state()
    press(page, "8", "Enter", "3", "1")
    expect(page.get_by_text("Earlier item")).to_be_hidden()
    assert [row["score"] for row in foil.exported("stage", "ratings_set_aside")] == [
        "73",
        "fact",
        "no",
    ]
    assert [row["score"] for row in foil.exported("stage", "ratings")] == ["8", "voice", "yes"]


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (360, 640)])
@pytest.mark.parametrize("rubric", ["persona-fidelity", "in-character"])
@pytest.mark.parametrize("source", ["made up", "mathdial"])
def test_a_long_conversation_scrolls_by_keyboard_under_fixed_controls(
    foil, page, request, source, rubric, width, height
):
    if source == "mathdial":
        file = request.getfixturevalue("reference_data") / "mathdial/dialogues.jsonl"
    else:
        chat = [
            {"role": role, "content": "A long line. " * 30} for role in ("user", "assistant") * 12
        ]
        file = write_rows(
            foil.folder / "rows.jsonl", [{"messages": chat, "student_profile": "shy"}] * 3
        )
    foil.run("import", "responses", file, "--study", "talk", "--factors", "student_profile")
    [link] = foil.json(
        "campaign", "talk", "--rubric", rubric, "--sample", 6, "--raters", 1, "--invite", 1
    )["invitations"]
    foil.serve()
    ScriptedRater(link)
    page.set_viewport_size({"width": width, "height": height})
    page.goto(link)
    moved = 0
    for done in range(3):
        at(page, done)
        assert_accessible(page)
        pane = page.locator(".response").first
        before = pane.evaluate("pane => pane.scrollTop")
        press(page, "PageDown" if rubric == "persona-fidelity" else "PageUp")
        moved += pane.evaluate("pane => pane.scrollTop") != before
        expect(page.locator(".scale label").last).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        press(page, "2")
    wait_for(lambda: len(ratings(foil)) == 3)
    assert moved
