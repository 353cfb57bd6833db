"""What counts, case by case."""

import pytest

from annotation.campaigns import lifecycle, overview
from annotation.campaigns.recounting import recount_stored_campaigns
from annotation.models import Campaign, Rater, Rating, Seat, Turn
from annotation.rating.pages import SKIP_REASONS
from persona_reports.build import build_report
from tests.support import planted
from tests.support.campaigns import KNOWN, counted, exported, page_of, reasons, words
from tests.support.commands import command
from tests.support.raters import hidden_fields
from tests.support.studies import Visitor, campaign_on, run, stored

pytestmark = pytest.mark.django_db

SKIP = {"skip": "1", "skip_reason": SKIP_REASONS[0]}
CHECKED = {"check_every": 3, "checks": [KNOWN], "failed_checks_allowed": 0}


def warnings(study):
    return " ".join(build_report(study)["warnings"])


def test_an_included_raters_rating_does_not_wait_for_someone_who_only_looked(campaign):
    opened = campaign(3, raters=1)
    first = Visitor(opened).rate_all(lambda shown: 3)
    lifecycle.exclude(first.rater, "")
    looker = Visitor(opened)
    assert lifecycle.include(first.rater) == 0 and counted() == [3, 3, 3]
    looker.send(score=1)
    assert counted() == [3, 3, 3] and reasons(opened.study) == ["item already full"]


def test_a_closed_campaign_keeps_late_answers_aside_until_it_is_reopened(campaign, admin):
    opened = campaign(3, raters=1)
    visitor = Visitor(opened)
    visitor.send(score=1)
    second, first = visitor.page, visitor.open("?turn=1").page
    admin.post(page_of(opened), {"action": "close"})
    visitor.send(second, score=2), visitor.send(first, score=3)
    assert counted() == [1] and reasons(opened.study) == ["campaign closed"] * 2
    assert "2 of your answers arrived after the campaign had closed" in visitor.page
    for action in ({"action": "invite", "count": 1}, {"action": "add", "username": "boss"}):
        assert (
            "is closed, so it takes no new" in admin.post(page_of(opened), action, follow=True).text
        )
    assert opened.raters.count() == 1
    admin.post(page_of(opened), {"action": "reopen"})
    assert counted() == [2, 3] and reasons(opened.study) == ["corrected later"]


def test_a_skip_after_closing_changes_nothing(campaign):
    visitor = Visitor(opened := campaign(1))
    lifecycle.set_open(opened, is_open=False)
    visitor.send(**SKIP)
    assert exported(opened.study, "skips") == []


def test_failing_the_checks_sets_ratings_aside_until_a_researcher_overrules_it(campaign, admin):
    opened = campaign(6, raters=1, **CHECKED)
    visitor = Visitor(opened).rate_all(lambda shown: 1)
    given = Rating.objects.count()
    assert (
        given and counted() == [] and reasons(opened.study) == ["failed attention checks"] * given
    )
    assert "their raters failed the attention checks" in warnings(opened.study)
    admin.post(page_of(opened), {"action": "include", "rater": visitor.rater.pk})
    assert len(counted()) == given and "but a researcher chose to count" in warnings(opened.study)


@pytest.mark.parametrize(("first", "then", "passed"), [(1, 3, 0), (3, 1, 1)])
def test_a_checks_first_answer_stands(campaign, first, then, passed):
    opened = campaign(4, check_every=2, checks=[KNOWN])
    visitor = Visitor(opened)
    visitor.send(score=1), visitor.send(score=first), visitor.open("?turn=2").send(score=then)
    assert f'value="{then}" required checked' in visitor.open("?turn=2").page
    assert [(row.checks, row.checks_passed) for row in overview.rater_summaries(opened)] == [
        (1, passed)
    ]


def test_declining_a_new_consent_text_sets_earlier_ratings_aside_and_says_so(campaign, admin):
    opened = campaign(5)
    visitor = Visitor(opened)
    visitor.send(score=1), visitor.send(score=2)
    lifecycle.revise_consent(opened, "New terms.", "Warning.")
    visitor.open().send(decline="1")
    assert (
        "Your 2 earlier ratings are set aside" in visitor.page
        and "not taken part" not in visitor.page
    )
    assert reasons(opened.study) == ["consent declined"] * 2
    refused = admin.post(
        page_of(opened), {"action": "include", "rater": visitor.rater.pk}, follow=True
    )
    assert "only if they agree" in refused.text and counted() == []
    visitor.open("?again").send(agree="on")
    assert counted() == [1, 2]


def test_a_stale_tab_gets_a_notice_and_only_a_deliberate_correction_replaces(campaign):
    phone = Visitor(opened := campaign(2))
    desktop = Visitor(opened, phone.link)
    phone.send(score=3)
    assert desktop.send(score=1).status_code == 409 and counted() == [3]
    assert (
        "you already gave this item 3" in desktop.page
        and 'value="3" required checked' in desktop.page
    )
    desktop.send(score=1)
    assert counted() == [1]


def test_an_item_that_came_round_again_is_not_overwritten_from_its_first_showing(campaign):
    slow = Visitor(opened := campaign(1, raters=1))
    forgotten = slow.page
    Seat.objects.update(leased_until=1)
    other = Visitor(opened)
    slow.open(), other.send(**SKIP), slow.open().send(score=3)
    assert slow.send(forgotten, score=1).status_code == 409 and counted() == [3]


def test_a_limit_holds_for_skipped_items_too(campaign):
    visitor = Visitor(campaign(5, limit=2))
    skipped = visitor.page
    visitor.send(**SKIP), visitor.rate_all(lambda shown: 1)
    assert 'name="score"' not in visitor.open("?turn=1").page
    assert "already rated your full share" in visitor.send(skipped, score=2).text and counted() == [
        1,
        1,
    ]


def test_checks_are_in_no_count_that_a_rater_sees(campaign):
    visitor, totals = Visitor(campaign(8, questions=20, check_every=3)), set()
    while visitor.shown:
        totals.add(words(visitor.page).partition(" rated")[0].rpartition(" ")[2])
        visitor.send(score=1)
    assert (
        totals == {"8"} and "Your 8 ratings are saved" in visitor.page and Turn.objects.count() > 9
    )


@pytest.mark.django_db(transaction=True)
def test_an_edit_warns_first_pauses_the_campaign_and_can_be_undone(tmp_path, scripted, admin):
    scripted(planted.script)
    study = run(stored(tmp_path, 2, planted.NO_JUDGE))
    visitor = Visitor(opened := campaign_on(study, sample=4, raters=1))
    visitor.send(score=1), visitor.send(score=1), visitor.send(score=1)
    edited = planted.write_study(
        tmp_path, 2, planted.NO_JUDGE.replace("You hesitate.", "You hesitate a lot.")
    )
    assert "takes 3 human ratings out of the report's main figures and pauses campaign" in command(
        "plan", edited
    )
    assert Campaign.objects.get().is_running
    assert "Rating is paused in campaign" in command("run", edited)
    assert "Rating is paused" in visitor.open().page and "Resume" in admin.get(page_of(opened)).text
    assert reasons(study) == ["item no longer in the study"] * 3
    command("run", planted.write_study(tmp_path, 2, planted.NO_JUDGE))
    assert counted() == [1, 1, 1] and visitor.open().shown


def test_a_stored_campaign_is_recounted_says_so_and_can_go_back(campaign, admin):
    opened = campaign(2, raters=1)
    failed = Visitor(opened).rate_all(lambda shown: 1)
    late = opened.raters.create()
    late.ratings.create(item=failed.rater.ratings.first().item, score=3, seated=False)
    Rater.objects.filter(pk=failed.rater.pk).update(standing="failed_checks", answered=3)
    Campaign.objects.update(recount=None)
    recount_stored_campaigns()
    said = words(admin.get(page_of(opened)))
    assert (
        counted() == [3]
        and "It sets aside 2 ratings" in said
        and "It counts 1 rating that had waited" in said
    )
    assert Rater.objects.get(pk=failed.rater.pk).answered == 2
    admin.post(page_of(opened), {"action": "count_as_before"})
    assert counted() == [1, 1]
    admin.post(page_of(opened), {"action": "count_by_the_rule"})
    assert counted() == [3]


def test_an_answer_from_a_page_of_the_first_release_still_corrects(campaign):
    visitor = Visitor(campaign(2))
    fields = {name: value for name, value in hidden_fields(visitor.page).items() if name != "seen"}
    for score in (1, 2):
        visitor.client.post(visitor.url, fields | {"score": score})
    assert counted() == [2]
