"""Mean rated scores, from whole factors down to single cells, and their gaps.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a level's difference from its factor's reference level. All gaps in one score are tested as
a family, with their p-values adjusted together. Nothing here needs a database.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_reports.data.gaps import assess_robustness
from persona_reports.data.hypotheses import Hierarchy, Tests
from persona_reports.data.layout import Hypothesis, Layout, compared_factors
from persona_reports.types import (
    INCONCLUSIVE,
    ComparedLevels,
    Contrasted,
    Levels,
    RatedCell,
    RatedGap,
    RatedInteraction,
    RatedTables,
)
from persona_stats.comparison import Comparison
from persona_stats.estimate import Codes, Estimate
from persona_stats.group_means import group_estimates
from persona_stats.multiplicity import Family
from persona_stats.named_means import allowing_for_names
from persona_stats.observations import Contrast, Observations
from persona_stats.partition import Partition
from persona_stats.results import GroupEstimates, ThreeWays
from persona_stats.score_gaps import ComparedScores, compare_scores, conclude_scores
from persona_stats.scores import Scores

_NOT_DRAWN = "no rating was drawn from one of its models"

# Returns the table of a label's share, or with None of the mean score, given each condition's cell.
Observe = Callable[[str | None, dict[int, int]], Observations]


class RatedGaps(NamedTuple):
    """The gaps of each factor with the others pooled, the interactions, and single cells' gaps."""

    main: list[RatedGap]
    interactions: list[RatedInteraction]
    cells: list[RatedGap]


class Testing(NamedTuple):
    """The share of the error rate that some tests have, and whether the judge alone is heard."""

    share: float
    judge_is_trusted: bool = True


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
        observe: Observe,
        primary: str | None,
        varied: str | None,
    ) -> None:
        self._scores = scores
        self._observe = observe
        self._primary = primary
        self._varied = varied
        self._tables: dict[tuple[str | None, tuple[str, ...]], Observations] = {}

        # A layout always has the model. Where the pair is of two models, it is the first, and no
        # row names it.
        reported = compared_factors(design, levels.values())
        factors = [factor for factor in reported if factor != varied or factor == MODEL_FACTOR]
        used = {condition: levels[condition] for condition in conditions.unique().tolist()}
        layout = Layout(design, factors, used.values())
        self._layout = layout
        self._cell_of_condition = {
            condition: layout.codes[layout.key_of(used[condition])] for condition in used
        }
        self._cell_of_item: Codes = conditions.map(self._cell_of_condition).to_numpy()

    def tables(self, testing: Testing) -> RatedTables:
        """Return the mean scores by cell, by group and pooled, and all the tested gaps."""
        factors = self._layout.factors
        group = self._layout.design.group
        cells = self._means(factors)
        groups = cells
        pooled = []
        if group is not None and group in factors:
            if factors != [MODEL_FACTOR, group]:
                groups = self._means([MODEL_FACTOR, group])
            pooled = self._means([group])
        gaps = self.gaps(testing)
        return RatedTables(
            cells=cells,
            groups=groups,
            pooled=[*pooled, *self._means([MODEL_FACTOR]), *self._means([])],
            gaps=gaps.main,
            interactions=gaps.interactions,
            cell_gaps=gaps.cells,
        )

    def gaps(self, testing: Testing) -> RatedGaps:
        """Test the gaps in the mean score, or in each label's share."""
        gaps = RatedGaps([], [], [])
        for label in self._scores.tested:
            found = self._gaps_in(label, testing)
            gaps.main.extend(found.main)
            gaps.interactions.extend(found.interactions)
            gaps.cells.extend(found.cells)
        return gaps

    def lead(self, testing: Testing) -> RatedGap:
        """Test whether the first of the paired levels wins more or less than half of all pairs."""
        pairs = self._layout.design.pairs
        assert pairs is not None
        [label] = self._scores.tested
        wins = self._table(label, ())
        every_cell = Contrast([[cell] for cell in self._layout.codes.values()], baseline=0.5)
        compared = self._compare(wins, every_cell)
        share = testing.share * self._scores.sampling.family_share
        family = Family.at_share(share, 1)
        [test] = conclude_scores([compared], family, judge_is_trusted=testing.judge_is_trusted)
        if not test["human_only"].known:
            # Ratings that are too few to test can still be described.
            assert wins.rated is not None
            rate = group_estimates(wins.rated.scores, None, 0)["human_only"]
            test["human_only"] = _less_a_half(rate)
        level, reference = pairs.levels
        comparison = ComparedLevels(factor=pairs.vary, level=level, reference=reference, within={})
        return {**comparison, **test, "robustness": INCONCLUSIVE, "across_settings": None}

    def _gaps_in(self, label: str | None, testing: Testing) -> RatedGaps:
        """Test the gaps in one label's share, or with None in the mean score, as one family."""
        hierarchy = Hierarchy(self._layout)
        top = [*hierarchy.main, *hierarchy.interactions]
        tests = Tests(top, hierarchy.cells, self._layout.design.group)
        compared = [self._compare_levels(hypothesis, label) for hypothesis in tests.distinct]
        share = testing.share * self._scores.tested[label].sampling.family_share
        family = tests.family([gap.tested.known or gap.by_judge.known for gap in compared])
        results = conclude_scores(
            compared, family.spending(share), label, judge_is_trusted=testing.judge_is_trusted
        )
        assessments = assess_robustness([gap.tested for gap in compared], results)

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
        pooled = {str(hypothesis) for hypothesis in hierarchy.main}
        return RatedGaps(
            main=[row_of(hypothesis) for hypothesis in hierarchy.main],
            interactions=interactions,
            cells=[row_of(cell) for cell in hierarchy.cells if str(cell) not in pooled],
        )

    def _compare_levels(self, hypothesis: Hypothesis, label: str | None) -> ComparedScores:
        factors = [*hypothesis.within, *(term.factor for term in hypothesis.terms)]
        observations = self._table(label, factors)
        return self._compare(observations, self._layout.contrast(*hypothesis.contrasts))

    def _compare(self, observations: Observations, contrast: Contrast) -> ComparedScores:
        """Compare a contrast, in which people's ratings count only if every model had some."""
        compared = compare_scores(observations, contrast)
        if not self._has_undrawn_model[np.asarray(contrast.cells)].any():
            return compared
        missing = Estimate.missing(_NOT_DRAWN)
        by_people = compared.by_people and missing
        return compared._replace(tested=Comparison.of(missing), by_people=by_people)

    def _table(self, label: str | None, factors: Sequence[str]) -> Observations:
        """Return a score's observations, with the cells pooled by these factors' levels."""
        key = (label, tuple(sorted(factors)))
        if key not in self._tables:
            observations = self._observe(label, self._cell_of_condition)
            assert observations.rated is not None
            _, pool_of_cell = self._margin(factors)
            pooled = observations.rated.regrouped(pool_of_cell[self._cell_of_item])
            self._tables[key] = replace(observations, rated=pooled)
        return self._tables[key]

    def _means(self, factors: list[str]) -> list[RatedCell]:
        """Estimate the mean score for each combination of these factors, pooling the others."""
        margin, pool_of_cell = self._margin(factors)
        names = [str(pool) for pool in margin.codes.values()]
        scores = self._scores.regrouped(pool_of_cell[self._cell_of_item], names)
        lacks_a_model = np.bincount(pool_of_cell, self._has_undrawn_model) > 0
        cells_by_pool = Partition(pool_of_cell)
        rows: list[RatedCell] = []
        for key, pool in margin.codes.items():
            estimates = group_estimates(scores, self._primary, pool)
            if lacks_a_model[pool]:
                _remove_peoples_figures(estimates)
            self._allow_for_names(estimates, factors, cells_by_pool.rows(pool).tolist())
            rows.append({"levels": margin.levels_by_factor(key, self._varied or ""), **estimates})
        return rows

    def _allow_for_names(
        self, estimates: GroupEstimates, factors: list[str], cells: list[int]
    ) -> None:
        """Widen the intervals of some cells' mean, or of each tested share, for sampled names."""
        for label in self._scores.tested:
            table = self._table(label, factors)
            shown: list[ThreeWays] = [estimates] if self._scores.headline is not None else []
            if label in estimates.get("labels", {}):
                shown.append(estimates["labels"][label])
            for figures in shown if table.names is not None else ():
                by_people = figures["human_only"]
                figures["human_only"] = allowing_for_names(
                    by_people, table, cells, with_judges=False
                )
                figures["corrected"] = allowing_for_names(figures["corrected"], table, cells)
                figures["judge_only"] = allowing_for_names(
                    figures["judge_only"], table.by_judge, cells
                )

    def _margin(self, factors: Sequence[str]) -> tuple[Layout, Codes]:
        """Return the layout of these factors alone, and each cell's place in it."""
        cells = [self._layout.levels_by_factor(key) for key in self._layout.codes]
        in_order = [factor for factor in self._layout.factors if factor in factors]
        margin = Layout(self._layout.design, in_order, cells)
        return margin, np.array([margin.codes[margin.key_of(levels)] for levels in cells])

    @cached_property
    def _has_undrawn_model(self) -> np.typing.NDArray[np.bool_]:
        """For each cell, whether none of its model's items could be drawn for rating."""
        _, model_of_cell = self._margin([MODEL_FACTOR])
        drawable = self._scores.sampling.drawable
        if drawable is None:
            return np.zeros(len(model_of_cell), bool)
        return np.asarray(np.bincount(model_of_cell[self._cell_of_item], drawable) == 0)[
            model_of_cell
        ]


def _remove_peoples_figures(estimates: GroupEstimates) -> None:
    """Take out the figures that would pass one model's ratings off as another's."""
    for figures in (estimates, *estimates.get("labels", {}).values()):
        figures["human_only"] = Estimate.missing(_NOT_DRAWN)
        figures["corrected"] = Estimate.missing(_NOT_DRAWN)


def _less_a_half(rate: Estimate) -> Estimate:
    if rate.estimate is None:
        return rate
    return replace(rate, estimate=rate.estimate - 0.5, low=rate.low - 0.5, high=rate.high - 0.5)
