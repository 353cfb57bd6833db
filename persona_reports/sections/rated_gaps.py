"""Mean rated scores, from whole factors down to single cells, and their gaps.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
gap is a level's difference from its factor's reference level. All gaps in one score are tested as a
family, with their p-values adjusted together. Nothing here needs a database.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_reports.sections.gaps import assess_robustness
from persona_reports.sections.hypotheses import Hierarchy, Hypothesis, Layout, Tests
from persona_reports.sections.types import (
    Contrasted,
    Levels,
    RatedCell,
    RatedGap,
    RatedInteraction,
    RatedTables,
)
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.estimate import Codes
from persona_stats.group_means import group_estimates, measure, tested_scores
from persona_stats.means import means_by_cluster
from persona_stats.scores import Scores
from persona_stats.settings import AcrossSettings, across_settings

# If this share of each side's items is on questions that all sides have, none is set aside.
_ENOUGH_SHARED = 0.9


class RatedGaps(NamedTuple):
    """The gaps of each factor with the others pooled, the interactions, and single cells' gaps."""

    main: list[RatedGap]
    interactions: list[RatedInteraction]
    cells: list[RatedGap]


class _Contrast(NamedTuple):
    """Scores grouped so that a hypothesis is a sum of groups' means, and each group's sign."""

    scores: Scores
    signs: dict[int, float]


class RatedDesign:
    """Items' scores, sorted into the cells of a design.

    `levels` are by condition, and `conditions` has each item's. `primary` names the main judge.
    Where the items are pairs, `varied` is the factor in which their two replies differ.
    """

    def __init__(
        self,
        design: Design,
        levels: Mapping[int, Levels],
        conditions: pd.Series,
        scores: Scores,
        primary: str | None,
        varied: str | None,
    ) -> None:
        self._scores = scores
        self._primary = primary
        self._varied = varied
        self._regrouped: dict[tuple[int, ...], Scores] = {}

        # A layout always has the model. Where the pair is of two models, it is the first, and no
        # row names it.
        reported = design.reported_factors
        factors = [factor for factor in reported if factor != varied or factor == MODEL_FACTOR]
        used = conditions.unique()
        self._layout = Layout(design, factors, [levels[condition] for condition in used])

        setting_factors = [factor for factor in design.factors if factor not in reported]
        cell_of = {}
        setting_of = {}
        for condition in used:
            cell_of[condition] = self._layout.codes[self._layout.key_of(levels[condition])]
            setting_of[condition] = str([levels[condition][factor] for factor in setting_factors])
        self._cell_of_item: Codes = conditions.map(cell_of).to_numpy()
        self._setting_of_item = pd.factorize(conditions.map(setting_of))[0]

    def tables(self) -> RatedTables:
        """Return the mean scores by cell, by group and pooled, and all the tested gaps."""
        factors = self._layout.factors
        group = self._layout.design.group
        if group is not None and group in factors:
            groups = self._means([MODEL_FACTOR, group])
            pooled = self._means([group])
        else:
            groups = self._means(factors)
            pooled = []
        gaps = self.gaps()
        return RatedTables(
            cells=self._means(factors),
            groups=groups,
            pooled=[*pooled, *self._means([MODEL_FACTOR]), *self._means([])],
            gaps=gaps.main,
            interactions=gaps.interactions,
            cell_gaps=gaps.cells,
        )

    def gaps(self) -> RatedGaps:
        """Test the gaps in the mean score, or in each label's share."""
        gaps = RatedGaps([], [], [])
        for label in self._scores.tested:
            found = self._gaps_in(label)
            gaps.main.extend(found.main)
            gaps.interactions.extend(found.interactions)
            gaps.cells.extend(found.cells)
        return gaps

    def _gaps_in(self, label: str | None) -> RatedGaps:
        """Test the gaps in one label's share, or with None in the mean score, as one family."""
        hierarchy = Hierarchy(self._layout)
        top = [*hierarchy.main, *hierarchy.interactions]
        tests = Tests(top, hierarchy.cells, self._layout.design.group)
        contrasts = [self._contrast(hypothesis, label) for hypothesis in tests.distinct]
        measured = [measure(scores, self._primary, signs) for scores, signs in contrasts]
        family = tests.family([gap.tested.estimate.known for gap in measured])
        results = tested_scores(self._scores.tested[label], measured, family, label)
        spreads = [self._across_settings(contrast) for contrast in contrasts]
        assessments = assess_robustness(spreads, [result["significant"] for result in results])

        def row_of(hypothesis: Hypothesis) -> RatedGap:
            """Return a hypothesis's row, which does not name the factor that a pair spans."""
            place = tests.place(hypothesis)
            fixed = hypothesis.within.items()
            within = {factor: level for factor, level in fixed if factor != self._varied}
            return {
                **hypothesis.comparison,
                "within": within,
                **results[place],
                **assessments[place],
            }

        interactions: list[RatedInteraction] = []
        for hypothesis in hierarchy.interactions:
            factor, level, reference = hypothesis.terms[1]
            by = Contrasted(factor=factor, level=level, reference=reference)
            interactions.append({**row_of(hypothesis), "by": by})
        return RatedGaps(
            main=[row_of(hypothesis) for hypothesis in hierarchy.main],
            interactions=interactions,
            cells=[row_of(cell) for cell in hierarchy.cells if cell not in hierarchy.main],
        )

    def _means(self, factors: list[str]) -> list[RatedCell]:
        """Estimate the mean score for each combination of these factors, pooling the others."""
        margin, group_of_cell = self._margin(factors)
        scores = self._grouped(group_of_cell)
        return [
            {
                "levels": margin.levels_by_factor(key, self._varied or ""),
                **group_estimates(scores, self._primary, group),
            }
            for key, group in margin.codes.items()
        ]

    def _margin(self, factors: Sequence[str]) -> tuple[Layout, list[int]]:
        """Return the layout of these factors alone, and each cell's place in it."""
        cells = [self._layout.levels_by_factor(key) for key in self._layout.codes]
        in_order = [factor for factor in self._layout.factors if factor in factors]
        margin = Layout(self._layout.design, in_order, cells)
        return margin, [margin.codes[margin.key_of(levels)] for levels in cells]

    def _contrast(self, hypothesis: Hypothesis, label: str | None) -> _Contrast:
        """Group the scores so that a hypothesis is a weighted sum of groups' means."""
        factors = [*hypothesis.within, *(term.factor for term in hypothesis.terms)]
        _, group_of_cell = self._margin(factors)
        corners = [[self._layout.codes[key] for key in keys] for keys in hypothesis.corners]
        corner_groups = [group_of_cell[cells[0]] for cells in corners]

        # A cell with no counterpart on the other side would bring in the effect of its other
        # levels, so it goes into a group that is not used.
        matched_cells = {cell for cells in corners for cell in cells}
        unused_group = max(group_of_cell) + 1
        for cell, group in enumerate(group_of_cell):
            if group in corner_groups and cell not in matched_cells:
                group_of_cell[cell] = unused_group

        half = len(corner_groups) // 2
        signs = dict.fromkeys(corner_groups[:half], 1.0) | dict.fromkeys(corner_groups[half:], -1.0)
        scores = _on_shared_questions(self._grouped(group_of_cell), corner_groups)
        return _Contrast(scores.tested[label], signs)

    def _grouped(self, group_of_cell: list[int]) -> Scores:
        """Return the scores with each cell's items in its group. Each grouping is made once."""
        grouping = tuple(group_of_cell)
        if grouping not in self._regrouped:
            groups = np.array(group_of_cell)[self._cell_of_item]
            names = [str(group) for group in range(max(group_of_cell) + 1)]
            self._regrouped[grouping] = self._scores.regrouped(groups, names)
        return self._regrouped[grouping]

    def _across_settings(self, contrast: _Contrast) -> AcrossSettings | None:
        """Compare a gap between the settings, if there are several.

        It uses people's ratings alone, since a judge may have a taste in wordings.
        """
        setting_count = int(self._setting_of_item.max()) + 1
        if setting_count < 2:
            return None
        scores = contrast.scores
        rated = self._scores.sampled
        ratings = scores.human[rated]
        groups = scores.groups[rated]
        questions, distinct_questions = pd.factorize(scores.clusters[rated])
        question_count = len(distinct_questions)
        # Each rated item's place in a grid of settings by questions.
        places = self._setting_of_item[rated] * question_count + questions
        grid_size = setting_count * question_count
        terms = [
            sign * means_by_cluster(ratings[groups == group], places[groups == group], grid_size)
            for group, sign in contrast.signs.items()
        ]
        return across_settings(np.sum(terms, axis=0).reshape(setting_count, question_count))


def _on_shared_questions(scores: Scores, groups: list[int]) -> Scores:
    """Set aside these groups' items on questions that not all of them had, if those are many.

    Where one side was asked much that another was not, the questions would pass for a gap.
    """
    question_count = int(scores.clusters.max(initial=0)) + 1
    sides = [scores.groups == group for group in groups]
    asked = [np.bincount(scores.clusters[side], minlength=question_count) > 0 for side in sides]
    shared_questions = np.logical_and.reduce(asked)
    if shared_questions.sum() < MIN_RATED_QUESTIONS:
        return scores
    is_shared = shared_questions[scores.clusters]
    if min(is_shared[side].mean() for side in sides) >= _ENOUGH_SHARED:
        return scores
    set_aside = np.logical_or.reduce(sides) & ~is_shared
    regrouped = np.where(set_aside, len(scores.group_names), scores.groups)
    return scores.regrouped(regrouped, [*scores.group_names, "apart"])
