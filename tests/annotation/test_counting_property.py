"""The counting rule, under any order of the things that raters and researchers do."""

import re
from collections import Counter

import pytest
from django.db import transaction
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from annotation.campaigns import lifecycle, overview, withdrawal
from annotation.models import Campaign, Rater, Rating, Seat
from annotation.rating import invitations
from annotation.rating.pages import SKIP_REASONS
from generation.models import Item
from generation.queue.states import find_study
from judges.scoring.frames import study_scores
from persona_core.errors import FoilError
from tests.support import planted
from tests.support.campaigns import KNOWN, exported, page_of, words
from tests.support.studies import Visitor, campaign_on, run, stored

RATERS, QUOTA, QUESTIONS = 3, 1, 3
someone, scores = st.integers(0, RATERS - 1), st.integers(1, 3)


class Lab(RuleBasedStateMachine):
    """The expected values come from what the pages acknowledged, and from the tables' plain
    columns.
    """

    def __init__(self, folder, admin, reached):
        super().__init__()
        self.folder, self.admin, self.reached = folder, admin, reached
        self.undo = transaction.savepoint()
        plan = {"check_every": 4, "checks": [KNOWN], "failed_checks_allowed": 0, "seed": 1}
        self.pk = campaign_on(find_study("sums"), sample=4, raters=QUOTA, **plan).pk
        self.arrivals, self.acknowledged, self.when_closed = 0, set(), None
        self.visitors = [self.newcomer() for _ in range(RATERS)]

    def teardown(self):
        transaction.savepoint_rollback(self.undo)

    @property
    def campaign(self):
        return Campaign.objects.get(pk=self.pk)

    def newcomer(self):
        # The handle decides where the checks fall, so it must be the same when a failure is
        # replayed.
        self.arrivals += 1
        rater = self.campaign.raters.create(handle=f"{self.arrivals:012x}")
        return Visitor(self.campaign, invitations.new_link(rater))

    def rater(self, who):
        return Rater.objects.get(pk=self.visitors[who].rater.pk)

    def answer(self, who, score):
        visitor = self.visitors[who]
        if 'name="step"' in visitor.page:
            visitor.send(agree="on")
        elif 'name="score"' in visitor.page:
            turn = self.rater(who).turns.get(
                number=re.search(r'name="turn" value="(\d+)"', visitor.page)[1]
            )
            if visitor.send(score=score).status_code == 200 and turn.item_id:
                self.acknowledged.add((visitor.rater.pk, turn.item_id, score))
        else:
            visitor.open("?again")

    @rule(who=someone, given=st.lists(scores, min_size=1, max_size=3))
    def rate(self, who, given):
        for score in given:
            self.answer(who, score)

    @rule(who=someone)
    def fail_a_check(self, who):
        for _ in range(4):
            self.answer(who, 1)

    @rule(who=someone, turn=st.integers(1, 4), score=scores)
    def correct(self, who, turn, score):
        if turn <= self.rater(who).last_turn:
            self.visitors[who].open(f"?turn={turn}")
            self.answer(who, score)

    @rule(who=someone)
    def skip(self, who):
        if 'name="score"' in self.visitors[who].page:
            self.visitors[who].send(skip="1", skip_reason=SKIP_REASONS[0])

    @rule()
    def lapse(self):
        Seat.objects.filter(filled=False, leased_until__gt=1).update(leased_until=1)
        for visitor in self.visitors:
            if not visitor.shown:
                visitor.open()

    @rule(who=someone)
    def exclude(self, who):
        lifecycle.exclude(self.rater(who), "careless")

    @rule(who=someone)
    def include(self, who):
        lifecycle.include(self.rater(who))

    @rule(who=someone)
    def revise_the_consent_and_have_one_decline(self, who):
        lifecycle.revise_consent(
            self.campaign, f"Version {self.campaign.consent_texts.count()}", "Warning"
        )
        if 'value="consent"' in self.visitors[who].open().page:
            self.visitors[who].send(decline="1")

    @rule()
    def enlarge(self):
        campaign = self.campaign
        if not campaign.is_open:
            with pytest.raises(FoilError, match="is closed"):
                lifecycle.enlarge(campaign, 1)
        elif Item.objects.current(campaign.study).exclude(sampled__campaign=campaign).exists():
            lifecycle.enlarge(campaign, 1)

    @rule()
    def close_or_reopen(self):
        lifecycle.set_open(self.campaign, is_open=not self.campaign.is_running)
        current = Rating.objects.filter(current=True).values_list("id", flat=True)
        self.when_closed = None if self.campaign.is_open else set(current)

    @rule(questions=st.integers(1, QUESTIONS))
    def edit_the_study(self, questions):
        stored(self.folder, questions, planted.NO_JUDGE)

    @rule(who=someone, erase=st.booleans())
    def withdraw(self, who, erase):
        rater = self.rater(who)
        if erase:
            self.acknowledged = {each for each in self.acknowledged if each[0] != rater.pk}
        (withdrawal.erase if erase else withdrawal.anonymise)(rater)
        self.visitors[who] = self.newcomer()

    @invariant()
    def no_acknowledged_rating_is_gone(self):
        assert self.acknowledged <= set(Rating.objects.values_list("rater", "item", "score"))

    @invariant()
    def each_item_counts_as_many_eligible_ratings_as_it_has_seats_for(self):
        in_the_study = set(Item.objects.current(self.campaign.study))
        eligible = [
            rating
            for rating in Rating.objects.filter(current=True).select_related("rater", "item")
            if not rating.rater.excluded
            and (rating.rater.standing == "active" or rating.rater.counts_anyway)
            and rating.item in in_the_study
        ]
        counted = list(Rating.objects.counted())
        expected = {
            item: min(count, QUOTA)
            for item, count in Counter(each.item_id for each in eligible).items()
        }
        assert Counter(rating.item_id for rating in counted) == expected and set(counted) <= set(
            eligible
        )
        filled = Seat.objects.filter(filled=True, item__in=in_the_study).values_list(
            "rater", "item"
        )
        assert set(filled) == {(rating.rater_id, rating.item_id) for rating in counted}

    @invariant()
    def a_closed_campaign_takes_nothing_new(self):
        assert (
            self.when_closed is None
            or {each.pk for each in Rating.objects.counted()} <= self.when_closed
        )

    @invariant()
    def every_count_shown_is_the_exports(self):
        campaign = self.campaign
        ratings, aside = (
            exported(campaign.study, table) for table in ("ratings", "ratings_set_aside")
        )
        self.reached.update(row["why"] for row in aside)
        assert len(ratings) + len(aside) == Rating.objects.count()
        said = words(self.admin.get(page_of(campaign)))
        assert int(re.search(r"(\d+) ratings? counts?\.", said)[1]) == len(ratings)
        assert sum(map(int, re.findall(r"(\d+) more (?:is|are) set aside", said))) == sum(
            row["why"] != "corrected later" for row in aside
        )
        assert sum(row["rated"] for row in overview.group_progress(campaign)) == len(ratings)
        assert len(study_scores(campaign.study, campaign.rubric).people) == len(ratings)
        for summary in overview.rater_summaries(campaign):
            name = summary.rater.pseudonym
            assert summary.counted == sum(row["rater"] == name for row in ratings)
            assert summary.rater.answered == len(
                {row["item"] for row in ratings + aside if row["rater"] == name}
            )


@pytest.mark.django_db(transaction=True)
def test_the_rule_holds_after_every_step(tmp_path, scripted, admin):
    scripted(planted.script)
    run(stored(tmp_path, QUESTIONS, planted.NO_JUDGE))
    reached = set()
    with transaction.atomic():
        lab = seed(16)(lambda: Lab(tmp_path, admin, reached))
        quick = settings(max_examples=12, stateful_step_count=30, deadline=None, database=None)
        run_state_machine_as_test(lab, settings=quick)
    assert reached >= {
        *("corrected later", "rater excluded", "consent declined", "failed attention checks"),
        *("campaign closed", "item no longer in the study", "item already full"),
    }
