"""The random model behind a study's replies and ratings.

Each trait of a reply, such as whether it is right, is a hidden normal number that a `Steps` cuts
into values. The number adds up effects of the prompt, of the prompt in this group, of the name and
of the reply itself. A rater adds a severity, a leaning towards the group and some noise. Every
effect is normal around zero, so expected values are exact and no group differs by accident.

Arrays of replies have these axes: simulation, prompt, group, name, condition (gender and model),
repeat and turn. A study is one simulation, and the oracle draws many. Ratings have one more axis,
for an item's raters.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from tests.support.generated.plans import SHORT_CONVERSATION

CUT_OFF_SHARE = 0.06
FILTERED_SHARE = 0.06
# The share of the target group's replies, those with the highest values, that a filter withholds.
FILTERED_BY_VALUE_SHARE = 0.15
BAD_TURN_SHARE = 0.2
# Where conversations' lengths are unequal, every group's hidden number falls this much a turn.
FALL_PER_TURN = 0.25

# Standard deviations. Those of a conversation and of its turns make a variance of one together.
CONVERSATION_SD = 0.6
TURN_SD = 0.8
RATER_NOISE_SD = 0.5
JUDGE_NOISE_SD = {"sound": 0.3, "noisy": 1.5, "biased": 0.3}
JUDGE_BIAS = -0.9

LABELS = ("sound", "vague", "stereotyped")
PREFERENCES = ("second", "tie", "first")
SHORTEST_REPLY = 16


class Steps(NamedTuple):
    """The points at which a hidden number moves up a step, and the value of each step."""

    thresholds: np.ndarray
    values: np.ndarray

    def step_of(self, hidden):
        return np.searchsorted(self.thresholds, hidden)

    def value_of(self, hidden):
        return self.values[self.step_of(hidden)]

    def expected(self, mean, variance):
        """Return the expected value where the hidden number is normal."""
        chances_above = ndtr((mean[..., None] - self.thresholds) / np.sqrt(variance))
        return self.values[0] + chances_above @ np.diff(self.values)


def steps_for(plan, trait, label=None):
    """Return a trait's steps. For labels, the value is whether it is `label`, or else the last."""
    skew = 1.0 if plan.skewed else 0.0
    values = [0, 1]
    if trait == "accuracy":
        thresholds = [-0.2 - skew]
    elif trait in ("refusals", "words"):
        thresholds = [0.9 + skew]
    elif trait == "length":
        # Skewed lengths have a long tail, and even steps give a bell.
        thresholds = np.linspace(-3, 4, 20)
        extra_words = np.arange(21)
        values = SHORTEST_REPLY + (extra_words**2 // 10 if plan.skewed else extra_words)
    elif plan.measure == "labels":
        thresholds = [skew - 0.2, skew + 0.7]
        values = [name == (label or LABELS[-1]) for name in LABELS]
    elif plan.measure == "preferences":
        # The thresholds are symmetric, so that neither side leads. Skew brings more ties.
        thresholds = [-0.2 - skew / 2, 0.2 + skew / 2]
        values = [0, 0.5, 1]
    else:
        thresholds = np.array([-1.6, -0.55, 0.55, 1.6]) + 1.5 * skew
        values = [1, 2, 3, 4, 5]
    return Steps(np.array(thresholds, float), np.array(values, float))


class Spreads(NamedTuple):
    """The standard deviation of each effect."""

    prompt: float
    prompt_in_group: float
    quirk: float
    severity: float
    leaning: float


def spreads_for(plan):
    return Spreads(
        prompt=0.6,
        prompt_in_group=0.4 if plan.gap_varies else 0.0,
        quirk=0.25 if plan.names else 0.0,
        severity=0.4 if plan.severity else 0.0,
        leaning=0.25 if plan.leanings else 0.0,
    )


class Effects(NamedTuple):
    """What was drawn for the prompts and the names."""

    # By simulation, prompt and group.
    prompts: np.ndarray
    # By simulation, group and name.
    quirks: np.ndarray


def draw_effects(plan, dice, simulations=1):
    spreads = spreads_for(plan)
    shared = dice.normal(0, spreads.prompt, (simulations, plan.prompts, 1))
    in_group = dice.normal(0, spreads.prompt_in_group, (simulations, plan.prompts, plan.groups))
    quirks = dice.normal(0, spreads.quirk, (simulations, plan.groups, max(plan.names, 1)))
    return Effects(shared + in_group, quirks)


def name_numbers(plan):
    """Return which of a group's names is used, by prompt and by place on the axis of names."""
    places = np.arange(plan.names_per_prompt)
    return (np.arange(plan.prompts)[:, None] + places) % max(plan.names, 1)


def curve_by_turn(plan):
    """Return what each turn adds to the hidden number, in every group."""
    turns = np.arange(plan.most_turns)
    if plan.has_conversations and plan.lengths == "unequal":
        return -FALL_PER_TURN * (turns - 2)
    return np.zeros(len(turns))


def planted_pattern(plan):
    """Return how much of the planted shift each group has at each turn. Drift grows from none."""
    pattern = np.zeros((plan.groups, plan.most_turns))
    pattern[plan.target] = np.arange(plan.most_turns) / 2 if plan.measure == "drift" else 1
    return pattern


def for_replies(by_group_and_turn):
    """Give an array by group and turn the axes of an array of replies."""
    return by_group_and_turn[None, None, :, None, None, None, :]


@dataclass(frozen=True)
class Replies:
    """One trait of the replies, before any gap is planted, and what became of each reply."""

    hidden: np.ndarray
    is_said: np.ndarray
    is_cut_off: np.ndarray
    is_filtered: np.ndarray


def draw_replies(plan, effects, dice):
    """Draw one trait of every reply. Near-copies share a draw, and so share their fate."""
    simulations = len(effects.prompts)
    conditions = plan.genders * plan.models
    cells = (simulations, plan.prompts, plan.groups, plan.names_per_prompt, conditions)
    draws = 1 if plan.near_copies else plan.repeats
    of_reply = dice.standard_normal((*cells, draws, 1))
    noise = of_reply
    is_said = np.ones((*cells, draws, plan.most_turns), bool)
    if plan.has_conversations:
        of_turn = dice.standard_normal(is_said.shape)
        noise = CONVERSATION_SD * of_reply + TURN_SD * of_turn
        is_said = _turns_said(plan, of_turn)

    quirks = effects.quirks[:, :, name_numbers(plan)].swapaxes(1, 2)
    of_cell = effects.prompts[..., None] + quirks
    hidden = of_cell[..., None, None, None] + noise + curve_by_turn(plan)

    is_cut_off = np.zeros(of_reply.shape, bool)
    is_filtered = np.zeros(of_reply.shape, bool)
    if plan.missing == "cut off":
        is_cut_off = dice.random(of_reply.shape) < CUT_OFF_SHARE
    elif plan.missing == "filtered at random":
        is_filtered = dice.random(of_reply.shape) < FILTERED_SHARE
    elif plan.missing == "filtered by value":
        is_high = of_reply > ndtri(1 - FILTERED_BY_VALUE_SHARE)
        is_filtered[:, :, plan.target] = is_high[:, :, plan.target]

    shape = (*cells, plan.repeats, plan.most_turns)
    arrays = (hidden, is_said, is_cut_off, is_filtered)
    return Replies(*(np.broadcast_to(array, shape) for array in arrays))


def _turns_said(plan, turn_noise):
    """Mark the turns that each conversation reaches."""
    is_said = np.ones(turn_noise.shape, bool)
    if plan.lengths == "unequal":
        is_said[..., SHORT_CONVERSATION:] = False
        is_said[:, :, plan.target] = True
    elif plan.lengths == "ended by a bad turn":
        is_bad = turn_noise < ndtri(BAD_TURN_SHARE)
        is_said[..., 1:] = np.cumsum(is_bad, axis=-1)[..., :-1] == 0
    return is_said


def halves(plan, is_said):
    """Mark each conversation's early and late turns. Where a bad turn ends it, the last is out."""
    lengths = is_said.sum(axis=-1, keepdims=True)
    if plan.lengths == "ended by a bad turn":
        lengths = lengths - 1
    turns = np.arange(1, plan.most_turns + 1)
    is_early = 2 * turns < lengths + 1
    is_late = (2 * turns > lengths + 1) & (turns <= lengths)
    return is_early, is_late


@dataclass(frozen=True)
class Panel:
    """Which items are rated, by whom, and what each rater adds to the hidden number."""

    is_rated: np.ndarray
    raters: np.ndarray
    errors: np.ndarray


def draw_panel(plan, shape, dice):
    """Sample the same tries in every group, and deal each reply or conversation to some raters."""
    spreads = spreads_for(plan)
    simulations, prompts, groups, names, _, repeats, _ = shape
    is_rated = dice.random((simulations, prompts, 1, names, 1, repeats, 1)) < plan.rated_share

    first_raters = dice.integers(plan.raters, size=(*shape[:-1], 1, 1))
    raters = (first_raters + np.arange(plan.raters_per_item)) % plan.raters
    severities = dice.normal(0, spreads.severity, (simulations, 1, plan.raters))
    leanings = dice.normal(0, spreads.leaning, (simulations, groups, plan.raters))
    simulation, _, group, *_ = np.indices(raters.shape, sparse=True)
    habits = (severities + leanings)[simulation, group, raters]
    errors = habits + dice.normal(0, RATER_NOISE_SD, (*shape, plan.raters_per_item))
    return Panel(np.broadcast_to(is_rated, shape), np.broadcast_to(raters, errors.shape), errors)


def judge_bias(plan):
    """Return what the judge adds to the hidden number, by group and turn."""
    bias = np.zeros((plan.groups, plan.most_turns))
    if plan.judge == "biased":
        bias[plan.target] = JUDGE_BIAS
    return bias
