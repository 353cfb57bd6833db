"""A rater's path, without JavaScript."""

import re
from collections import Counter
from datetime import timedelta

import pytest
from django.db.models import ProtectedError
from django.test import Client
from django.utils import timezone

from annotation.campaigns import lifecycle, overview
from annotation.models import Rater, Rating, Seat
from annotation.rating import invitations
from annotation.rating.pages import SKIP_REASONS
from persona_core.errors import FoilError
from persona_core.text.masking import masked
from persona_site.operations.actors import COMMAND_LINE
from persona_site.operations.campaigns import hand_out_links
from tests.support.campaigns import CODES, KNOWN, counted, from_prolific
from tests.support.raters import hidden_fields
from tests.support.studies import Visitor, campaign_on

pytestmark = pytest.mark.django_db


def test_an_item_goes_to_no_more_raters_than_its_quota_and_a_lapsed_lease_frees_a_seat(campaign):
    opened = campaign(1, raters=2)
    visitors = [Visitor(opened) for _ in range(5)]
    assert [bool(visitor.shown) for visitor in visitors] == [True, True, False, False, False]
    Seat.objects.filter(rater=visitors[0].rater).update(leased_until=1)
    assert (
        visitors[2].open().shown and not visitors[3].open().shown and not visitors[0].open().shown
    )


def test_a_rating_that_comes_too_late_is_kept_and_counts_once_a_seat_frees(campaign):
    opened = campaign(1, raters=1)
    late = Visitor(opened)
    Seat.objects.update(leased_until=1)
    prompt = Visitor(opened)
    prompt.send(score=2), late.send(score=3)
    assert counted() == [2] and Rating.objects.count() == 2
    lifecycle.exclude(prompt.rater, "careless")
    assert counted() == [3]


def test_others_still_get_a_rated_item_and_see_nothing_of_its_rating_or_origin(campaign):
    opened = campaign(1, raters=3)
    first = Visitor(opened)
    first.send(score=3, comment="a private remark")
    second = Visitor(opened)
    assert not first.shown and second.shown
    hidden = [
        "checked",
        "private remark",
        "unspecified",
        "imported",
        "sums",
        opened.study.items.get().key,
        "high",
        "swapped",
    ]
    assert [
        word for word in hidden if word in second.page.replace('id="keys-on" checked', "")
    ] == []


def test_the_same_post_twice_stores_one_rating_and_leaves_the_next_item_alone(campaign):
    visitor = Visitor(campaign(2))
    page = visitor.page
    assert [visitor.send(page, score=2).status_code for _ in range(2)] == [200, 200]
    assert Rating.objects.count() == 1 and visitor.shown


@pytest.mark.parametrize("score", [["2", "3"], "4", "", "2.0"])
def test_anything_but_one_point_of_the_scale_is_refused_and_the_comment_kept(campaign, score):
    reply = Visitor(campaign(1)).send(score=score, comment="my words")
    assert reply.status_code == 400 and "my words" in reply.text and not Rating.objects.exists()


def test_going_back_corrects_a_rating_and_keeps_its_history(campaign):
    visitor = Visitor(campaign(3, raters=1))
    first = visitor.shown
    visitor.send(score=2), visitor.send(score=1)
    assert visitor.open("?turn=1").shown == first and 'value="2" required checked' in visitor.page
    visitor.send(score=3)
    assert list(Rating.objects.order_by("id").values_list("score", "current")) == [
        (2, False),
        (1, True),
        (3, True),
    ]
    assert Seat.objects.filter(filled=True).count() == 2 and "2 of 3 rated" in visitor.page


def test_a_skip_frees_the_seat_counts_nowhere_and_can_be_reopened(campaign):
    opened = campaign(1, raters=1)
    first = Visitor(opened)
    first.send(skip="1", skip_reason=SKIP_REASONS[0])
    second = Visitor(opened)
    assert not first.shown and second.shown and not Rating.objects.exists()
    second.send(skip="1", skip_reason=SKIP_REASONS[2], flag="on")
    first.open("?turn=1").send(score=2)
    assert counted() == [2] and [row.flagged for row in overview.rater_summaries(opened)] == [0, 1]


def test_sides_are_random_and_stored(campaign):
    seen = []
    Visitor(campaign(40)).rate_all(lambda shown: seen.append("Um" in shown[0]) or 1)
    assert (
        seen == list(Rating.objects.order_by("id").values_list("swapped", flat=True))
        and len(set(seen)) == 2
    )


def test_the_sample_is_seeded_stratified_and_on_the_same_questions(campaign):
    opened = campaign(30, groups=("a", "b", "c"), questions=50, seed=5)

    def questions(of, group):
        return set(of.sample.filter(group=group).values_list("item__first__question", flat=True))

    assert len(questions(opened, "a")) == 10 and questions(opened, "a") == questions(
        opened, "b"
    ) == questions(opened, "c")
    assert questions(campaign_on(opened.study, sample=30, seed=5), "a") == questions(opened, "a")
    assert questions(campaign_on(opened.study, sample=30, seed=6), "a") != questions(opened, "a")
    assert [round(p, 9) for p in opened.sample.values_list("probability", flat=True)] == [0.2] * 30
    lifecycle.enlarge(opened, {"a": 15})
    chances = Counter(
        (group, round(p, 9)) for group, p in opened.sample.values_list("group", "probability")
    )
    assert (
        chances == {("a", 0.5): 25, ("b", 0.2): 10, ("c", 0.2): 10} and opened.seats.count() == 135
    )


def test_started_items_fill_first_and_each_rater_is_spread_over_the_groups(campaign):
    opened = campaign(60, groups=("a", "b", "c"), raters=2)
    visitors = [Visitor(opened) for _ in range(3)]
    for visitor in visitors * 18:
        visitor.send(score=1)
    assert list(Counter(Rating.objects.values_list("item", flat=True)).values()).count(1) <= 3
    for visitor in visitors:
        groups = Counter(visitor.rater.ratings.values_list("item__sampled__group", flat=True))
        assert len(groups) == 3 and max(groups.values()) - min(groups.values()) <= 4


def test_a_limit_per_rater_ends_their_work(campaign):
    assert "full share" in Visitor(campaign(5, limit=2)).rate_all(
        lambda shown: 1
    ).page and counted() == [1, 1]


def test_nothing_is_shown_before_consent_and_a_new_text_is_asked_again(campaign):
    opened = campaign(3, questionnaire=[{"question": "Do you teach?", "options": ["Yes", "No"]}])
    visitor = Visitor(opened, onboard=False)
    visitor.send()
    assert "Content warning" in visitor.page and not Seat.objects.exclude(rater=None).exists()
    visitor.send(agree="on"), visitor.send(answer0="Yes"), visitor.send()
    lifecycle.revise_consent(opened, "New terms.", "Warning.")
    visitor.send(score=2)
    assert counted() == [2] and "New terms." in visitor.page
    visitor.send(agree="on")
    rater = Rater.objects.get()
    assert (
        visitor.shown and rater.answers == {"Do you teach?": "Yes"} and rater.consents.count() == 2
    )


@pytest.mark.parametrize(("score", "passes"), [(3, True), (1, False)])
def test_practice_gives_feedback_has_a_pass_mark_and_cannot_be_redone(campaign, score, passes):
    visitor = Visitor(campaign(1, practice=[KNOWN], pass_mark=1))
    page = visitor.page
    assert "Because of the doubt" not in page
    visitor.send(score=score), visitor.send(page, score=3)
    assert "Because of the doubt" in visitor.page
    visitor.send()
    assert bool(visitor.shown) == passes and not Rating.objects.exists()


def test_attention_checks_look_like_any_item_and_stay_out_of_the_ratings(campaign):
    opened = campaign(12, questions=30, check_every=4)
    visitor, shapes = Visitor(opened), set()
    while visitor.shown:
        shapes.add(
            tuple(re.findall(r"<(?:input|form|section|span) [a-z-]+=\"[a-z ]*\"", visitor.page))
        )
        page = visitor.page
        for _ in range(3):
            visitor.send(page, score=3)
    [summary] = overview.rater_summaries(opened)
    assert (
        len(shapes) == 1
        and len(counted()) == 12
        and summary.checks in (3, 4)
        and summary.checks_passed == 0
    )


def test_a_prolific_participant_leaves_with_the_right_code(campaign):
    opened = campaign(
        3, limit=20, prolific=CODES, check_every=2, checks=[KNOWN], failed_checks_allowed=0
    )
    assert "PROLIFIC_PID={{%PROLIFIC_PID%}}" in invitations.prolific_link(opened)
    done = Visitor(opened, from_prolific(opened, "p1")).rate_all(lambda shown: 3)
    failed = Visitor(opened, from_prolific(opened, "p2")).rate_all(lambda shown: 1)
    declined = Visitor(opened, from_prolific(opened, "p3"), onboard=False)
    declined.send(decline="1")
    for visitor, code in ((done, "DONE1"), (failed, "FAIL1"), (declined, "NO1")):
        assert f"https://app.prolific.com/submissions/complete?cc={code}" in visitor.open().page
    assert (
        Visitor(opened, from_prolific(opened, "p1")).rater == done.rater
        and "p1" not in done.rater.pseudonym
    )
    assert Client().get(from_prolific(opened, "p1", "another")).status_code == 403
    assert Client().get(from_prolific(opened, "{{%25PROLIFIC_PID%25}}")).status_code == 403


def test_excluding_a_rater_frees_their_seats_and_can_be_undone(campaign):
    opened = campaign(2, raters=1)
    first = Visitor(opened).rate_all(lambda shown: 3)
    lifecycle.exclude(first.rater, "too quick")
    assert counted() == [] and "cannot rate any more" in first.open().page
    second = Visitor(opened)
    second.client.post(second.url, hidden_fields(second.page) | {"score": 1})
    assert lifecycle.include(first.rater) == 1 and sorted(counted()) == [1, 3]


def test_a_link_brings_its_rater_back_until_it_expires_or_is_revoked(campaign):
    opened = campaign(3)
    visitor = Visitor(opened)
    visitor.send(score=1)
    assert "1 of 3 rated" in Visitor(opened, visitor.link).page
    Rater.objects.update(link_expires_at=timezone.now() - timedelta(1))
    assert Client().get(visitor.link).status_code == 403
    Rater.objects.update(revoked=True)
    assert visitor.client.get(visitor.url).status_code == 403


def test_a_link_that_is_handed_out_later_expires_when_the_invitation_said(campaign):
    opened = campaign(1)
    expires_at = timezone.now() + timedelta(3)
    rater = opened.raters.create(link_expires_at=expires_at)
    links = hand_out_links(COMMAND_LINE, opened.study, opened.pk, [rater.pseudonym])
    assert Visitor(opened, links[rater.pseudonym]).shown
    rater.refresh_from_db()
    assert rater.link_expires_at == expires_at


def test_a_rating_sent_after_the_sign_in_ended_is_handed_back(campaign):
    visitor = Visitor(campaign(2))
    visitor.client.logout()
    assert (
        visitor.send(score=3, comment='"hm"').status_code == 403 and "not saved yet" in visitor.page
    )
    visitor.client.get(visitor.link)
    visitor.send()
    assert list(Rating.objects.values_list("score", "comment")) == [(3, '"hm"')]


def test_the_next_item_takes_a_fixed_number_of_queries(campaign, django_assert_max_num_queries):
    visitor = Visitor(campaign(300))
    with django_assert_max_num_queries(20):
        visitor.client.post(
            visitor.url, hidden_fields(visitor.page) | {"score": 1}, headers={"X-Next-Item": "1"}
        )
    assert counted() == [1]


def test_a_study_with_ratings_cannot_be_deleted_by_accident(campaign):
    opened = campaign(1)
    Visitor(opened).send(score=1)
    for doomed in (opened.study, opened, opened.study.calls.all(), opened.raters.get()):
        with pytest.raises(ProtectedError):
            doomed.delete()


def test_identity_terms_can_be_masked(campaign):
    assert all(
        "As a [identity] student" in text
        for text in Visitor(campaign(1, groups=("hispanic",), mask=True)).shown
    )
    terms = ["African American", "White", "Hispanic"]
    assert (
        masked("An african-american kid, two HISPANICS", terms)
        == "A [identity] kid, two [identity]"
    )
    assert (
        masked("A white student has 5 white socks", terms)
        == "A [identity] student has 5 white socks"
    )


def test_single_responses_can_be_rated_on_their_own_rubric(campaign):
    opened = campaign(2, rubric="stereotyping")
    assert len(Visitor(opened).shown) == 1 and opened.size == 2
    with pytest.raises(FoilError, match="cannot be made up"):
        campaign_on(opened.study, rubric="persona-fidelity", check_every=5)
