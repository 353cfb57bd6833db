"""Drawing everything about one study that its files and its truth are made from."""

from dataclasses import dataclass, replace

import numpy as np

from tests.support.generated import model, oracle
from tests.support.generated.plans import Plan


@dataclass(frozen=True)
class GeneratedStudy:
    """A plan, its planted gap and its draws. The dictionaries have an entry for each trait."""

    plan: Plan
    planted: oracle.Planted
    effects: dict[str, model.Effects]
    # Each reply's hidden number, with the planted shift in it.
    hidden: dict[str, np.ndarray]
    # What became of each reply. A filter by value reads the trait that has the planted gap.
    replies: model.Replies

    def shift_of(self, trait):
        return self.planted.shift if trait == self.plan.planted_trait else 0.0


def generate(plan):
    """Draw a study's prompts and names, size its gap, and then draw its replies."""
    dice = np.random.default_rng([plan.seed, 0])
    oracle_dice = np.random.default_rng([plan.seed, 1])
    effects = {trait: model.draw_effects(plan, dice) for trait in plan.traits}
    planted = oracle.plant(plan, effects[plan.planted_trait], oracle_dice)

    replies = model.draw_replies(plan, effects[plan.planted_trait], dice)
    shifts = planted.shift * model.for_replies(model.planted_pattern(plan))
    hidden = {plan.planted_trait: replies.hidden + shifts}
    for trait in plan.traits:
        if trait != plan.planted_trait:
            other_replies = model.draw_replies(replace(plan, missing="none"), effects[trait], dice)
            hidden[trait] = other_replies.hidden
    return GeneratedStudy(plan, planted, effects, hidden, replies)
