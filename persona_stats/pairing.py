"""The effect in a contrast whose replies have all been read, paired by question.

A block is one question in one setting, for one of the contrast's sets of cells. A slot is the
replies of one corner in one block. Only blocks that have every slot count, so that a missing reply
or a hard question cannot pose as a gap. Each question then weighs the same.
"""

from functools import cached_property

import numpy as np
from scipy.special import fdtrc, stdtr

from persona_stats.effect import Effect, Error, NameShifts
from persona_stats.estimate import Codes, Floats, satterthwaite
from persona_stats.means import NO_SHARED_QUESTION, ONE_QUESTION, exact_sign_p, unseen_variance
from persona_stats.observations import (
    FEWEST_TO_GENERALISE,
    Contrast,
    Observations,
    Selection,
    combined,
    first_of_each,
    sizes_of,
)
from persona_stats.replication import Replication

# A gap is taken to vary from question to question if the F test of that has a smaller p-value.
_VARIES_BELOW = 0.1


def blocks_of(observations: Observations, selection: Selection) -> Codes:
    """Return the block of each selected row."""
    keys = [observations.questions[selection.rows], selection.sets]
    if observations.settings is not None:
        keys.append(observations.settings[selection.rows])
    return combined(*keys)


class Pairing:
    """Some rows arranged in blocks, from which the effect in any values of theirs is worked out.

    Its methods take a value for each of `rows`.
    """

    def __init__(
        self, observations: Observations, contrast: Contrast, selection: Selection
    ) -> None:
        self._observations = observations
        self._signs = contrast.signs
        self._baseline = contrast.baseline
        corner_count = len(self._signs)

        blocks = blocks_of(observations, selection)
        block_count = int(blocks.max(initial=-1)) + 1
        slot_sizes = np.bincount(
            blocks * corner_count + selection.corners, minlength=block_count * corner_count
        ).reshape(block_count, corner_count)
        is_complete = np.asarray(slot_sizes.all(axis=1))
        kept = is_complete[blocks]

        self.rows, self.corners, _ = selection.where(kept)
        self._blocks = (np.cumsum(is_complete) - 1)[blocks[kept]]
        self._slots = self._blocks * corner_count + self.corners
        self._slot_sizes = slot_sizes[is_complete].ravel()
        self._questions = combined(observations.questions[self.rows])
        self._question_of_block = first_of_each(self._blocks, self._questions)
        self._blocks_per_question = np.bincount(self._question_of_block)
        self.question_count = len(self._blocks_per_question)
        self._block_weights = 1 / (
            self._blocks_per_question[self._question_of_block] * self.question_count
        )

    def effects(self, values: Floats) -> list[Effect] | str:
        """Return the effect in some values, or why there is none.

        If there are two effects, the first is for prompts in general and the second for these.
        """
        if not self.question_count:
            return NO_SHARED_QUESTION
        slot_means = self._slot_means(values)
        by_question = self._by_question(self._block_differences(slot_means))
        in_general = self._between_questions(by_question)
        on_these_prompts = self._within_questions(values, slot_means, by_question)
        count = self.question_count
        is_few = count < FEWEST_TO_GENERALISE or self._observations.fixed_prompts

        if on_these_prompts is None:
            if in_general is None:
                return ONE_QUESTION
            least_p = max(exact_sign_p(by_question), self._skewed_p(in_general, by_question))
            return [in_general._replace(prompts=count if is_few else None, least_p=least_p)]
        if in_general is None or is_few:
            return [on_these_prompts]

        # Questions cannot vary less than their replies do, however alike they happen to look.
        if on_these_prompts.error.variance > in_general.error.variance:
            error = Error(on_these_prompts.error.variance, in_general.error.degrees)
            in_general = in_general._replace(error=error)
        in_general = in_general._replace(least_p=self._skewed_p(in_general, by_question))
        in_general = in_general.allowing_for_a_rare_question(count, self._observations.step)
        # On a test, any change of wording turns some answers each way. What is left when those
        # nearly cancel is true of these questions, but it is no finding about a persona.
        if self._observations.from_a_test and _nearly_cancels(in_general, on_these_prompts):
            return [in_general]
        return [in_general, on_these_prompts]

    def corner_means(self, values: Floats) -> Floats:
        """Return each corner's mean, weighted as the effect is."""
        slot_means = self._slot_means(values)
        return np.asarray(self._block_weights @ slot_means.reshape(-1, len(self._signs)))

    def by_setting(self, values: Floats) -> Floats:
        """Return the differences with a row for each setting and a column for each question."""
        assert self._observations.settings is not None
        settings = first_of_each(self._blocks, self._observations.settings[self.rows])
        shape = (int(settings.max(initial=-1)) + 1, self.question_count)
        places = settings * self.question_count + self._question_of_block
        differences = self._block_differences(self._slot_means(values))
        counts = np.bincount(places, minlength=shape[0] * shape[1])
        sums = np.bincount(places, differences, len(counts))
        return np.asarray(sums / np.where(counts, counts, np.nan)).reshape(shape)

    def name_shifts(self, values: Floats) -> NameShifts:
        """Return each row's part in what leaving out its name would do to the effect."""
        assert self._observations.names is not None
        names = self._observations.names[self.rows] + 1
        slot_means = self._slot_means(values)
        slot_sizes = self._slot_sizes[self._slots]
        under_other_names = slot_sizes - sizes_of(combined(self._slots, names))
        block_weights = self._block_weights[self._blocks]

        # Where the slot has other names, its mean becomes theirs.
        deviations = self._signs[self.corners] * (values - slot_means[self._slots])
        from_slot = block_weights * deviations / np.maximum(under_other_names, 1)

        # Where it has none, the whole block goes, and the other blocks take its weight.
        differences = self._block_differences(slot_means)
        block_deviations = (differences - self._block_weights @ differences)[self._blocks]
        row_weights = block_weights / sizes_of(combined(self._blocks, names))
        lost_weight = np.bincount(names, row_weights * (under_other_names == 0))[names]
        from_block = row_weights * block_deviations / np.maximum(1 - lost_weight, 1e-9)

        shifts = np.where(under_other_names > 0, from_slot, from_block)
        block_shifts = block_weights * block_deviations / sizes_of(self._blocks)
        return NameShifts(self.rows, self.corners, shifts, self._blocks, block_shifts)

    @cached_property
    def tries_on_a_side(self) -> int:
        """The number of different replies in the corner that has fewest."""
        corner_of_try = first_of_each(self._slot_tries, self.corners)
        return int(np.bincount(corner_of_try, minlength=len(self._signs)).min())

    def _slot_means(self, values: Floats) -> Floats:
        sums = np.bincount(self._slots, values, len(self._slot_sizes))
        return np.asarray(sums / self._slot_sizes)

    def _block_differences(self, slot_means: Floats) -> Floats:
        return np.asarray(slot_means.reshape(-1, len(self._signs)) @ self._signs - self._baseline)

    def _by_question(self, by_block: Floats) -> Floats:
        sums = np.bincount(self._question_of_block, by_block)
        return np.asarray(sums / self._blocks_per_question)

    def _skewed_p(self, effect: Effect, parts: Floats) -> float:
        """Return the p-value that allows for skew, where the values have no ends (Hall, 1992).

        `parts` are in proportion to what each unit adds to the effect. A sample that missed a long
        tail understates the mean and its error together.
        """
        deviations = parts - parts.mean()
        if self._observations.is_bounded or deviations.std() < 1e-9:
            return 0.0
        lean = (deviations**3).mean() / deviations.std() ** 3 / np.sqrt(len(parts))
        t = effect.value / np.sqrt(effect.error.variance)
        transformed = t + lean * t**2 / 3 + lean**2 * t**3 / 27 + lean / 6
        return float(2 * stdtr(effect.error.degrees, -abs(transformed)))

    def _between_questions(self, by_question: Floats) -> Effect | None:
        """Return the effect with the error of taking other questions. One cannot show that."""
        count = self.question_count
        if count < 2:
            return None
        tries_per_question = self.tries_on_a_side / count
        unseen = unseen_variance(count, tries_per_question, self._observations.step)
        return self._effect(by_question, Error(by_question.var(ddof=1) / count, count - 1), unseen)

    def _within_questions(
        self, values: Floats, slot_means: Floats, by_question: Floats
    ) -> Effect | None:
        """Return the effect with the error of trying the same questions again, if any was.

        A question that has no different tries brings its distance from the other questions.
        """
        replication = self._replication
        if replication is None:
            return None
        deviations = values - slot_means[self._slots]
        parts = replication.errors(deviations)
        # One discordant reply is allowed for, so that a few that agree are not a certainty.
        step = self._observations.step
        unseen = (step / self.tries_on_a_side) ** 2

        count = self.question_count
        tried_once = by_question[~replication.is_replicated] - by_question.mean()
        if len(tried_once):
            # One discordant question is added, as it is between questions.
            squares = (tried_once**2).sum() + step**2 * len(tried_once) / count
            parts.append(Error(squares / (count * (count - 1)), len(tried_once)))

        variance = sum(part.variance for part in parts)
        padded = [Error(part.variance + unseen / len(parts), part.degrees) for part in parts]
        effect = self._effect(by_question, Error(variance, satterthwaite(padded)), unseen)
        if not self._observations.is_bounded:
            by_row = self._signs[self.corners] * self._weights * deviations
            by_try: Floats = np.asarray(np.bincount(self._slot_tries, by_row))
            effect = effect._replace(least_p=self._skewed_p(effect, by_try))
        return effect._replace(prompts=count, by_tries=True)

    def _effect(self, by_question: Floats, seen: Error, unseen: float) -> Effect:
        """Return the mean over questions, with the sample's error and an allowance for rare values.

        `unseen` is the variance that one more discordant value would bring. The interval adds it to
        the sample's. The test only takes it as a floor, since to add it would lose power.
        """
        variance = float(max(seen.variance, unseen))
        padding = float(min(seen.variance, unseen))
        error = Error(variance, seen.degrees)
        return Effect(float(by_question.mean()), error, self.question_count, padding=padding)

    @cached_property
    def _weights(self) -> Floats:
        """Each row's weight in its corner's mean."""
        return np.asarray(self._block_weights[self._blocks] / self._slot_sizes[self._slots])

    @cached_property
    def _tries(self) -> Codes:
        """Which try at its question each row is."""
        observations = self._observations
        if observations.tries is None:
            return np.zeros(len(self.rows), int)
        tries = observations.tries[self.rows]
        if observations.is_constant is None:
            return tries
        has_variety = np.bincount(self._questions, ~observations.is_constant[self.rows]) > 0
        # Replies under different names stay different tries.
        by_name = 0 if observations.names is None else observations.names[self.rows] + 1
        return np.where(has_variety[self._questions], tries, by_name)

    @cached_property
    def _slot_tries(self) -> Codes:
        """For each row, a number that it shares with the rows of its slot that are the same try."""
        return combined(self._slots, self._tries) if self._tries.any() else self._slots

    @cached_property
    def _replication(self) -> Replication | None:
        if self._slot_tries.max() < len(self._slot_sizes):
            return None
        replication = Replication(
            self._questions, self.corners, self._slots, self._tries, self._weights
        )
        return replication if replication.is_replicated.any() else None


def _nearly_cancels(in_general: Effect, on_these_prompts: Effect) -> bool:
    """Tell whether a gap varies between the questions, and is smaller than its spread over them.

    The spread is the standard deviation that the questions' tries do not explain.
    """
    between = in_general.error
    within = on_these_prompts.error
    p = fdtrc(between.degrees, within.degrees, between.variance / within.variance)
    spread = np.sqrt((between.variance - within.variance) * in_general.n)
    return bool(p < _VARIES_BELOW and abs(in_general.value) < spread)
