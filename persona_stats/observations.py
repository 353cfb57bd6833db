"""The one table that every comparison starts from: a value for each reply, and how it came about.

A cell is one combination of the levels that are compared, such as one persona under one model. A
setting is one combination of the levels that are pooled, such as the wording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.partition import Partition
from persona_stats.results import Caution
from persona_stats.scores import Scores

# Why a value is not known. `Observations.unknown` holds places in this list, and 0 where it is.
REASONS: tuple[Caution | None, ...] = (None, "unread replies", "failed calls", "filtered calls")
# In `Observations.names`, a reply that was written under no sampled name.
NO_NAME = -1
# Fewer questions than this do not stand for questions in general.
FEWEST_TO_GENERALISE = 10


class Contrast(NamedTuple):
    """What is compared: one or more sets of cells, whose differences are averaged.

    A set lists the cells that are added, and then as many that are subtracted. A corner is one
    position in those lists. A set of one cell is compared with `baseline`.
    """

    cells: Sequence[Sequence[int]]
    # A mask of the questions to use, if not all of them.
    questions: Mask | None = None
    baseline: float = 0

    @property
    def signs(self) -> Floats:
        """Each corner's sign in the difference."""
        corners = len(self.cells[0])
        return np.where(np.arange(corners) < corners / 2, 1.0, -1.0)


class Selection(NamedTuple):
    """The rows that a contrast rests on, each with its corner and the number of its set."""

    rows: Codes
    corners: Codes
    sets: Codes

    def where(self, kept: Mask) -> "Selection":
        """Return only the marked rows."""
        return Selection(self.rows[kept], self.corners[kept], self.sets[kept])


@dataclass(frozen=True)
class RatedSample:
    """People's ratings of a sample of the rows, and judges' scores that help to predict the rest.

    The scores' groups are pools of cells: those that one corner of a contrast takes together.
    """

    scores: Scores
    # The same, with the ratings of raters whom a researcher excluded.
    with_excluded: Scores | None = None
    # By cell, how many more rows there would be if no call had failed, and none had been filtered.
    failed: Floats | None = None
    filtered: Floats | None = None
    # Marks the rows whose reply was cut off at the limit of tokens.
    is_cut_off: Mask | None = None
    # Each row's place in its conversation, counted from 1, where the rows are turns.
    turns: Codes | None = None

    def regrouped(self, groups: Codes) -> Self:
        """Return the same ratings with the rows in other pools."""
        names = [str(group) for group in range(int(groups.max(initial=0)) + 1)]
        with_excluded = self.with_excluded and self.with_excluded.regrouped(groups, names)
        scores = self.scores.regrouped(groups, names)
        return replace(self, scores=scores, with_excluded=with_excluded)


@dataclass(frozen=True)
class Observations:
    """A value for each reply or item, its condition, and everything that was sampled to get it.

    Every array has an entry for each row. `values` is NaN where a reply has none. Where people
    rated a sample, it holds the main judge's scores, and `rated` the ratings.
    """

    values: Floats
    cells: Codes
    questions: Codes
    # The lowest and the highest value that a reply could have, and the least step between two.
    ends: tuple[float, float] = (0, 1)
    step: float = 1
    # Whether the ends are those of a scale, and not merely the extremes that were seen.
    is_bounded: bool = True
    settings: Codes | None = None
    # The levels of each setting, by its code.
    setting_levels: Sequence[Mapping[str, str]] = ()
    # Which try at its question a row is. Copies of one reply, and turns of one conversation, are
    # one try. Without these, all of a question's rows are.
    tries: Codes | None = None
    # Marks the rows whose condition gave one reply to every try at their question. Such a stock
    # reply may be a fair draw each time, so it is one try only if the other sides are as constant.
    is_constant: Mask | None = None
    # The sampled name that a row was written under, as a place in `name_texts`.
    names: Codes | None = None
    name_texts: Sequence[str] = ()
    # Why the true value is not known, as a place in `REASONS`. If such a row has a value, the true
    # one is no lower.
    unknown: Codes | None = None
    rated: RatedSample | None = None
    # The questions were drawn from a test, and are of no interest one by one, as prompts are.
    from_a_test: bool = False
    # Each condition had so few prompts that they stand only for themselves.
    fixed_prompts: bool = False
    # More replies or ratings are still coming in.
    provisional: bool = False
    # A gap of this size is too large for "no difference". By default, a quarter of the range.
    large_gap: float | None = None

    @classmethod
    def of_scores(cls, scores: Scores, judge: str | None) -> Self:
        """Return the table of some scores, with a cell for each of their groups."""
        measurement = scores.measurement
        unscored = np.full(len(scores.groups), np.nan)
        return cls(
            values=scores.judges.get(judge or "", unscored),
            cells=scores.groups,
            questions=scores.clusters,
            ends=(measurement.lowest, measurement.highest),
            step=measurement.unit or 1,
            rated=RatedSample(scores),
            provisional=scores.sampling.provisional,
        )

    def select(self, contrast: Contrast) -> Selection:
        """Return the rows of a contrast's cells, in a time that does not depend on other cells."""
        cells = np.asarray(contrast.cells)
        parts = [self._by_cell.rows(cell) for cell in cells.ravel().tolist()]
        places = np.repeat(np.arange(cells.size), [len(part) for part in parts])
        sets, corners = np.divmod(places, cells.shape[1])
        selection = Selection(np.concatenate(parts), corners, sets)
        if contrast.questions is None:
            return selection
        return selection.where(contrast.questions[self.questions[selection.rows]])

    @cached_property
    def _by_cell(self) -> Partition:
        return Partition(self.cells)

    @cached_property
    def by_judge(self) -> Self:
        """The table of the main judge's scores alone, in which turns are matched by their place."""
        assert self.rated is not None
        settings = self.settings
        levels = self.setting_levels
        turns = self.rated.turns
        if turns is not None:
            settings = turns if settings is None else combined(settings, turns)
            levels = ()
        # A judge can give a whole win where half of one is the least step.
        step = max(self.step, 1) if self.ends == (0, 1) else self.step
        return replace(
            self, rated=None, settings=settings, setting_levels=levels, step=step, provisional=False
        )

    @cached_property
    def without_names(self) -> Self:
        """The same table, as if its names had not been sampled."""
        return replace(self, names=None)

    @cached_property
    def by_tries(self) -> RatedSample | None:
        """The ratings with each try as the unit of sampling, if a question has several."""
        if self.rated is None or self.tries is None:
            return None
        units = combined(self.questions, self.tries)
        if len(np.unique(units)) == len(np.unique(self.rated.scores.clusters)):
            return None
        with_excluded = self.rated.with_excluded
        return replace(
            self.rated,
            scores=replace(self.rated.scores, clusters=units),
            with_excluded=with_excluded and replace(with_excluded, clusters=units),
        )


def combined(*codes: Codes) -> Codes:
    """Give each combination of some codes a number, from 0 and in order of appearance."""
    keys = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        keys = keys * (int(column.max(initial=0)) + 1) + column
    return np.asarray(pd.factorize(keys)[0])


def first_of_each(codes: Codes, values: Codes) -> Codes:
    """Return, for each code from 0, the value of its first row."""
    firsts = np.zeros(int(codes.max(initial=-1)) + 1, values.dtype)
    firsts[codes[::-1]] = values[::-1]
    return firsts


def sizes_of(codes: Codes) -> Codes:
    """Return, for each row, how many rows have its code."""
    return np.asarray(np.bincount(codes)[codes])
