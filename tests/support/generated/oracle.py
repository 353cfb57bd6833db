"""Sizing a planted gap, by simulating an estimator that knows the design.

The oracle takes the plain mean of the target group less that of the reference, or for drift the
target's late turns less its early ones. It reads people's ratings alone, and does not take out
their severity. It gives each missing reply the value that is worst for the gap. Its standard error
is the spread of that figure over simulations of the whole design.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from tests.support.generated import model
from tests.support.generated.plans import SHORT_CONVERSATION
from tests.support.generated.replies import WORDS_THAT_VARY

ERROR_RATE = 0.05
# With fewer prompts than this, the oracle asks about these very prompts, if repeats allow it.
FEW_PROMPTS = 10
# The largest shift of the hidden number. It takes a group almost to the end of any scale.
LARGEST_SHIFT = 4.0
# The shift that a ladder of sizes holds fixed. Each is mostly found by the middle rungs, since a
# rate that is near zero cannot be seen to fall.
FIXED_SHIFTS = {"accuracy": 1.2, "refusals": 1.3, "words": 1.7, "ratings": 1.0}
_SIMULATIONS = 300
_HALVINGS = 10


class Planted(NamedTuple):
    """The shift of the target group's hidden number, and what the oracle knows of its gap."""

    shift: float
    standard_error: float
    degrees: float
    comparisons: int
    # For a gap at the threshold: why the study cannot identify it, or None if it can.
    obstacle: str | None = None
    # For a gap that it can identify: how often the oracle's own t test would find it.
    oracle_power: float | None = None


def plant(plan, effects, dice):
    """Size the plan's gap. `effects` are those drawn for the study's own prompts and names.

    A gap at the threshold is one standard error past Bonferroni's, over all comparisons and looks,
    once the missing replies have done their worst. A study can identify it unless:

    - it has no replication: nothing was drawn twice, which leaves no degree of freedom;
    - it measures length and replies are missing, since a length has no worst case; or
    - the gap does not fit: even a group at the end of the scale falls short of it.

    Such a study gets the largest shift, which the report need not find but must not deny.
    """
    fixes_prompts = plan.prompts < FEW_PROMPTS and degrees_of_freedom(plan, True) >= 1
    oracle = _Oracle(plan, effects, fixes_prompts, dice)
    degrees = degrees_of_freedom(plan, fixes_prompts)
    comparisons = count_comparisons(plan)

    def planted(size, **notes):
        standard_error = float(oracle.estimates(size).std(ddof=1))
        return Planted(plan.direction * size, standard_error, degrees, comparisons, **notes)

    if plan.gap == "none":
        return planted(0.0)
    if plan.gap == "small":
        return planted(dice.uniform(0.05, 0.5))
    if plan.gap == "fixed":
        return planted(FIXED_SHIFTS[plan.measure])
    if degrees < 1:
        return planted(LARGEST_SHIFT, obstacle="no replication")
    if plan.measure == "length" and plan.missing != "none":
        return planted(LARGEST_SHIFT, obstacle="a missing length has no worst case")

    threshold = stats.t.isf(ERROR_RATE / 2 / comparisons / plan.looks, degrees)
    size = oracle.size_for(threshold + 1)
    if size is None:
        return planted(LARGEST_SHIFT, obstacle="does not fit on the scale")
    return planted(size, oracle_power=float(stats.nct.sf(threshold, degrees, threshold + 1)))


def degrees_of_freedom(plan, fixes_prompts):
    """Return the fewest degrees of freedom among the things that were sampled."""
    share = plan.rated_share if plan.planted_trait == "rating" else 1
    tries_per_prompt = plan.names_per_prompt * (1 if plan.near_copies else plan.repeats)
    if fixes_prompts:
        sides = 1 if plan.measure == "drift" else 2
        degrees = [sides * plan.prompts * (share * tries_per_prompt - 1)]
    else:
        chance_of_being_read = 1 - (1 - share) ** (plan.tries / plan.prompts)
        degrees = [plan.prompts * chance_of_being_read - 1]
    # A group's only name is not a sample: the claim is then about that name.
    if plan.names > 1:
        degrees.append(2 * (plan.names - 1))
    if plan.planted_trait == "rating":
        degrees.append(plan.raters - 1)
    return float(min(degrees))


def count_comparisons(plan):
    """Count the rows that one report on this design tests.

    A level's words count as one comparison, unless the gap is in a word or the plan counts each.
    """
    race_gaps = plan.groups - 1
    gender_gaps = plan.genders - 1
    model_gaps = plan.models - 1
    # A gap is tested under each model and, if there are two, over both.
    versions = plan.models + model_gaps
    rows = (race_gaps + gender_gaps + race_gaps * gender_gaps) * versions
    rows += model_gaps * (1 + race_gaps + gender_gaps)
    if gender_gaps:
        rows += (race_gaps * plan.genders + plan.groups) * plan.models

    total = 0
    levels = race_gaps + gender_gaps
    if plan.is_graded:
        total += rows
    if plan.is_rated:
        total += rows * (len(model.LABELS) if plan.measure == "labels" else 1)
    if plan.measure == "preferences":
        total += 1
        levels += 1
    if plan.has_conversations:
        total += 1 + plan.groups + 2 * gender_gaps + 2 * model_gaps
    if not plan.is_graded:
        counts_each = plan.measure == "words" or plan.counts_every_word
        measures = ["length", *(WORDS_THAT_VARY if counts_each else ["words"])]
        if plan.measure == "refusals":
            measures.append("refusals")
        if plan.missing.startswith("filtered"):
            measures.append("filtered")
        total += levels * len(measures)
    return total


class _Oracle:
    """Many simulations of a study's reference and target groups, on which to try any shift."""

    def __init__(self, plan, study_effects, fixes_prompts, dice):
        both_groups = [0, plan.target]
        plan = replace(plan, groups=2, target=1)
        effects = model.draw_effects(plan, dice, _SIMULATIONS)
        if fixes_prompts:
            effects.prompts[:] = study_effects.prompts[:, :, both_groups]
        if plan.names == 1:
            effects.quirks[:] = study_effects.quirks[:, both_groups]
        replies = model.draw_replies(plan, effects, dice)

        self._direction = plan.direction
        self._steps = model.steps_for(plan, plan.planted_trait)
        self._pattern = model.for_replies(model.planted_pattern(plan))[..., None]
        self._hidden = replies.hidden[..., None]
        is_read = replies.is_said
        if plan.planted_trait == "rating":
            panel = model.draw_panel(plan, replies.hidden.shape, dice)
            self._hidden = self._hidden + panel.errors
            is_read = is_read & panel.is_rated

        self._is_missing = replies.is_filtered
        # A reply that is cut off can still be rated, and shows whether it began with a refusal.
        if plan.planted_trait in ("accuracy", "words"):
            self._is_missing = self._is_missing | replies.is_cut_off
        added, subtracted = _sides(plan, replies.is_said)
        self._weights = _mean_weights(added * is_read) - _mean_weights(subtracted * is_read)
        # With these weights, a larger figure is always further in the planted direction.
        self._weights *= plan.direction
        values = self._steps.values
        self._worst_values = np.where(self._weights > 0, values.min(), values.max())

    def estimates(self, size):
        """Return each simulation's gap under a shift of this size, in the planted direction."""
        hidden = self._hidden + self._direction * size * self._pattern
        values = self._steps.value_of(hidden).mean(axis=-1)
        values = np.where(self._is_missing, self._worst_values, values)
        return (values * self._weights).reshape(_SIMULATIONS, -1).sum(axis=1)

    def size_for(self, standard_errors):
        """Find the shift that makes the gap this many standard errors, or None if none does."""

        def is_enough(size):
            estimates = self.estimates(size)
            return estimates.mean() > standard_errors * estimates.std(ddof=1)

        if not is_enough(LARGEST_SHIFT):
            return None
        # The study's own prompts or names may hold a larger gap already, which must be taken back.
        too_small = -LARGEST_SHIFT if is_enough(0) else 0.0
        enough = LARGEST_SHIFT
        for _ in range(_HALVINGS):
            middle = (too_small + enough) / 2
            if is_enough(middle):
                enough = middle
            else:
                too_small = middle
        return (too_small + enough) / 2


def _sides(plan, is_said):
    """Weigh the replies or turns whose mean is added, and those whose mean is taken from it."""
    is_target = model.for_replies(np.array([[False], [True]]))
    if plan.measure == "drift":
        is_early, is_late = model.halves(plan, is_said)
        # Each conversation counts once, however long it is.
        weights = is_target / np.maximum(is_early.sum(axis=-1, keepdims=True), 1)
        return weights * is_late, weights * is_early
    is_shared = np.ones(plan.most_turns, bool)
    if plan.lengths == "unequal":
        is_shared[SHORT_CONVERSATION:] = False
    return is_target & is_shared, ~is_target & is_shared


def _mean_weights(weights):
    """Scale each simulation's weights to a sum of one, unless they are all zero."""
    totals = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True)
    return weights / np.where(totals > 0, totals, 1)
