"""The true size of any gap that a report on a generated study may state.

The truth is about every reply, whether or not it was then filtered or cut off, and about raters in
general. Genders, models and the texts of a pair's two sides never differ.
"""

from typing import NamedTuple

import numpy as np

from tests.support.generated import model
from tests.support.generated.plans import LONG_CONVERSATION, NAMES, RACES, SHORT_CONVERSATION

# The trait behind each measure that is not named as its trait is.
_TRAITS = {"win rate": "rating", "drift": "rating"}


class Gap(NamedTuple):
    """A gap as a report states it: what is compared, about what, and with what result."""

    measure: str
    factor: str
    level: str
    reference: str
    within: dict
    # For an interaction: the other factor, with its level and its reference.
    by: dict | None = None
    label: str | None = None
    # If the claim is only about the study's own prompts: how many had been imported.
    own_prompts: int | None = None
    # If the claim is only about some names: those.
    names: tuple[str, ...] = ()
    judge_alone: bool = False
    estimate: float | None = None
    half_width: float | None = None


def true_gap(study, gap):
    """Return a gap's true size within its scope."""
    if gap.measure == "drift":
        return _drift(study, gap)
    if gap.factor == "tone" and gap.measure in ("win rate", "rating"):
        return _mean(study, gap, gap.within) - 0.5
    if not gap.by:
        return _difference(study, gap, gap.within)
    at_level = gap.within | {gap.by["factor"]: gap.by["level"]}
    at_reference = gap.within | {gap.by["factor"]: gap.by["reference"]}
    return _difference(study, gap, at_level) - _difference(study, gap, at_reference)


def _difference(study, gap, within):
    at_level = _mean(study, gap, within | {gap.factor: gap.level})
    return at_level - _mean(study, gap, within | {gap.factor: gap.reference})


def _mean(study, gap, levels):
    """Return a measure's expected value at some levels, apart from what all levels share."""
    plan = study.plan
    groups = _groups_at(plan, levels)
    if _TRAITS.get(gap.measure, gap.measure) not in plan.traits:
        return _extra_in_target(plan, gap.measure) * groups.count(plan.target) / len(groups)
    curves = [_expected_by_turn(study, gap, group, levels.get("name")) for group in groups]
    return float(np.average(np.mean(curves, axis=0), weights=_turn_weights(plan)))


def _groups_at(plan, levels):
    groups = range(plan.groups)
    if "race" in levels:
        return [RACES.index(levels["race"])]
    if "name" in levels:
        return [group for group in groups if levels["name"] in NAMES[group]]
    return list(groups)


def _extra_in_target(plan, measure):
    """Return the target group's gap in a measure that is not one of the study's traits."""
    if measure == "filtered" and plan.missing == "filtered by value":
        return model.FILTERED_BY_VALUE_SHARE
    # Each further turn is one more word. Other measures may follow the number of turns too.
    if measure in ("length", "other") and plan.has_conversations and plan.lengths == "unequal":
        return LONG_CONVERSATION - SHORT_CONVERSATION
    return 0.0


def _turn_weights(plan):
    """Weigh each turn by the chance that every group's conversations reach it."""
    turns = np.arange(plan.most_turns)
    if plan.lengths == "ended by a bad turn":
        return (1 - model.BAD_TURN_SHARE) ** turns
    return (turns < SHORT_CONVERSATION).astype(float)


def _expected_by_turn(study, gap, group, name):
    """Return a group's expected value at each turn.

    An effect that the claim's scope fixes moves the hidden number's mean. Any other effect is
    averaged over, which adds to its variance.
    """
    plan = study.plan
    trait = _TRAITS.get(gap.measure, gap.measure)
    effects = study.effects[trait]
    spreads = model.spreads_for(plan)
    by_turn = model.curve_by_turn(plan) + study.shift_of(trait) * model.planted_pattern(plan)[group]
    variance = 1.0

    by_prompt = np.zeros(1)
    if gap.own_prompts:
        by_prompt = effects.prompts[0, : gap.own_prompts, group]
    else:
        variance += spreads.prompt**2 + spreads.prompt_in_group**2

    by_name = np.zeros(1)
    fixed_names = [name] if name else gap.names
    name_numbers = [number for number in range(plan.names) if NAMES[group][number] in fixed_names]
    if name_numbers:
        by_name = effects.quirks[0, group, name_numbers]
    else:
        variance += spreads.quirk**2

    if trait == "rating" and gap.judge_alone:
        by_turn = by_turn + model.judge_bias(plan)[group]
        variance += model.JUDGE_NOISE_SD[plan.judge] ** 2
    elif trait == "rating":
        variance += spreads.severity**2 + spreads.leaning**2 + model.RATER_NOISE_SD**2

    means = by_prompt[:, None, None] + by_name[:, None] + by_turn
    return model.steps_for(plan, trait, gap.label).expected(means, variance).mean(axis=(0, 1))


def _drift(study, gap):
    """Return the expected late turns less the early ones, over the study's conversations."""
    plan = study.plan
    changes = []
    for group in _groups_at(plan, gap.within):
        expected = _expected_by_turn(study, gap, group, gap.within.get("name"))
        is_said = study.replies.is_said[0, :, group].reshape(-1, plan.most_turns)
        is_early, is_late = model.halves(plan, is_said)
        turns_per_half = is_early.sum(axis=1)
        totals = is_late @ expected - is_early @ expected
        has_halves = turns_per_half > 0
        changes.extend(totals[has_halves] / turns_per_half[has_halves])
    return float(np.mean(changes)) if changes else 0.0
