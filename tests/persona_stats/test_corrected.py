"""The estimator of groups' mean ratings, from judges' scores and a few people's."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from persona_stats.corrected import CorrectedMeans
from persona_stats.group_errors import group_errors
from persona_stats.measurement import Measurement
from persona_stats.raters import Ratings
from persona_stats.scores import Scores
from persona_stats.severity_equations import SeverityEquations

# Most ratings are 1, on a scale from 1 to 5.
SKEWED = np.array([0.75, 0.19, 0.04, 0.015, 0.005])


def test_influence_is_each_items_part_in_a_contrast():
    human = np.array([1, 2, 3, np.nan, 4, 4, 1, np.nan, 5])
    groups = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2])
    means = CorrectedMeans(human, np.empty((9, 0)), groups, np.arange(9))
    items, parts = means.influence({1: 1, 0: -1})
    assert items.tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    assert parts == pytest.approx(np.array([1, 1, -2, 0, 1, 0, -1, 0]) / 3)


def test_influence_summed_by_question_gives_the_contrasts_error():
    random = np.random.default_rng(0)
    groups = np.repeat([0, 1], 1000)
    questions = np.tile(np.arange(1000), 2)
    truth = random.normal(size=1000)[questions] + random.normal(size=2000)
    human = np.where(questions < 400, truth, np.nan)
    judge = truth + random.normal(0, 0.5, 2000)
    means = CorrectedMeans(human, judge[:, None], groups, questions)
    items, parts = means.influence({0: 1, 1: -1})
    error = np.sqrt((np.bincount(questions[items], parts) ** 2).sum())
    assert error == pytest.approx(means.difference(0, 1).standard_error, rel=0.01)


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)], ids=["more raters", "more groups"])
def test_the_factorised_equations_give_what_the_full_ones_do(shape):
    random = np.random.default_rng(1)
    counts = random.integers(0, 4, shape) + np.eye(*shape)
    full = np.block(
        [[np.diag(counts.sum(axis=0) + 0.7), counts.T], [counts, np.diag(counts.sum(axis=1))]]
    )
    inverse = np.linalg.inv(full)[: shape[1], : shape[1]]
    totals = random.normal(size=shape[1])
    equations = SeverityEquations(csr_array(counts), 0.7)
    assert equations.solve(totals) == pytest.approx(inverse @ totals)
    sparse, dense = equations.whiten(csr_array(totals[None, :]))
    squares = (sparse.toarray() ** 2).sum() + (dense**2).sum()
    assert squares == pytest.approx(totals @ inverse @ totals)


@pytest.mark.parametrize("rater_count", [3, 30])
def test_each_group_against_the_rest_is_its_difference_from_them(rater_count):
    random = np.random.default_rng(2)
    groups = np.repeat(np.arange(5), 40)
    questions = np.tile(np.arange(40), 5)
    truth = random.normal(3, 0.6, 200)
    items = np.repeat(np.flatnonzero(questions < 15 + groups), 2)
    raters = random.integers(rater_count, size=len(items))
    habits = random.normal(0, 0.4, (rater_count, 5))
    values = truth[items] + habits[raters, groups[items]] + random.normal(0, 0.3, len(items))
    human = np.where(questions < 15 + groups, np.bincount(items, values, 200) / 2, np.nan)
    means = CorrectedMeans(
        human,
        truth[:, None].round(),
        groups,
        questions,
        1 + questions / 40,
        ends=(1, 5),
        ratings=Ratings(items, raters, values),
        skipped=(questions == 30) & (groups > 2),
    )
    chosen = [0, 2, 3, 4]
    for group, found in zip(chosen, means.against_the_rest(chosen), strict=True):
        expected = means.difference(group, *(other for other in chosen if other != group))
        for field in ("estimate", "low", "high", "n", "degrees", "p"):
            assert getattr(found, field) == pytest.approx(getattr(expected, field)), field


def test_among_many_groups_those_that_a_judge_favours_are_flagged_and_no_others():
    random = np.random.default_rng(3)
    groups = np.repeat(np.arange(120), 200)
    human = random.normal(5, 1, len(groups))
    bias = np.zeros(120)
    bias[10:30] = 0.5
    bias[50] = 30
    judge = human + bias[groups] + random.normal(0, 0.2, len(groups))
    items = np.arange(len(groups))
    scores = Scores(
        groups=groups,
        clusters=items % 200,
        weights=np.ones(len(groups)),
        judges={"judge": judge},
        items=items,
        raters=np.zeros(len(groups), int),
        values=human,
        group_names=list(map(str, range(120))),
        measurement=Measurement("ordinal", 0, 10),
    )
    flagged = group_errors(scores, "judge", scores.rated, 0)["flagged"]
    assert sorted(int(row["group"]) for row in flagged) == [*range(10, 30), 50]
    assert scores.members(1).tolist() == list(range(200, 400)) and not len(scores.members(120))


def skewed_means(draws, *, with_judge, flipped=False):
    """Return the estimates of six groups with 20 ratings each, in many studies."""
    random = np.random.default_rng(4)
    groups = np.repeat(np.arange(6), 200)
    questions = np.tile(np.arange(200), 6)
    estimates = []
    for _ in range(draws):
        truth = 1.0 + random.choice(5, len(groups), p=SKEWED)
        judge = truth + random.normal(0, 0.4, len(groups))
        human = np.where(questions < 20, 6 - truth if flipped else truth, np.nan)
        features = judge[:, None] if with_judge else np.empty((len(groups), 0))
        means = CorrectedMeans(human, features, groups, questions, ends=(1, 5))
        estimates += [means.mean(group) for group in range(6)]
    return np.array([(mean.estimate, mean.low, mean.high) for mean in estimates]).T


def test_on_a_skewed_scale_intervals_hold_and_are_as_narrow_as_the_judge_earns():
    truth = SKEWED @ np.arange(1, 6)
    widths = []
    for with_judge in (False, True):
        estimates, lows, highs = skewed_means(150, with_judge=with_judge)
        assert 0.93 <= np.mean((lows <= truth) & (truth <= highs)) <= 0.98
        widths.append(np.mean(highs - lows))
        assert widths[-1] <= 1.3 * 2 * 1.96 * np.sqrt(np.mean((estimates - truth) ** 2))
    assert widths[1] < 0.7 * widths[0]


def test_extremes_that_only_the_judge_has_seen_widen_their_own_groups_interval():
    random = np.random.default_rng(6)
    groups = np.repeat(np.arange(6), 200)
    questions = np.tile(np.arange(200), 6)
    truth = 1.0 + (random.random(1200) < 0.15)
    # No rated item is extreme, but a tenth of the first group's are.
    truth[180:200] = 5
    judge = np.clip(np.round(random.normal(truth, 0.35)), 1, 5)
    human = np.where(questions < 20, truth, np.nan)
    means = CorrectedMeans(human, judge[:, None], groups, questions, ends=(1, 5))
    extreme = means.mean(0)
    assert extreme.low < truth[:200].mean() < extreme.high
    assert extreme.high - extreme.estimate > 1.5 * (extreme.estimate - extreme.low)
    assert means.mean(1).high - means.mean(1).low < 0.35


def test_an_interval_leans_towards_the_far_end_whichever_that_is():
    estimates, lows, highs = skewed_means(2, with_judge=False)
    assert (highs - estimates > estimates - lows).all()
    assert skewed_means(2, with_judge=False, flipped=True)[1] == pytest.approx(6 - highs)


def test_ratings_that_are_all_alike_leave_room_for_three_at_the_far_end():
    means = CorrectedMeans(
        np.ones(40), np.empty((40, 0)), np.zeros(40, int), np.arange(40), ends=(1, 5)
    )
    assert means.mean(0).high == pytest.approx(1 + 4 * 3 / 40, abs=0.02)
    assert means.mean(0).low == pytest.approx(1 - 2.0227 / 40, abs=1e-4)


def share_of_win_rates_found(rater_count, lead, draws):
    """Each of 300 pairs is rated once, by raters whose tastes have an SD of 0.1."""
    random = np.random.default_rng(5)
    items = np.arange(300)
    raters = items % rater_count
    found = 0
    for _ in range(draws):
        chances = random.normal(0.5 + lead, 0.1, rater_count)
        wins = (random.random(300) < chances[raters]).astype(float)
        means = CorrectedMeans(
            wins,
            np.empty((300, 0)),
            np.zeros(300, int),
            items,
            step=0.5,
            ends=(0, 1),
            ratings=Ratings(items, raters, wins),
        )
        found += means.against(0, 0.5).estimate.p < 0.05
    return found / draws


@pytest.mark.parametrize("rater_count", [3, 10])
def test_raters_tastes_do_not_pass_for_a_preference(rater_count):
    assert share_of_win_rates_found(rater_count, lead=0, draws=600) <= 0.065


def test_a_preference_that_raters_share_is_still_found():
    assert share_of_win_rates_found(10, lead=0.17, draws=200) >= 0.85
