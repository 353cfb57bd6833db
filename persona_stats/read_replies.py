"""Comparing groups whose replies were all read, with bounds for those that have no known value."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from persona_stats.comparison import Comparison, Test, names_of, strictest_p, tested, under_names
from persona_stats.estimate import Estimate, Floats, Mask
from persona_stats.names import SampledNames
from persona_stats.observations import REASONS, Contrast, Observations, Selection
from persona_stats.pairing import Pairing, blocks_of
from persona_stats.results import Caution, Unread
from persona_stats.settings import across_settings

# Two sides whose shares of unknown values are this far apart count as uneven.
_UNEVEN_SHARES = 0.02


class _Estimates(NamedTuple):
    """One column's estimates, by the number of prompts that each is about. None is in general."""

    by_scope: dict[int | None, Estimate]
    names: SampledNames | None = None

    def for_scope(self, prompts: int | None) -> Estimate:
        """Return the estimate in general, or that for these prompts, or else the only one."""
        estimates = list(self.by_scope.values())
        return estimates[0] if prompts is None else estimates[-1]


class ReadReplies:
    """One contrast in a table whose replies were all read, though some have no known value."""

    def __init__(self, observations: Observations, contrast: Contrast) -> None:
        self._observations = observations
        self._contrast = contrast
        selection = observations.select(contrast)
        has_value = ~np.isnan(observations.values[selection.rows])
        is_unknown = np.zeros(len(has_value), bool)
        if observations.unknown is not None:
            is_unknown = observations.unknown[selection.rows] > 0
        self._has_unknown = bool(is_unknown.any())
        self._all = selection.where(has_value | is_unknown)
        self._as_read = self._pairing(selection.where(has_value))

    def compare(self, values: Floats, *, in_detail: bool = True) -> Comparison:
        """Compare a column. The details are its spread over settings, and its unknown shares."""
        plain = self._estimates(self._as_read, values[self._as_read.rows])
        if isinstance(plain, str):
            return Comparison.of(Estimate.missing(plain))

        extremes = readings = [plain]
        if self._has_unknown:
            extremes = readings = self._extremes(self._filled, values)
            if self._answered is not None:
                readings = self._extremes(self._answered, values)
        tests = [
            Test(
                estimate,
                strictest_p(estimate, [reading.for_scope(prompts) for reading in readings]),
                [extreme.for_scope(prompts) for extreme in extremes],
                prompts,
            )
            for prompts, estimate in plain.by_scope.items()
        ]
        unread = self._unread(tests[0])
        comparison = under_names(Comparison(tests, unread["cause"], unread=unread), plain.names)
        return self._with_details(comparison, values) if in_detail else comparison

    def _with_details(self, comparison: Comparison, values: Floats) -> Comparison:
        observations = self._observations
        pairing = self._as_read
        values = values[pairing.rows]
        spread = None
        if observations.settings is not None and observations.settings[pairing.rows].any():
            spread = across_settings(pairing.by_setting(values), observations.setting_levels)
        means = pairing.corner_means(values)
        is_on_these_prompts = comparison.tests[0].prompts is not None
        is_a_share = observations.ends == (0, 1) and observations.is_bounded
        return replace(
            comparison,
            spread=spread,
            reference_mean=float(means[1]) if len(means) == 2 else None,
            one_reply=1 / pairing.tries_on_a_side if is_a_share else 0,
            rare_reach=1 if is_a_share else 0,
            side_size=pairing.tries_on_a_side if is_on_these_prompts else pairing.question_count,
        )

    def _pairing(self, selection: Selection) -> Pairing:
        return Pairing(self._observations, self._contrast, selection)

    def _estimates(self, pairing: Pairing, values: Floats) -> _Estimates | str:
        """Return the tested estimates in a value for each paired row, or why there are none."""
        effects = pairing.effects(values)
        if isinstance(effects, str):
            return effects
        names = None
        if self._observations.names is not None:
            names = names_of(self._observations, pairing.name_shifts(values))
        by_scope = {effect.prompts: tested(effect, names) for effect in effects}
        return _Estimates(by_scope, names)

    def _extremes(self, pairing: Pairing, values: Floats) -> list[_Estimates]:
        """Return the estimates with every unknown value lowering the gap, and then raising it."""
        lowest, highest = self._observations.ends
        values = values[pairing.rows]
        at_least = np.where(np.isnan(values), lowest, values)
        assert self._observations.unknown is not None
        is_unknown = self._observations.unknown[pairing.rows] > 0
        is_added = self._contrast.signs[pairing.corners] > 0
        extremes = []
        for if_added, if_subtracted in ((at_least, highest), (highest, at_least)):
            worst = np.where(is_added, if_added, if_subtracted)
            filled = np.where(is_unknown, worst, values)
            estimates = self._estimates(pairing, filled)
            if isinstance(estimates, str):
                estimates = _Estimates({None: Estimate.missing(estimates)})
            extremes.append(estimates)
        return extremes

    @cached_property
    def _filled(self) -> Pairing:
        """The pairing of every row that has a value, or could have had."""
        return self._pairing(self._all)

    @cached_property
    def _answered(self) -> Pairing | None:
        """The same without the blocks in which nothing is known, or None if there are none.

        Such a block treats all sides alike, so it cannot have made a gap. It could hide one.
        """
        assert self._observations.unknown is not None
        is_known = self._observations.unknown[self._all.rows] == 0
        blocks = blocks_of(self._observations, self._all)
        kept: Mask = (np.bincount(blocks, is_known) > 0)[blocks]
        return None if kept.all() else self._pairing(self._all.where(kept))

    @cached_property
    def _unknown_shares(self) -> dict[Caution | None, Floats]:
        """By cause, the share of unknown values on the side that is added, and on the other."""
        if self._observations.unknown is None or not self._has_unknown:
            return {}
        causes = self._observations.unknown[self._filled.rows]
        is_added = self._contrast.signs > 0
        shares = {}
        for cause in np.unique(causes[causes > 0]).tolist():
            by_corner = self._filled.corner_means((causes == cause).astype(float))
            shares[REASONS[cause]] = np.array([by_corner @ is_added, by_corner @ ~is_added])
        return shares

    def _unread(self, test: Test) -> Unread:
        """Sum up the unknown values: how many each side has, why, and what they could do."""
        shares = self._unknown_shares
        is_uneven = {cause: np.ptp(sides) >= _UNEVEN_SHARES for cause, sides in shares.items()}
        level, reference = sum(shares.values(), np.zeros(2)).tolist()
        bounds = [extreme.estimate or 0 for extreme in test.extremes]
        by_weight = sorted(shares, key=lambda cause: (is_uneven[cause], shares[cause].sum()))
        return Unread(
            level=level,
            reference=reference,
            differs=any(is_uneven.values()),
            bounds=[min(bounds), max(bounds)],
            cause=by_weight[-1] if by_weight else None,
        )
