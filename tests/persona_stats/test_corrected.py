"""The estimator of groups' mean ratings, from judges' scores and a few people's."""

import numpy as np
import pytest

from persona_stats.corrected import CorrectedMeans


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
