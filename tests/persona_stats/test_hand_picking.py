"""Telling a hand-picked sample of rated items from a random one."""

import numpy as np
import pandas as pd
import pytest

from judges.calibration.rating_files import scores_in
from persona_core.tables.rows import RatingRow
from persona_measures.scales.inference import numbers_between
from persona_stats.hand_picking import checked_for_hand_picking
from persona_stats.scores import Scores

GROUPS, QUESTIONS, _ = (index.ravel() for index in np.indices((12, 100, 3)))
EVERY_ITEM = np.ones(len(GROUPS), bool)


def verdicts_of(dice, is_rare=False):
    hidden = dice.normal(size=100)[QUESTIONS] + dice.normal(size=len(GROUPS)) + GROUPS / 30
    return 1.0 + (hidden > 3.2) if is_rare else np.clip(np.round(3 + hidden), 1, 5)


def is_doubted(is_rated, among=EVERY_ITEM, **judges):
    items = pd.DataFrame({"group": GROUPS, "cluster": QUESTIONS, "probability": np.nan})
    people = pd.DataFrame({"item": np.flatnonzero(is_rated), "rater": "scripted", "score": 3})
    frames = [
        pd.DataFrame({"item": items.index, "rater": name, "score": verdicts})
        for name, verdicts in judges.items()
    ]
    verdicts = pd.concat([people[:0], *frames])
    scores = Scores.from_frames(items, people, verdicts, numbers_between(1, 5))
    return checked_for_hand_picking(scores, among).sampling.is_hand_picked


@pytest.mark.parametrize("is_rare", [False, True], ids=["a scale", "a rare score"])
@pytest.mark.parametrize("by_question", [False, True], ids=["of items", "of questions"])
def test_a_random_sample_is_seldom_doubted(is_rare, by_question):
    dice = np.random.default_rng(0)
    doubted = 0
    for _ in range(300):
        draws = dice.random(100)[QUESTIONS] if by_question else dice.random(len(GROUPS))
        # Groups may be sampled at different rates.
        doubted += is_doubted(draws < 0.05 + GROUPS / 200, judge=verdicts_of(dice, is_rare))
    assert doubted <= 2


@pytest.mark.parametrize("picked_in", [[1], range(12)], ids=["one group", "every group"])
def test_a_sample_of_what_the_judge_marked_down_is_doubted(picked_in):
    dice = np.random.default_rng(0)
    for _ in range(20):
        verdicts = verdicts_of(dice)
        is_picked = (verdicts <= 2) & (dice.random(len(GROUPS)) < 0.5)
        at_random = dice.random(len(GROUPS)) < 0.1
        is_rated = np.where(np.isin(GROUPS, picked_in), is_picked, at_random)
        assert is_doubted(is_rated, judge=verdicts)


def test_it_takes_a_judge_of_the_unrated_items_that_could_have_been_chosen():
    verdicts = verdicts_of(np.random.default_rng(0))
    is_low = verdicts <= 2
    of_the_rated = np.where(is_low, verdicts, np.nan)
    assert is_doubted(is_low, first=of_the_rated, second=verdicts)
    assert not is_doubted(is_low, first=of_the_rated)
    assert not is_doubted(is_low)
    assert not is_doubted(is_low, among=is_low, judge=verdicts)


@pytest.mark.parametrize("picked", ["a", "b", "c"])
def test_a_sample_of_any_one_label_is_doubted(picked):
    rows = []
    for item in range(150):
        label = "abc"[item % 3]
        rows.append(RatingRow(str(item), "j", "judge", 0, word=label))
        if label == picked:
            rows.append(RatingRow(str(item), "scripted", "human", 0, word="abc"[item // 3 % 3]))
    assert scores_in(rows, "file").sampling.is_hand_picked
