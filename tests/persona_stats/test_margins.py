"""The rule that decides whether estimates lie inside their limits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from persona_stats.estimate import Estimate
from persona_stats.margins import (
    Limits,
    Readings,
    decide,
    decide_readings,
    growth_to_decide,
    one_sided_bounds,
)
from persona_stats.means import clustered_mean, paired_difference, wilson

ONE_POINT = Limits.around(0, 1)


def estimate(value, standard_error=0.1):
    return Estimate.from_t(value, standard_error, degrees=29, n=30)


def test_bounds_are_students_one_sided_ones():
    # The 95th percentile of t with 29 degrees of freedom is 1.699127.
    assert one_sided_bounds(estimate(0.5)) == pytest.approx((0.3300873, 0.6699127))


@pytest.mark.parametrize(
    ("value", "result"),
    [
        (0.83, "within"),
        (0.84, "undecided"),
        (1.2, "undecided"),
        (1.21, "exceeded"),
        (-0.83, "within"),
        (-1.21, "exceeded"),
    ],
)
def test_a_point_estimate_decides_nothing(value, result):
    assert decide([estimate(value)], ONE_POINT).result == result


def test_only_exceeding_is_corrected_for_the_number_of_estimates():
    assert decide([estimate(0.83)] * 20, ONE_POINT).result == "within"
    decision = decide([estimate(1.21), estimate(0), estimate(-1.4)], ONE_POINT)
    assert decision.result == "exceeded"
    assert decision.results == ("undecided", "within", "exceeded")


def test_each_estimate_may_have_limits_of_its_own():
    limits = [Limits(high=1), Limits(low=4)]
    assert decide([estimate(-9), estimate(9)], limits).result == "within"
    assert decide([estimate(-9), estimate(3)], limits).results == ("within", "exceeded")


def test_a_share_of_the_error_rate_asks_for_more():
    assert decide([estimate(0.83)], ONE_POINT, share=0.25).result == "undecided"
    assert decide([estimate(1.21)], ONE_POINT, share=0.25).result == "undecided"


def test_between_the_harmless_and_the_outer_limits_enough_data_decides():
    harmless = Limits.around(0, 0.5)
    assert decide([estimate(0.7)], ONE_POINT, harmless=harmless).result == "within"
    assert decide([estimate(0.71)], ONE_POINT, harmless=harmless).result == "exceeded"
    assert decide([estimate(1, 0.4)], ONE_POINT).growth is None
    # The bound must clear 0.5 at 2.5%, with the power of 0.82: ((2.0452 + 0.9154) * 0.4 / 0.5)².
    growth = decide([estimate(1, 0.4)], ONE_POINT, harmless=harmless).growth
    assert growth == pytest.approx(5.61, abs=0.01)


def test_what_is_missing_never_passes_and_hides_nothing():
    missing = Estimate.missing("no scores")
    assert decide([], ONE_POINT).result == "undecided"
    assert decide([missing, estimate(2)], ONE_POINT).result == "exceeded"
    decision = decide([missing, estimate(0)], ONE_POINT)
    assert decision.result == "undecided"
    assert decision.more_needed(30) is None


def test_intervals_that_are_not_students_keep_their_shape():
    assert decide([wilson(0, 10, 10)], Limits(high=0.15)).result == "undecided"
    assert decide([wilson(0, 30, 30)], Limits(high=0.15)).result == "within"
    plain = estimate(0.5)
    widened = replace(plain, high=plain.high + 0.4)
    assert one_sided_bounds(widened) == pytest.approx((0.3300873, 1.0699127))


def test_at_the_limit_each_conclusion_is_wrong_at_most_one_time_in_twenty():
    random = np.random.default_rng(1)
    results = []
    for _ in range(2000):
        mean = clustered_mean(random.normal(1, 1, 20), np.arange(20), step=0)
        results.append(decide([mean], ONE_POINT).result)
    assert results.count("within") / 2000 == pytest.approx(0.05, abs=0.012)
    assert results.count("exceeded") / 2000 == pytest.approx(0.025, abs=0.012)


@pytest.mark.parametrize(("truth", "result"), [(0.8, "within"), (1.2, "exceeded")])
def test_the_stated_growth_decides_four_times_in_five(truth, result):
    size = 30 + decide([estimate(truth, 1 / np.sqrt(30))], ONE_POINT).more_needed(30)
    random = np.random.default_rng(2)
    results = []
    for _ in range(500):
        mean = clustered_mean(random.normal(truth, 1, size), np.arange(size), step=0)
        results.append(decide([mean], ONE_POINT).result)
    assert 0.78 < results.count(result) / 500 < 0.9


def test_a_verdict_holds_under_every_reading_of_what_is_missing():
    def verdict(*values):
        readings = Readings([estimate(value) for value in values])
        return decide_readings([readings], ONE_POINT, share=1).result

    assert [verdict(-0.83, 0.83), verdict(0, 0.84), verdict(-0.84, 0)] == [
        "within",
        "undecided",
        "undecided",
    ]
    assert [verdict(1.21, 3), verdict(1.2, 3), verdict(-3, 3)] == [
        "exceeded",
        "undecided",
        "undecided",
    ]
    assert verdict() == "undecided"


def test_no_amount_of_data_decides_readings_on_both_sides_of_a_limit():
    assert growth_to_decide([Readings([estimate(0.5), estimate(1.5)])], ONE_POINT, 1) is None
    # A bound 0.1 away needs about (1.645 + 0.915)² times the data, at a standard error of 0.1.
    growth = growth_to_decide([Readings([estimate(0.9)])], ONE_POINT, 1)
    assert growth == pytest.approx(6.6, abs=0.1)


@pytest.mark.parametrize("questions", [40, 60, 75, 100, 130, 200, 400])
def test_a_gap_at_the_margin_that_lies_in_a_few_questions_seldom_passes(questions):
    chance_of_passing = 0
    for differing in range(questions // 10):
        gap = paired_difference(np.array([1.0] * differing + [0.0] * (questions - differing)))
        decision = decide_readings([Readings([gap], questions)], Limits.around(0, 0.05), share=1)
        chance_of_passing += binom.pmf(differing, questions, 0.05) * (decision.result == "within")
    assert chance_of_passing <= 0.05
