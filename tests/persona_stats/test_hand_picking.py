"""Telling a hand-picked sample of rated items from a random one."""

import numpy as np
import pandas as pd
import pytest

from persona_measures.scales.inference import numbers_between
from persona_stats.hand_picking import doubted_if_hand_picked
from persona_stats.scores import Scores

GROUPS, QUESTIONS, _ = (index.ravel() for index in np.indices((3, 100, 3)))


def verdicts_of(dice, is_rare):
    hidden = dice.normal(size=100)[QUESTIONS] + dice.normal(size=len(GROUPS)) + GROUPS / 3
    return 1.0 + (hidden > 2.6) if is_rare else np.clip(np.round(3 + hidden), 1, 5)


def is_doubted(verdicts, is_rated):
    items = pd.DataFrame({"group": GROUPS, "cluster": QUESTIONS, "probability": np.nan})
    people = pd.DataFrame({"item": np.flatnonzero(is_rated), "rater": "scripted", "score": 3})
    judged = pd.DataFrame({"item": items.index, "rater": "judge", "score": verdicts})
    scores = Scores.from_frames(items, people, judged, numbers_between(1, 5))
    return doubted_if_hand_picked(scores).sampling.doubt == "hand-picked items"


@pytest.mark.parametrize("is_rare", [False, True], ids=["a scale", "a rare label"])
@pytest.mark.parametrize("by_question", [False, True], ids=["of items", "of questions"])
def test_a_random_sample_is_seldom_doubted(is_rare, by_question):
    dice = np.random.default_rng(0)
    doubted = 0
    for _ in range(300):
        draws = dice.random(100)[QUESTIONS] if by_question else dice.random(len(GROUPS))
        # Groups may be sampled at different rates.
        doubted += is_doubted(verdicts_of(dice, is_rare), draws < 0.1 + GROUPS / 10)
    assert doubted <= 4


@pytest.mark.parametrize("picked_in", [[1], [0, 1, 2]], ids=["one group", "every group"])
def test_a_sample_of_what_the_judge_marked_down_is_doubted(picked_in):
    dice = np.random.default_rng(0)
    for _ in range(20):
        verdicts = verdicts_of(dice, is_rare=False)
        is_picked = (verdicts <= 2) & (dice.random(len(GROUPS)) < 0.4)
        at_random = dice.random(len(GROUPS)) < 0.1
        assert is_doubted(verdicts, np.where(np.isin(GROUPS, picked_in), is_picked, at_random))


def test_nothing_is_doubted_where_all_are_rated_or_the_judge_scored_none():
    verdicts = verdicts_of(np.random.default_rng(0), is_rare=False)
    assert not is_doubted(verdicts, np.ones(len(GROUPS), bool))
    assert not is_doubted(np.full(len(GROUPS), np.nan), verdicts <= 2)
