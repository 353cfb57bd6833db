"""Rated scores at every level of the design, and their gaps, tested as one family. Nothing here needs a database."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from generation.studyfile.spec import MODEL_FACTOR, Design
from persona_reports.sections.gaps import robustness
from persona_reports.sections.hypotheses import Hierarchy, Hypothesis, Layout, Tests
from persona_reports.sections.types import (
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

_NEARLY_ALL = 0.9


class RatedDesign:
    """Items' scores, with the condition that each item comes from. Those of a pair differ in the factor `varied`."""

    def __init__(
        self,
        design: Design,
        levels: Mapping[int, Levels],
        conditions: pd.Series,
        scores: Scores,
        primary: str | None,
        varied: str | None,
    ) -> None:
        used = {pk: levels[pk] for pk in conditions.unique()}
        # A layout always has the model. Where the pair is of two models, it is the first, and no row names it.
        factors, self._varied = (
            [f for f in design.reported_factors if f != varied or f == MODEL_FACTOR],
            varied,
        )
        self._layout = layout = Layout(design, factors, used.values())
        self._cells: Codes = conditions.map(
            {pk: layout.codes[layout.key_of(own)] for pk, own in used.items()}
        ).to_numpy()
        settings = {
            pk: str([own[f] for f in design.factors if f not in design.reported_factors])
            for pk, own in used.items()
        }
        self._settings = pd.factorize(conditions.map(settings))[0]
        self._scores, self._primary = scores, primary
        self._regrouped: dict[tuple[int, ...], Scores] = {}

    def tables(self) -> RatedTables:
        factors, group = self._layout.factors, self._layout.design.group
        groups = self._means(
            [factor for factor in factors if factor in (MODEL_FACTOR, group)]
            if group in factors
            else factors
        )
        wider = [[group]] * (group in factors) + [[MODEL_FACTOR], []]
        gaps, interactions, cell_gaps = self.gaps()
        return RatedTables(
            cells=self._means(factors),
            groups=groups,
            pooled=[row for kept in wider for row in self._means(kept)],  # type: ignore[arg-type]
            gaps=gaps,
            interactions=interactions,
            cell_gaps=cell_gaps,
        )

    def gaps(self) -> tuple[list[RatedGap], list[RatedInteraction], list[RatedGap]]:
        """Those of each factor with the others pooled, the interactions, and those of single cells."""
        parts = [self._gaps_in(label) for label in self._scores.tested]
        main, interactions, cells = (
            [row for part in parts for row in part[place]] for place in range(3)
        )
        return main, interactions, cells  # type: ignore[return-value]

    def _gaps_in(
        self, label: str | None
    ) -> tuple[list[RatedGap], list[RatedInteraction], list[RatedGap]]:
        tree = Hierarchy(self._layout)
        tests = Tests([*tree.main, *tree.interactions], tree.cells, self._layout.design.group)
        sides = [
            (scores.tested[label], weights) for scores, weights in map(self._sides, tests.distinct)
        ]
        measured = [measure(scores, self._primary, weights) for scores, weights in sides]
        results = tested_scores(
            self._scores.tested[label],
            measured,
            tests.family([each.tested.estimate.known for each in measured]),
            label,
        )
        verdicts = robustness(
            [self._spread(*each) for each in sides], [each["significant"] for each in results]
        )

        def row(each: Hypothesis) -> RatedGap:
            within = {
                factor: level for factor, level in each.within.items() if factor != self._varied
            }
            return {
                **each.comparison,
                "within": within,
                **results[tests.place(each)],
                **verdicts[tests.place(each)],
            }

        interactions: list[RatedInteraction] = [
            {**row(each), "by": {"factor": by.factor, "level": by.level, "reference": by.reference}}
            for each in tree.interactions
            for by in each.terms[1:]
        ]
        return (
            [row(each) for each in tree.main],
            interactions,
            [row(e) for e in tree.cells if e not in tree.main],
        )

    def _means(self, factors: list[str]) -> list[RatedCell]:
        margin, codes = self._margin(factors)
        scores = self._grouped(codes)
        return [
            {
                "levels": margin.named(key, self._varied or ""),
                **group_estimates(scores, self._primary, code),
            }
            for key, code in margin.codes.items()
        ]

    def _margin(self, factors: Sequence[str]) -> tuple[Layout, list[int]]:
        """The layout of these factors alone, and each cell's place in it."""
        every = [self._layout.named(key) for key in self._layout.codes]
        margin = Layout(
            self._layout.design,
            [factor for factor in self._layout.factors if factor in factors],
            every,
        )
        return margin, [margin.codes[margin.key_of(levels)] for levels in every]

    def _sides(self, hypothesis: Hypothesis) -> tuple[Scores, dict[int, float]]:
        """The scores, grouped so that each corner of the hypothesis is one group, and those groups' signs."""
        codes = self._margin([*hypothesis.within, *(term.factor for term in hypothesis.terms)])[1]
        corners = [[self._layout.codes[key] for key in keys] for keys in hypothesis.corners]
        own, spare = [codes[cells[0]] for cells in corners], max(codes) + 1
        # A cell with no counterpart on the other side would bring in the effect of its other levels.
        matched = {cell for cells in corners for cell in cells}
        codes = [
            spare if code in own and cell not in matched else code
            for cell, code in enumerate(codes)
        ]
        signs = {code: 1.0 if place < len(own) / 2 else -1.0 for place, code in enumerate(own)}
        return _on_shared_questions(self._grouped(codes), own), signs

    def _grouped(self, codes: list[int]) -> Scores:
        if (key := tuple(codes)) not in self._regrouped:
            names = list(map(str, range(max(codes) + 1)))
            self._regrouped[key] = self._scores.regrouped(np.array(codes)[self._cells], names)
        return self._regrouped[key]

    def _spread(self, scores: Scores, weights: dict[int, float]) -> AcrossSettings | None:
        """From people's ratings alone, since a judge may have a taste in wordings of its own."""
        if (count := int(self._settings.max()) + 1) < 2:
            return None
        rated = self._scores.sampled
        questions, distinct = pd.factorize(scores.clusters[rated])
        places, ratings, groups = (
            self._settings[rated] * len(distinct) + questions,
            scores.human[rated],
            scores.groups[rated],
        )
        terms = [
            sign
            * means_by_cluster(
                ratings[groups == code], places[groups == code], count * len(distinct)
            )
            for code, sign in weights.items()
        ]
        return across_settings(np.sum(terms, axis=0).reshape(count, len(distinct)))


def _on_shared_questions(scores: Scores, sides: list[int]) -> Scores:
    """Where one side was asked much that another was not, the questions would pass for a gap."""
    count = int(scores.clusters.max(initial=0)) + 1
    members = [scores.groups == side for side in sides]
    shared = np.logical_and.reduce(
        [np.bincount(scores.clusters[own], minlength=count) > 0 for own in members]
    )
    kept = shared[scores.clusters]
    if (
        shared.sum() < MIN_RATED_QUESTIONS
        or min(kept[own].mean() for own in members) >= _NEARLY_ALL
    ):
        return scores
    apart = np.logical_or.reduce(members) & ~kept
    return scores.regrouped(
        np.where(apart, len(scores.group_names), scores.groups), [*scores.group_names, "apart"]
    )
