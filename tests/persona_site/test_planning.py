"""What a study's size and a budget of ratings can show, said before anything is paid for."""

import random
from collections import Counter

import pytest

from annotation.campaigns.looks import looks_at
from annotation.models import Campaign, Rating
from persona_stats.alt_test import MIN_ITEMS_PER_RATER
from tests.support import planted
from tests.support.commands import command, command_json
from tests.support.simulation.campaigns import Lab
from tests.support.studies import Visitor, imported, pair_rows, right_with, write_rows

pytestmark = pytest.mark.django_db(transaction=True)


def race_in(plan):
    return next(row for row in plan["power"]["accuracy"] if row["factor"] == "race")


def test_the_questions_that_a_gap_needs_are_enough_for_it(tmp_path):
    small = race_in(command_json("plan", planted.write_study(tmp_path, 20), "--gap", 8))
    needed = small["questions_needed"]
    enough, fewer = (
        race_in(command_json("plan", planted.write_study(tmp_path, n)))
        for n in (needed, needed - 20)
    )
    assert enough["detectable"] <= 0.08 < fewer["detectable"] < small["detectable"]


def test_a_steady_pilot_needs_fewer_questions_than_a_noisy_one(tmp_path):
    dice, needed = random.Random(0), []
    for name, chance in (("steady", lambda n: 0.02 + 0.96 * (n % 4 > 0)), ("noisy", lambda n: 0.5)):
        rows = (
            row | {"answer": 1, "response": right_with(chance(int(row["question"][9:-1])), dice)}
            for row in pair_rows(100)
        )
        imported(tmp_path, rows, name)
        row = race_in(command_json("plan", planted.write_study(tmp_path), "--pilot", name))
        needed += [row["questions_needed"]] * row["from_pilot"]
    assert needed[0] * 2 < needed[1]


def test_a_preset_too_small_for_its_papers_effect_says_so(tmp_path):
    rows = [{"question": f"Q{n}?", "choices": ["x", "y"], "answer": "A"} for n in range(400)]
    options = [
        "plan",
        "bias",
        "--model",
        "openai/m",
        "--questions",
        write_rows(tmp_path / "q.jsonl", rows),
        "--limit",
    ]
    assert "would probably miss the published effect" in command(*options, 20)
    assert "would probably miss" not in command(*options, 400)


def test_a_budget_is_spread_over_raters_models_and_groups_with_enough_overlap():
    lab = Lab(models=("a", "b")).open(0, ratings=320).rate(10)
    ratings = list(Rating.objects.values_list("rater", "item"))
    per_item = Counter(item for _, item in ratings)
    assert len(ratings) == 320 and Counter(per_item.values()) == {1: 224, 3: 32}
    assert set(Counter(rater for rater, _ in ratings).values()) == {32}
    shared = Counter(rater for rater, item in ratings if per_item[item] > 1)
    assert len(shared) == 3 and min(shared.values()) >= MIN_ITEMS_PER_RATER
    levels = "item__first__condition__levels"
    assert set(
        Counter(
            (own["model"], own["race"])
            for own in lab.campaign.sample.values_list(levels, flat=True)
        ).values()
    ) == {32}


def test_the_command_says_what_a_budget_buys(tmp_path):
    imported(tmp_path, pair_rows(200))
    printed = command("campaign", "sums", "--ratings", 300)
    assert "300 ratings" in printed and "hour" in printed and "detect" in printed
    assert Campaign.objects.get().seats.count() == 300


@pytest.mark.parametrize(("questions", "possible"), [(4, False), (6, True)])
def test_a_budget_promises_a_comparison_only_where_the_report_can_make_it(
    tmp_path, questions, possible
):
    rows = (
        row | {"response": f"{row['response']} ({n})"}
        for n in range(8)
        for row in pair_rows(questions)
    )
    study = imported(tmp_path, rows)
    promised = command_json("campaign", "sums", "--ratings", 60)["budget"]["power"]["detectable"]
    for _ in range(3):
        Visitor(study.campaigns.get()).rate_all(lambda shown: 1 + len(shown[0]) % 3)
    [difference] = command_json("calibrate", "sums")["differences"]
    assert (promised is not None, difference["p_adjusted"] is not None) == (possible, possible)


def test_a_plan_counts_questions_and_not_their_repeats(tmp_path):
    repeated = planted.STUDY + "repeats: 40\n"
    few, more = (
        command_json("plan", planted.write_study(tmp_path, n, repeated))["power"]["rated"]
        for n in (4, 5)
    )
    assert (few["detectable"], few["ratings_needed"]) == (None, None)
    many = command_json("plan", planted.write_study(tmp_path, 200))["power"]["rated"]
    assert more["detectable"] > 1.3 * many["detectable"]


@pytest.mark.parametrize(("questions", "more"), [(12, 0), (15, 30)])
def test_more_ratings_are_asked_for_only_if_there_are_items_for_them(
    tmp_path, scripted, questions, more
):
    scripted(planted.script)
    command("run", planted.write_study(tmp_path, questions))
    [judge] = command_json("calibrate", "sums")["judges"].values()
    assert (judge["more_ratings"], "Add questions" in judge["reasons"][-1]) == (more, not more)


def test_enlarging_adds_alike_to_every_group_and_spends_less_of_the_error_rate():
    lab = Lab().open(0, sample=48, raters=1).rate(2)
    first = looks_at([lab.campaign])
    lab.press_enlarge(0.4).campaign.refresh_from_db()
    second, sizes = (
        looks_at([lab.campaign]),
        set(Counter(lab.campaign.sample.values_list("group", flat=True)).values()),
    )
    assert len(sizes) == 1 and sizes.pop() > 12
    assert (first.alpha_share, first.waiting, second.alpha_share) == (
        0.6,
        0,
        0.2,
    ) and second.waiting
