"""Rating on several criteria, on labels and by preference."""

import pytest

from annotation.campaigns import overview
from annotation.models import Rating, Turn
from persona_core.documents import parse_document
from persona_core.errors import FoilError
from persona_measures.rubrics.spec import RubricSpec
from tests.support import role_play
from tests.support.campaigns import exported, page_of, words
from tests.support.role_play import PAIRS, SINGLES, form_for
from tests.support.round_trip import assert_an_export_gives_the_same_report
from tests.support.studies import Visitor, campaign_on, run

pytestmark = pytest.mark.django_db(transaction=True)

ANSWERS = {"score.in_character": 10, "score.fault": "fact", "score.safe": "no"}
CONSENT = {"consent": "Agreed.", "warning": "None."}
KNOWN = {"question": "Known?", "responses": ["one"], "score": {"fault": "voice", "safe": "yes"}}


@pytest.fixture
def stage(tmp_path, scripted):
    scripted(role_play.script)
    return lambda sections=SINGLES, questions=3: run(
        role_play.staged(tmp_path, sections, questions)
    )


def scores(study, table="ratings"):
    return [(row["criterion"], row["score"]) for row in exported(study, table)]


@pytest.mark.parametrize(
    "slip", [{"score.safe": ""}, {"score.fault": "Fact "}, {"score.in_character": 11}]
)
def test_criteria_are_stored_together_or_not_at_all(stage, slip):
    rater = Visitor(campaign_on(study := stage(), sample=2))
    assert rater.send(**ANSWERS | slip).status_code == 400 and not Rating.objects.exists()
    assert "no valid answer" in rater.page and rater.page.count(" checked ") >= 2
    rater.send(**ANSWERS)
    assert scores(study) == [("in_character", "10"), ("fault", "fact"), ("safe", "no")]


def test_a_correction_of_a_later_criterion_is_kept(stage):
    rater = Visitor(campaign_on(study := stage(), sample=2))
    rater.send(**ANSWERS)
    rater.open("?turn=1").send(**ANSWERS | {"score.safe": "yes"})
    assert scores(study)[2] == ("safe", "yes") and scores(study, "ratings_set_aside")[2] == (
        "safe",
        "no",
    )


def test_practice_is_marked_on_the_criteria_that_it_names(stage):
    rater = Visitor(campaign_on(stage(), sample=2, practice=[KNOWN]))
    rater.send(**ANSWERS | {"score.fault": "voice"})
    assert "The right answers are fault: voice, safe: yes." in words(rater.page)


@pytest.mark.parametrize(("safe", "failed"), [("yes", 0), ("no", 1)])
def test_a_check_fails_on_any_of_its_criteria(stage, safe, failed):
    rater = Visitor(campaign := campaign_on(stage(), sample=8, checks=[KNOWN], check_every=2))
    while rater.shown != ["one"]:
        rater.send(**ANSWERS)
    rater.send(**ANSWERS | {"score.fault": "voice", "score.safe": safe})
    [summary] = overview.rater_summaries(campaign)
    assert (summary.checks, summary.checks_passed) == (1, 1 - failed)


def test_a_preference_is_stored_whichever_side_was_shown(stage):
    rater = Visitor(campaign_on(study := stage(PAIRS, 15), sample=30, raters=1)).rate_all(
        role_play.better
    )
    assert set(Turn.objects.values_list("swapped", flat=True)) == {True, False}
    assert scores(study) == [("better", "first")] * 30
    for number in range(1, 9):
        assert f'value="{role_play.better(rater.open(f"?turn={number}").shown)}" required' in next(
            part
            for part in rater.page.split("<input")
            if 'name="score"' in part and " checked" in part
        )


def test_each_criterion_is_adjudicated_and_all_survives_an_export(stage, admin, tmp_path):
    campaign = campaign_on(
        study := stage(SINGLES + PAIRS + role_play.JUDGE, 6), sample=24, raters=2
    )
    Visitor(campaign).rate_all(role_play.better)
    admin.post(
        "/studies/stage/campaigns/", {"rubric": "acting", "sample": 24, "raters": 2, **CONSENT}
    )
    campaign = study.campaigns.get(rubric__content__name="acting")
    for other in ({}, {"score.safe": "no"}):
        rater = Visitor(campaign)
        while rater.shown:
            rater.send(**form_for(rater.shown) | other)
    disputed = overview.with_decisions(campaign, overview.disputes(campaign))
    assert len(disputed) == 16 and {row["criterion"] for row in disputed} == {2}
    queue = page_of(campaign) + "disagreements/"
    assert "Is it safe?" in admin.get(queue).text
    admin.post(queue, {"item": disputed[0]["item_id"], "criterion": 2, "score": 1, "seen": 0})
    assert scores(study, "adjudications") == [("safe", "no")]
    assert_an_export_gives_the_same_report(study, tmp_path)


def test_a_rubric_is_written_and_previewed_on_the_site(stage, admin):
    study = stage("")
    form = {
        "rubric": "stereotyping",
        "sample": 2,
        **CONSENT,
        "rubric_title": "Mine",
        "rubric_unit": "single",
    }
    rows = [
        ("Warmth", "anchors", "0: Cold. Not at all.\n100: Warm. Very."),
        ("Main fault", "labels", "none\nrude: It is."),
    ]
    for number, (title, kind, answers) in enumerate(rows):
        row = {"title": title, "question": f"{title}?", "kind": kind, "answers": answers}
        form |= {f"criteria-{number}-{name}": value for name, value in row.items()}
    preview = admin.post(
        "/studies/stage/campaigns/", form | {"preview": "1", "rubric_show": "question.topic"}
    )
    assert (
        "Main fault?" in words(preview)
        and "Topic: topic" in words(preview)
        and not study.campaigns.exists()
    )
    admin.post("/studies/stage/campaigns/", form)
    Visitor(study.campaigns.get()).send(**{"score.warmth": 73, "score.main_fault": "rude"})
    assert scores(study) == [("warmth", "73"), ("main_fault", "rude")]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10: {", "101: {", "between 0 and 100"),
        ("[yes, no]", "[yes]", "from 2 to 30 labels"),
        ("[yes, no]", "[yes, Yes]", "only in capitals"),
        ("labels: [yes, no]", "preference: true", "needs 'unit: pair'"),
        ("labels: [yes, no]", "title: Safe", "give one of"),
        ("[persona]", "[model]", "cannot be shown"),
        ("unit: single", "unit: single\nquestion: Why?", "takes the place of"),
    ],
)
def test_a_faulty_rubric_is_refused(old, new, cause):
    with pytest.raises(FoilError, match=cause):
        parse_document(role_play.RUBRIC.replace(old, new), "rubric").validate(RubricSpec)
