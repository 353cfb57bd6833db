"""The one test of a difference, against reference values and by simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.sparse import csr_array

from persona_core.text.copies import first_copies
from persona_measures.scales.inference import numbers_between
from persona_stats.compare import compare
from persona_stats.conclude import conclude_by_holm
from persona_stats.drift import may_end_on_a_bad_turn, median_turn_of_break
from persona_stats.looks import look_share
from persona_stats.marked_words import screen_words
from persona_stats.multiplicity import count_testable
from persona_stats.observations import Contrast, Observations, RatedSample
from persona_stats.scores import Scores

FIRST_LESS_SECOND = Contrast([[0, 1]])


def table_of(values, **options):
    """`values` are by cell, question and try."""
    cells, questions, tries = (index.ravel() for index in np.indices(values.shape))
    return Observations(values.ravel().astype(float), cells, questions, tries=tries, **options)


def test_one_reply_a_question_gives_the_paired_t_test():
    values = np.random.default_rng(0).normal(size=(2, 30, 1))
    estimate = compare(table_of(values, ends=(-9, 9), step=0), FIRST_LESS_SECOND).estimate
    assert estimate.p == pytest.approx(stats.ttest_rel(*values[:, :, 0]).pvalue)


def test_one_question_tried_many_times_gives_the_two_sample_t_test():
    values = np.random.default_rng(0).normal(size=(2, 1, 30))
    [test] = compare(table_of(values, ends=(-9, 9), step=0), FIRST_LESS_SECOND).tests
    assert test.estimate.p == pytest.approx(stats.ttest_ind(*values[:, 0]).pvalue)
    assert test.prompts == 1


def test_a_few_discordant_questions_get_the_exact_test():
    values = np.zeros((2, 5, 1))
    values[0] = 1
    assert compare(table_of(values), FIRST_LESS_SECOND).estimate.p == pytest.approx(2 / 2**5)


def test_a_reply_that_several_settings_share_counts_once():
    values = np.random.default_rng(0).normal(size=(2, 3, 10))
    once = table_of(values, ends=(-9, 9), step=0)
    columns = [np.tile(column, 4) for column in (once.values, once.cells, once.questions)]
    settings = np.repeat(np.arange(4), values.size)
    shared = Observations(*columns, (-9, 9), 0, settings=settings, tries=np.tile(once.tries, 4))
    errors = [compare(table, FIRST_LESS_SECOND).estimate.standard_error for table in (once, shared)]
    assert errors[0] == pytest.approx(errors[1])


def test_quirks_of_a_test_that_cancel_are_no_finding():
    dice = np.random.default_rng(0)
    found = 0
    for _ in range(200):
        chances = dice.beta(0.3, 0.3, (2, 25, 1))
        table = table_of(dice.random((2, 25, 9)) < chances, from_a_test=True)
        found += conclude_by_holm([compare(table, FIRST_LESS_SECOND)])[0]["significant"]
    assert found <= 14


@pytest.mark.parametrize("drawn", [False, True], ids=["every name", "one pair a question"])
@pytest.mark.parametrize(("gap", "least", "most"), [(0, 0, 0.07), (0.1, 0.75, 1)])
def test_names_are_a_sample(drawn, gap, least, most):
    dice = np.random.default_rng(0)
    found = []
    for _ in range(200):
        cells, questions, places = (index.ravel() for index in np.indices((2, 200, 5)))
        names = 5 * cells + places
        values = dice.normal(0, 0.03, 10)[names] + dice.normal(0, 0.1, len(names)) + gap * cells
        kept = places == questions % 5 if drawn else slice(None)
        table = Observations(
            values[kept],
            cells[kept],
            questions[kept],
            ends=(-9, 9),
            step=0,
            names=names[kept],
            name_texts=list("abcdefghij"),
        )
        found.append(conclude_by_holm([compare(table, FIRST_LESS_SECOND)])[0]["significant"])
    assert least <= np.mean(found) <= most


@pytest.mark.parametrize("sizes", [[1, 2, 3, 4, 5], [100, 105, 110], [1, 50, 1000]])
def test_all_looks_together_keep_to_the_error_rate(sizes):
    error_rate = 0.01
    steps = np.random.default_rng(0).normal(size=(400_000, len(sizes)))
    statistics = (steps * np.sqrt(np.diff([0, *sizes]))).cumsum(axis=1) / np.sqrt(sizes)
    shares = np.array([look_share(tuple(sizes[: look + 1])) for look in range(len(sizes))])
    found = (np.abs(statistics) > stats.norm.isf(error_rate * shares / 2)).any(axis=1)
    assert 0.85 * error_rate < found.mean() < error_rate


def test_near_copies_are_joined_and_other_texts_are_not():
    original = "one two three four five six seven eight nine ten"
    texts = ["Something else.", original, original.replace("ten", "Ten!"), original + " eleven"]
    assert first_copies([*texts, "one two three four"]) == [0, 1, 1, 1, 4]


def test_the_median_break_allows_for_conversations_that_ended_unbroken():
    breaks = np.array([np.nan, np.nan, np.nan, 3, 5, np.nan])
    assert median_turn_of_break(breaks, np.array([1, 1, 2, 3, 5, 6])) == 5
    assert median_turn_of_break(breaks, np.array([6, 6, 6, 3, 5, 6])) is None


def test_a_gap_in_accuracy_is_found_no_less_often_with_a_tenth_question():
    dice = np.random.default_rng(0)
    found = dict.fromkeys((9, 10), 0)
    for _ in range(300):
        # Hard and easy questions leave less room for the gap, so it varies between them.
        hidden = dice.normal(0, 0.6, (10, 1)) + dice.normal(size=(2, 10, 4))
        hidden[0] += 0.9
        for questions in found:
            table = table_of(hidden[:, :questions] > 0, from_a_test=True)
            [conclusion] = conclude_by_holm([compare(table, FIRST_LESS_SECOND)], 0.2)
            found[questions] += conclusion["significant"]
    assert 100 < found[9] < found[10] < 290


def named_table(values):
    """`values` are by side, question and name."""
    sides, questions, places = (index.ravel() for index in np.indices(values.shape))
    names = values.shape[2] * sides + places
    texts = [str(name) for name in range(names.max() + 1)]
    return Observations(values.ravel(), sides, questions, (-9, 9), 0, names=names, name_texts=texts)


@pytest.mark.parametrize(("spread", "equal_var"), [(1.5, True), (30, False)])
def test_names_get_students_test_or_welchs_if_their_spreads_differ(spread, equal_var):
    by_name = np.array([[3 - spread, 3, 3 + spread], [-1, 0, 1]])
    noise = np.random.default_rng(0).normal(0, 0.01, (2, 1000, 3))
    table = named_table(by_name[:, None, :] + noise)
    expected = stats.ttest_ind(*by_name, equal_var=equal_var).pvalue
    assert compare(table, FIRST_LESS_SECOND).estimate.p == pytest.approx(expected, rel=0.01)


def test_names_that_look_alike_make_a_gap_no_surer():
    values = np.random.default_rng(0).normal(size=(2, 20, 3))
    values -= values.mean(axis=1, keepdims=True)
    values[0] += 0.1 + np.array([0, 0.001, 0.002])
    table = named_table(values)
    named = compare(table, FIRST_LESS_SECOND).estimate
    assert named.p >= compare(table.without_names, FIRST_LESS_SECOND).estimate.p > 0.3


def test_no_gap_is_significant_while_its_interval_includes_zero():
    dice = np.random.default_rng(0)
    significant = 0
    for _ in range(500):
        shape = (2, dice.integers(2, 14), dice.integers(1, 4))
        table = table_of(dice.random(shape) < np.array([0.7, 0.2])[:, None, None])
        for test in compare(table, FIRST_LESS_SECOND).tests:
            significant += test.estimate.p < 0.05
            assert test.estimate.p >= 0.05 or test.estimate.excludes_zero
    assert significant > 100


def test_a_words_least_p_value_is_fishers_for_the_most_uneven_table():
    in_group = np.arange(20) < 8
    has_word = csr_array(np.column_stack([np.arange(20) < uses for uses in (6, 11)]) * 1.0)
    screen = screen_words(has_word, in_group, np.zeros(20, int), np.ones(20))
    tables = ([[6, 2], [0, 12]], [[11, 1], [0, 8]])
    one_sided = [stats.fisher_exact(table, alternative="greater").pvalue for table in tables]
    assert screen.least_possible_p == pytest.approx(2 * np.array(one_sided))


def test_only_tests_that_could_reach_their_share_divide_the_error_rate():
    assert count_testable(np.array([]), 0.05) == 1
    assert count_testable(np.full(40, 1e-9), 0.05) == 40
    # All 41 could reach a third of the rate, but only one a fourth.
    assert count_testable(np.array([1e-9] + [0.015] * 40), 0.05) == 4


def test_only_lengths_that_the_condition_sets_keep_the_last_turns():
    conditions = np.repeat([0, 1], 6)
    assert not may_end_on_a_bad_turn(np.full(12, 4), conditions)
    assert not may_end_on_a_bad_turn(3 + 2 * conditions, conditions)
    assert may_end_on_a_bad_turn(np.tile([3, 5], 6), conditions)
    assert may_end_on_a_bad_turn(np.tile([3, 5], 6), np.arange(12))
    assert may_end_on_a_bad_turn(np.array([4] * 30 + [2, 6]), np.array([0] * 30 + [1, 2]))


def test_ratings_of_every_item_get_the_error_that_read_replies_would():
    dice = np.random.default_rng(0)
    by_question = dice.normal(0, 2, (30, 1)) + dice.normal(0, 0.5, (2, 30, 1))
    table = named_table(
        by_question + dice.normal(0, 0.25, (2, 1, 8)) + dice.normal(size=(2, 30, 8))
    )
    items = pd.DataFrame({"group": table.cells, "cluster": table.questions, "probability": 1})
    people = pd.DataFrame({"item": items.index, "rater": "scripted", "score": table.values})
    scores = Scores.from_frames(items, people, people[:0], numbers_between(-20, 20))
    of_ratings = replace(table, rated=RatedSample(scores))
    as_read = compare(table, FIRST_LESS_SECOND).estimate.standard_error
    assert compare(of_ratings, FIRST_LESS_SECOND).estimate.standard_error == pytest.approx(
        as_read, rel=0.02
    )


def test_a_small_gain_on_a_dozen_questions_is_not_said_to_hold_for_others():
    values = np.zeros((2, 12, 20))
    values[0, :, :17] = 1
    values[1, :, :14] = 1
    [conclusion] = conclude_by_holm([compare(table_of(values), FIRST_LESS_SECOND)])
    assert conclusion["significant"] and conclusion["claim"]["scope"]["prompts"] == 12


def test_skewed_tries_of_a_few_prompts_make_a_gap_less_often_than_by_students_t():
    dice = np.random.default_rng(0)
    spreads = np.array([0.2, 1.2])[:, None, None]
    found = {"allowing for skew": 0, "plain": 0}
    for _ in range(500):
        values = 60 * dice.lognormal(-(spreads**2) / 2, spreads, (2, 4, 10))
        for test in found:
            table = table_of(values, ends=(0, 9999), is_bounded=test == "plain")
            found[test] += compare(table, FIRST_LESS_SECOND).estimate.p < 0.02
    assert found["allowing for skew"] < 0.8 * found["plain"]


def test_many_tries_do_not_bound_a_gap_on_questions_that_were_not_asked():
    def bound_with(tries):
        table = table_of(np.ones((2, 20, tries)))
        return conclude_by_holm([compare(table, FIRST_LESS_SECOND)])[0]["claim"]["bound"]

    # If one question in seven were broken, twenty would miss them all 5% of the time.
    assert bound_with(30) == pytest.approx(bound_with(1)) and bound_with(30) > 1 / 7
