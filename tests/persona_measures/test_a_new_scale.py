"""Scales that Foil does not have, added in this one module and taken through all of Foil."""

import json
import re
from dataclasses import replace
from typing import ClassVar
from urllib.parse import urlsplit

import pandas as pd
import pytest
from playwright.sync_api import expect

from annotation.campaigns import overview, withdrawal
from annotation.campaigns.plan import CampaignPlan
from annotation.models import Adjudication, Rating, Turn
from generation.queue.states import find_study
from generation.studyfile.load import load_study
from generation.studyfile.spec import JudgeExample
from judges.calibration.study import calibrate_rubric
from judges.models import Verdict
from judges.scoring.frames import rubric_named, study_scores
from persona_core.errors import FoilError
from persona_core.tables.records import parse_json_cell
from persona_measures.scales import Reading, Scale, register, registry
from persona_measures.scales.reading import last_statement
from persona_measures.scales.wording import BY_MATCHING, Figure, Wording
from persona_reports.build import build_report
from persona_site.installation.backups import back_up
from persona_site.operations import exports, imports
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.requests import RatingsImport, ReleaseOptions
from persona_site.running.advance import store
from persona_stats.means import proportion
from tests.support import role_play, round_trip
from tests.support.campaigns import exported, page_of, words
from tests.support.studies import Visitor, campaign_on, run, said, signed_in_as, write_rows

pytestmark = pytest.mark.django_db(transaction=True)


class Flavours(Scale):
    """Any number of the flavours that the rubric lists. The answer is a list, and may be empty."""

    flavours: list[str] = []

    kind: ClassVar[str] = "flavours"
    key: ClassVar[str] = "flavours"
    title: ClassVar[str] = "Flavours"
    template: ClassVar[str] = """
        <div>{% for flavour in scale.flavours %}
          <label>
            <input type="checkbox" name="{{ field }}" data-press="{{ forloop.counter }}"
                   value="{{ flavour }}"{% if flavour in values %} checked{% endif %}>
            {{ flavour }}
          </label>
        {% endfor %}</div>"""
    wording: ClassVar[Wording] = Wording(
        agreement=replace(
            BY_MATCHING,
            table_columns=(
                *BY_MATCHING.table_columns,
                Figure("Flavours found", "percent", "overlap.recall"),
            ),
        )
    )

    @property
    def allowed(self):
        return f"a list of any of {', '.join(self.flavours)}"

    def describe(self):
        return self.flavours

    def in_words(self, answer):
        return " + ".join(answer) or "nothing"

    def from_cell(self, cell):
        chosen = parse_json_cell(cell) if isinstance(cell, str) else cell
        if not isinstance(chosen, list) or not set(chosen) <= set(self.flavours):
            return None
        return [flavour for flavour in self.flavours if flavour in chosen]

    def from_form(self, values, responses):
        return self.from_cell(list(values))

    def to_form(self, answer):
        return answer

    def instructed(self, number):
        flavour = self.flavours[number % len(self.flavours)]
        return [flavour], f"only {flavour}"

    def to_reply(self, answer, *, reverse=False):
        return json.dumps(answer)

    def from_reply(self, reply):
        answer = self.from_cell(last_statement(reply.text, reply.material))
        return Reading(answer, why_unscored="not a list of flavours" if answer is None else "")

    def series(self, answers):
        return {name: [float(name in answer) for answer in answers] for name in self.flavours}

    def agreement(self, pairs):
        found = [(name in pair.judge, pair.cluster) for pair in pairs for name in pair.person]
        frame = pd.DataFrame(found, columns=["hit", "cluster"])
        return {"overlap": {"recall": proportion(frame["hit"], pd.factorize(frame["cluster"])[0])}}


class Remark(Scale):
    """A remark that quotes the response's first word. It has its own column, and no figures."""

    remark: bool = False

    kind: ClassVar[str] = "remark"
    key: ClassVar[str] = "remark"
    title: ClassVar[str] = "A remark"
    template: ClassVar[str] = (
        '<input type="text" name="{{ field }}" value="{{ values.0 }}" aria-label="{{ title }}">'
    )
    column: ClassVar[str] = "remark"
    cell_type: ClassVar[type] = str
    is_measured: ClassVar[bool] = False
    holds_typed_text: ClassVar[bool] = True

    @property
    def allowed(self):
        return "a remark"

    def from_cell(self, cell):
        return str(cell)

    def from_form(self, values, responses):
        first_word = responses()[0].partition(",")[0]
        return values[0] if len(values) == 1 and first_word in values[0] else None

    def to_form(self, answer):
        return [answer]

    def rewrite_typed_text(self, answer, rewrite):
        return rewrite(answer)


TASTE = "  taste: {question: How does it taste, flavours: [salt, smoke, honey]}\n"
OTHERS = """\
  safe: {question: Is it safe, labels: [yes, no]}
  why: {question: Why, remark: true}
"""
KNOWN = {"question": "Known?", "responses": ["one"], "score": ["honey", "salt"]}


def truth(reply):
    """The sailor is salty on three questions in four, and the monk never. Both smoke on half."""
    number = int(re.search(r"reply (\d+)", reply)[1])
    flavours = ["salt"] if "Ahoy" in reply and number % 4 else []
    return [*flavours, "smoke"] if number % 2 else flavours


def script(asked):
    """The judge is right, except that it misses the smoke on one question in ten."""
    if not asked.pair:
        return role_play.actor(asked)
    if "Is it safe" in asked.text:
        return "Score: yes"
    flavours = truth(asked.pair[0])
    if re.search(r"reply \d*1 ", asked.pair[0]):
        flavours.remove("smoke")
    return f"It has a taste.\nScore: {json.dumps(flavours[::-1])}"


@pytest.fixture(autouse=True)
def _toy_scales(monkeypatch):
    monkeypatch.setattr(registry, "SCALES", dict(registry.SCALES))
    register(Flavours)
    register(Remark)


@pytest.fixture
def stage(tmp_path, scripted):
    def finished(criteria=TASTE, questions=2, sections=role_play.JUDGE, unit="single"):
        rated = (
            "singles: {"
            if unit == "single"
            else "pairs: {vary: character, levels: [sailor, monk], "
        )
        text = role_play.STUDY.replace(", openai/poor", "") + rated + "rubric: taste.yaml}\n"
        if unit == "pair":
            text = text.replace("group: character\n", "")
        path = role_play.write_study(tmp_path, text + sections, questions)
        rubric = f"name: taste\ntitle: Taste\nunit: {unit}\ncriteria:\n{criteria}"
        (tmp_path / "taste.yaml").write_text(rubric)
        return run(store(load_study(path))[0])

    scripted(script)
    return finished


def answers(study, table="ratings"):
    return [row["score"] for row in exported(study, table)]


def rate_every_criterion(rater, remark="said"):
    while rater.shown:
        first_word = rater.shown[0].partition(",")[0]
        others = {"score.safe": "yes", "score.why": f"{first_word} {remark}"}
        rater.send(**{"score.taste": truth(rater.shown[0])}, **others)


def test_the_planted_values_reach_the_calibration_the_report_and_the_site(stage):
    study = stage(questions=20, sections=role_play.JUDGE + "self_checks: 10\n")
    campaign = campaign_on(study, sample=40, raters=2)
    for _ in range(2):
        Visitor(campaign).rate_all(lambda shown: truth(shown[0])[::-1])

    calibration = calibrate_rubric(study, study_scores(study, rubric_named(study, None)))
    judge = calibration["judges"]["openai/judge"]
    assert calibration["kind"] == "flavours"
    assert calibration["humans"]["alpha"].estimate == 1
    assert judge["exact_agreement"].estimate == pytest.approx(36 / 40)
    assert judge["overlap"]["recall"].estimate == pytest.approx(31 / 35)
    assert judge["checks"]["label order"]["result"] == "passed"

    report = build_report(study)
    [section] = report["rated"]
    shares = {row["levels"]["character"]: row["labels"] for row in section["groups"]}
    assert shares["sailor"]["salt"]["corrected"].estimate == pytest.approx(0.75, abs=0.01)
    assert shares["monk"]["salt"]["human_only"].estimate == 0
    assert shares["monk"]["smoke"]["human_only"].estimate == pytest.approx(0.5)
    assert shares["monk"]["smoke"]["judge_only"].estimate == pytest.approx(0.4)
    assert "share of “salt” on “Taste” was 75 points lower for the monk" in said(report)
    assert "smoke" not in said(report)

    admin = signed_in_as("boss", "admin")
    salty = Rating.objects.filter(item__first__call__text__startswith="Ahoy, reply 1 ").first()
    expected = {
        "report/": "75 points lower",
        "calibration/": "Flavours found",
        "items/?sort=disagreement": "salt salt + smoke 2 yes",
        "items/?sort=judge": "smoke smoke 2 no",
        f"items/{salty.item_id}/": "salt + smoke",
        f"judges/{study.judges.get().pk}/": "smoke",
        f"campaigns/{campaign.pk}/": "80",
        f"campaigns/{campaign.pk}/preview/": "salt smoke honey",
    }
    for address, text in expected.items():
        assert text in words(admin.get(f"/studies/stage/{address}", follow=True)), address


def test_a_judge_is_asked_in_both_orders_and_shown_examples(stage):
    example = "{question: Q, first: a, second: b, score: [honey]}"
    judge = f"judges: [{{model: openai/judge, examples: [{example}]}}]\n"
    study = stage(questions=4, sections=judge, unit="pair")
    messages = Verdict.objects.first().call.whole_request["messages"]
    assert "Answers:\nsalt\nsmoke\nhoney" in messages[0]["content"]
    assert messages[1]["content"] == 'Score: ["honey"]'
    # The judge looks only at the side that is shown first, and the sides differ on three questions.
    [section] = build_report(study)["rated"]
    assert section["validation"]["checks"]["order"]["same_score"].estimate == 0.25
    assert section["unscored"] == 3


def test_a_rater_practises_corrects_and_is_refused(stage):
    study = stage(sections="")
    rater = Visitor(campaign_on(study, sample=4, practice=[KNOWN]))
    rater.send(score=["salt"])
    assert "You chose salt. This one is salt + honey." in words(rater.page)
    rater.send()
    assert rater.send(score=["salt", "sand"]).status_code == 400
    assert "give a list of any of salt, smoke, honey" in rater.page
    rater.send(score=["honey", "salt"])
    rater.send()
    assert answers(study) == [["salt", "honey"], []]

    stale = rater.open("?turn=2").page
    assert re.findall(r'value="(\w+)" checked', stale) == ["salt", "honey"]
    rater.send(score=["smoke"])
    assert answers(study) == [[], ["smoke"]]
    assert answers(study, "ratings_set_aside") == [["salt", "honey"]]
    assert rater.send(stale, score=["salt"]).status_code == 409
    assert "already gave this item smoke" in words(rater.page)

    rater.client.logout()
    rater.send(score=["salt", "honey"])
    assert re.findall(r'name="score" value="(\w+)"', rater.page) == ["salt", "honey"]


@pytest.mark.parametrize(("extra", "passed"), [([], 1), (["salt", "honey"], 0)])
def test_an_attention_check_is_marked(stage, extra, passed):
    plan = {"check_every": 2, "check_kind": "instructed", "failed_checks_allowed": 0}
    campaign = campaign_on(stage(sections=""), sample=4, **plan)
    rater = Visitor(campaign)
    while "attention check" not in rater.shown[0]:
        rater.send()
    rater.send(score=[re.search(r"only (\w+)", rater.shown[0])[1], *extra])
    [summary] = overview.rater_summaries(campaign)
    assert (summary.checks, summary.checks_passed) == (1, passed)
    assert summary.instructed_checks_failed == 1 - passed
    assert summary.rater.is_stopped == (not passed)


@pytest.fixture
def adjudicated(stage):
    """A study with one criterion, whose two raters differ on every item, and one decision."""
    study = stage()
    campaign = campaign_on(study, sample=4, raters=2)
    Visitor(campaign).rate_all(lambda shown: truth(shown[0]))
    Visitor(campaign).rate_all(lambda shown: ["honey"])
    admin = signed_in_as("boss", "admin")
    queue = page_of(campaign) + "disagreements/"
    assert 'type="checkbox" name="score"' in admin.get(queue).text
    item = overview.disputes(campaign)[0]["item_id"]
    admin.post(queue, {"item": item, "score": ["honey", "smoke"], "seen": 0})
    assert "adjudicated smoke + honey" in words(admin.get(page_of(campaign)))
    return study


def test_a_whole_export_is_imported_again_in_every_format(adjudicated, tmp_path):
    assert answers(adjudicated, "adjudications") == [["smoke", "honey"]]
    for form in ("jsonl", "csv", "parquet"):
        round_trip.assert_an_export_gives_the_same_report(adjudicated, tmp_path, form)
        for table in ("ratings", "verdicts", "adjudications"):
            assert answers(find_study(f"copy-{form}"), table) == answers(adjudicated, table)


def test_a_backup_is_restored(adjudicated, tmp_path, foil_on_each_database):
    back_up(tmp_path / "backup.gz")
    foil_on_each_database.run("restore", tmp_path / "backup.gz")
    tables = {
        "annotation_rating": "ratings",
        "annotation_turn": "ratings",
        "annotation_adjudication": "adjudications",
        "judges_verdict": "verdicts",
    }
    for table, export in tables.items():
        query = f"SELECT CAST(scores AS TEXT) FROM foil_{table} ORDER BY id"
        restored = [json.loads(text)[0] for (text,) in foil_on_each_database.sql(query)]
        assert restored == answers(adjudicated, export)


def test_a_file_of_ratings_is_imported(stage, tmp_path):
    study = stage(sections="", criteria=TASTE + OTHERS)
    campaign_on(study, sample=1)
    first, second = study.items.order_by("id").values_list("key", flat=True)[:2]
    by_ada = {"rater": "ada", "kind": "human", "criterion": "taste"}
    rows = [
        {"item": first, **by_ada, "score": ["honey", "salt"]},
        {"item": first, **by_ada, "criterion": "safe", "score": "no"},
        {"item": first, **by_ada, "criterion": "why", "remark": "A long remark. " * 9 + "End"},
        {"item": second, **by_ada, "score": []},
        {"item": second, **by_ada, "rater": "other", "kind": "judge", "score": '["smoke"]'},
    ]

    def import_rows(rows):
        path = write_rows(tmp_path / "ratings.jsonl", rows)
        return imports.import_ratings(COMMAND_LINE, study, path, RatingsImport.of())

    import_rows(rows)
    assert answers(study) == [["salt", "honey"], "no", None, []]
    assert exported(study, "ratings")[2]["remark"] == rows[2]["remark"]
    assert answers(study, "verdicts") == [["smoke"]]
    assert import_rows([*rows, *exported(study, "ratings")])["already_there"] == 9
    with pytest.raises(FoilError, match=r"already gave .* salt \+ honey"):
        import_rows([rows[0] | {"score": ["salt"]}])
    with pytest.raises(FoilError, match="is not a list of any of salt"):
        import_rows([rows[0] | {"score": ["sand"]}])


def test_an_answer_without_figures_is_only_exported_and_stays_private(stage, tmp_path):
    study = stage(criteria=TASTE + OTHERS)
    campaign = campaign_on(study, sample=4, raters=2)
    leaver = Visitor(campaign)
    assert leaver.send(**{"score.safe": "yes", "score.why": "No quotation"}).status_code == 400
    rate_every_criterion(leaver, "is my secret")
    rate_every_criterion(Visitor(campaign), f"as {leaver.rater.pseudonym} says")

    assert study.judges.count() == 2
    assert [section["criteria"] for section in build_report(study)["rated"]] == [2, 2]
    calibration = calibrate_rubric(study, study_scores(study, campaign.rubric))
    assert list(calibration["criteria"]) == ["taste", "safe"]
    round_trip.assert_an_export_gives_the_same_report(study, tmp_path, "csv")

    def remarks():
        return " ".join(row["remark"] or "" for row in exported(study, "ratings"))

    assert "is my secret" in remarks()
    exports.export_release(COMMAND_LINE, study, tmp_path / "release", ReleaseOptions.of())
    assert not pd.read_parquet(tmp_path / "release/ratings.parquet")["remark"].any()
    Adjudication.objects.create(
        campaign=leaver.rater.campaign,
        item=leaver.rater.ratings.first().item,
        criterion=2,
        **Adjudication.fields_for(["It is my secret, they say"]),
    )
    withdrawal.anonymise(leaver.rater)
    assert Adjudication.objects.get().answers == [""]
    assert "secret" not in remarks() + str(list(Turn.objects.values_list("scores")))
    assert "as [withdrawn] says" in remarks()


@pytest.mark.parametrize("score", [0.25, {"logic": 7}, ["salt"], "yes", 2])
def test_an_example_and_a_practice_item_take_an_answer_of_any_shape(score):
    assert JudgeExample(question="Q", first="A", score=score).score == score
    assert CampaignPlan(practice=[KNOWN | {"score": score}]).practice[0].score == score


def test_the_rubric_forms_lines_suit_each_type_of_key():
    lines = {"salt": "", "smoke": ""}
    assert Flavours.keys_from_lines(lines) == {"flavours": ["salt", "smoke"]}
    assert Remark.keys_from_lines(lines) == {"remark": True}


def test_a_rubric_with_the_scale_is_written_on_the_site(stage):
    stage(sections="")
    page = signed_in_as("boss", "admin").get("/studies/stage/campaigns/")
    assert '<option value="flavours">Flavours</option>' in page.text


@pytest.fixture(scope="module")
def _queries_beside_a_browser():
    # Playwright runs an event loop in this thread, in which Django would refuse to query.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield


@pytest.mark.usefixtures("_queries_beside_a_browser")
def test_the_pages_script_lets_a_rater_tick_several_boxes_and_type(stage, live_server, request):
    study = stage(sections="", criteria=TASTE + OTHERS)
    link = Visitor(campaign_on(study, sample=4)).link
    page = request.getfixturevalue("page")
    page.goto(live_server.url + urlsplit(link).path)
    page.wait_for_timeout(350)
    page.get_by_label("honey").click()
    page.keyboard.press("1")
    page.reload()
    expect(page.locator(".scale :checked")).to_have_count(2)
    page.get_by_label("honey").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("2")
    # These letters are shortcuts anywhere else on the page.
    page.get_by_label("Why").press_sequentially("Ahoy or Peace, brings 1")
    assert not Rating.objects.exists()
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_contain_text("1 of 4")
    saved = [["salt", "honey"], 1, "Ahoy or Peace, brings 1"]
    assert Rating.objects.get().answers == saved

    # A comment on an earlier item is saved with the answer that is stored for it.
    page.goto(page.url.partition("?")[0] + "?turn=1")
    page.get_by_label("smoke").click()
    expect(page.locator("#unsaved")).to_be_visible()
    page.get_by_label("Comment").fill("Later")
    page.get_by_role("link", name="Newest").click()
    expect(page.get_by_text("Earlier item")).to_be_hidden()
    expect(page.locator("#count")).to_be_visible()
    rating = Rating.objects.get(current=True)
    assert (rating.answers, rating.comment) == (saved, "Later")
