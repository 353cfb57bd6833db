"""The effect in a contrast where people rated a sample of the rows, and judges predict the rest.

`corrected.py` has the estimator. This module makes the sides alike before it is used, and bounds
what the replies that never became items could do.
"""

from typing import NamedTuple

import numpy as np

from persona_stats.corrected import MIN_RATED_QUESTIONS, CorrectedMeans
from persona_stats.effect import Effect, Error, NameShifts
from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.observations import (
    FEWEST_TO_GENERALISE,
    Contrast,
    Observations,
    RatedSample,
    Selection,
    combined,
)
from persona_stats.results import Caution
from persona_stats.scores import Scores

# If this share of each side's items is on questions that all sides have, none is set aside.
_ENOUGH_SHARED = 0.9
# With this many degrees of freedom, the variance between questions can be taken at its word.
_RELIABLE_DEGREES = 30


class RatedEffect(NamedTuple):
    """An effect in people's ratings, and what casts doubt on it."""

    effect: Effect
    name_shifts: NameShifts | None
    # What most of the effect's `shifts` come from.
    missing: Caution | None
    # No chain of shared raters joins the sides, so a gap cannot be told from their severity.
    separate_raters: bool
    # The p-value if the sides had had the same raters, and those were all that mattered.
    p_for_these_raters: float | None
    # How far from its side's mean a rating could lie.
    reach: float


def rated_effects(
    observations: Observations, contrast: Contrast, *, with_judges: bool, with_excluded: bool
) -> list[RatedEffect] | str:
    """Return a contrast's effect in people's ratings, or why there is none.

    If there are two effects, the first is for prompts in general and the second for these.
    """
    selection = observations.select(contrast)
    estimator = _Estimator(observations, contrast, selection, with_judges, with_excluded)
    assert observations.rated is not None
    prompts = len(np.unique(observations.questions[selection.rows]))
    if prompts < FEWEST_TO_GENERALISE or observations.fixed_prompts:
        only = estimator.effect(observations.by_tries or observations.rated)
        return only if isinstance(only, str) else [_on_these(only, prompts)]

    first = estimator.effect(observations.rated)
    second = observations.by_tries and estimator.effect(observations.by_tries)
    if not isinstance(second, RatedEffect):
        return first if isinstance(first, str) else [first]
    if isinstance(first, str):
        return [_on_these(second, prompts)]

    between = first.effect.error
    if between.degrees < _RELIABLE_DEGREES:
        # A few questions can look alike by luck, but they cannot vary less than their tries do.
        error = Error(max(between.variance, second.effect.error.variance), between.degrees)
        first = first._replace(effect=first.effect._replace(error=error))
    in_general = first.effect.allowing_for_a_rare_question(prompts, observations.step)
    return [first._replace(effect=in_general), _on_these(second, prompts)]


def _on_these(rated: RatedEffect, prompts: int) -> RatedEffect:
    return rated._replace(effect=rated.effect._replace(prompts=prompts, by_tries=True))


class _Estimator:
    """Works out one contrast's effect from a rated sample."""

    def __init__(
        self,
        observations: Observations,
        contrast: Contrast,
        selection: Selection,
        with_judges: bool,
        with_excluded: bool,
    ) -> None:
        self._observations = observations
        self._contrast = contrast
        self._all_rows = selection
        self._selection = _comparable(observations, selection, len(contrast.signs))
        self._with_judges = with_judges
        self._with_excluded = with_excluded

    def effect(self, sample: RatedSample) -> RatedEffect | str:
        """Return the effect, or why there is none."""
        contrast = self._contrast
        if len(np.unique(self._selection.corners)) < len(contrast.signs):
            return "one side has no items"
        scores = sample.scores
        if self._with_excluded and sample.with_excluded:
            scores = sample.with_excluded
        scores, groups = self._with_a_group_for_each_corner(scores)
        means = scores.corrected if self._with_judges and scores.judges else scores.people_only

        weights = dict(zip(groups, contrast.signs.tolist(), strict=True))
        if len(groups) == 1:
            measured = means.against(groups[0], contrast.baseline)
        else:
            measured = means.contrast(weights)
        estimate = measured.estimate
        if estimate.estimate is None:
            return estimate.reason

        shifts_by_cause = {"skipped items": measured.skip_shifts}
        group_means = np.array([means.mean(group).estimate for group in groups])
        # From each corner's mean to the low end of the scale, and to the high end.
        distances = np.array(self._observations.ends)[:, None] - group_means
        shifts_by_cause |= self._withheld_shifts(sample, distances)
        shifts_by_cause["unread replies"] = self._cut_off_shifts(sample)
        down, up = np.sum(list(shifts_by_cause.values()), axis=0).tolist()
        largest = max(shifts_by_cause, key=lambda cause: np.ptp(shifts_by_cause[cause]))
        error = Error(estimate.standard_error**2, estimate.degrees)
        return RatedEffect(
            Effect(estimate.estimate, error, estimate.n, shifts=(down, up)),
            self._name_shifts(scores, means, weights),
            missing=largest if up > down else None,  # type: ignore[arg-type]
            separate_raters=measured.separate_raters,
            p_for_these_raters=measured.plain_p,
            reach=float(np.abs(distances).max()),
        )

    def _with_a_group_for_each_corner(self, scores: Scores) -> tuple[Scores, list[int]]:
        """Return scores in which each corner's rows are one group, and those groups.

        The scores usually come so grouped. One fit then serves all their contrasts.
        """
        rows, corners, _ = self._selection
        rows_by_corner = [rows[corners == corner] for corner in range(len(self._contrast.signs))]
        groups = [int(scores.groups[members[0]]) for members in rows_by_corner]
        is_so_grouped = all(
            len(scores.members(group)) == len(members) and (scores.groups[members] == group).all()
            for group, members in zip(groups, rows_by_corner, strict=True)
        )
        if is_so_grouped:
            return scores, groups

        first_new = len(scores.group_names)
        regrouped = scores.groups.copy()
        regrouped[rows] = first_new + corners
        new_groups = [first_new + corner for corner in range(len(groups))]
        names = [*scores.group_names, *map(str, new_groups)]
        return scores.regrouped(regrouped, names), new_groups

    def _withheld_shifts(
        self, sample: RatedSample, distances: Floats
    ) -> dict[str, tuple[float, float]]:
        """Return how far the replies that failed or were filtered could move the effect.

        These are Manski's (1990) bounds, in which each such reply lies at an end of the scale.
        """
        cells = np.asarray(self._contrast.cells)
        counts = {"failed calls": sample.failed, "filtered calls": sample.filtered}
        withheld = {
            cause: by_cell[cells].sum(axis=0)
            for cause, by_cell in counts.items()
            if by_cell is not None and by_cell[cells].any()
        }
        if not withheld:
            return {}
        totals = np.bincount(self._all_rows.corners) + np.sum(list(withheld.values()), axis=0)
        reach = distances * self._contrast.signs
        down = np.minimum(reach.min(axis=0), 0)
        up = np.maximum(reach.max(axis=0), 0)
        return {
            cause: (float(down @ (count / totals)), float(up @ (count / totals)))
            for cause, count in withheld.items()
        }

    def _cut_off_shifts(self, sample: RatedSample) -> tuple[float, float]:
        """Return how far the effect could move because one side's replies were cut off more often.

        A cut-off reply is rated as it stands, so a limit that hits the sides alike makes no gap.
        """
        signs = self._contrast.signs
        if sample.is_cut_off is None or len(signs) == 1:
            return 0, 0
        rows, corners, _ = self._selection
        shares = np.bincount(corners, sample.is_cut_off[rows]) / np.bincount(corners)
        most = float(abs(shares @ signs) * np.ptp(self._observations.ends))
        return -most, most

    def _name_shifts(
        self, scores: Scores, means: CorrectedMeans, weights: dict[int, float]
    ) -> NameShifts | None:
        if self._observations.names is None:
            return None
        rows, shifts = means.influence(weights)
        return NameShifts(rows, combined(scores.groups[rows]), shifts)


def _comparable(observations: Observations, selection: Selection, corner_count: int) -> Selection:
    """Return the rows on which the sides are alike in their questions and in their turns."""
    assert observations.rated is not None
    if corner_count == 1 or not len(selection.rows):
        return selection
    clusters = observations.rated.scores.clusters
    selection = selection.where(_on_shared_questions(clusters[selection.rows], selection.corners))
    turns = observations.rated.turns
    if turns is None:
        return selection
    # Any order will do that has nothing to do with the scores, and is the same for each turn.
    order = clusters[selection.rows]
    return selection.where(_at_shared_turns(turns[selection.rows], selection.corners, order))


def _on_shared_questions(questions: Codes, corners: Codes) -> Mask:
    """Mark the rows on questions that every side was asked, if the others are many.

    Where one side was asked much that another was not, the questions would pass for a gap.
    """
    questions = combined(questions)
    asked = np.zeros((int(corners.max()) + 1, int(questions.max()) + 1), bool)
    asked[corners, questions] = True
    shared_questions = np.asarray(asked.all(axis=0))
    is_shared = shared_questions[questions]
    shares = np.bincount(corners, is_shared) / np.maximum(np.bincount(corners), 1)
    if shared_questions.sum() < MIN_RATED_QUESTIONS or shares.min() >= _ENOUGH_SHARED:
        return np.ones(len(questions), bool)
    return np.asarray(is_shared)


def _at_shared_turns(turns: Codes, corners: Codes, order: Codes) -> Mask:
    """Mark rows so that every side has the same mix of early and late turns.

    Scores often change as a conversation goes on, so longer conversations would pass for a gap.
    """
    counts = np.zeros((int(corners.max()) + 1, int(turns.max()) + 1))
    np.add.at(counts, (corners, turns), 1)
    conversations = np.maximum(counts.max(axis=1, keepdims=True), 1)
    share_that_all_reached = (counts / conversations).min(axis=0)
    wanted = np.round(share_that_all_reached * conversations)

    ranked = np.lexsort([order, turns, corners])
    starts = (counts.cumsum() - counts.ravel()).reshape(counts.shape)
    ranks = np.empty(len(turns))
    ranks[ranked] = np.arange(len(turns))
    return np.asarray(ranks - starts[corners, turns] < wanted[corners, turns])
