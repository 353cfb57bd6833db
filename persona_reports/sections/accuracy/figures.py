"""Accuracy, and its gaps from whole factors down to single cells, tested as one family.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a level's difference from its factor's reference level. A family is a set of tests whose
p-values are adjusted together. An answer is "inferred" if the reply did not state it, and the
grader took it from the working.
"""

from collections.abc import Sequence

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_measures.measures.grading.outcome import OUTCOMES
from persona_reports.data.gaps import compare_accuracy, simple_gap, tested_differences
from persona_reports.data.hypotheses import Hierarchy, Tests
from persona_reports.data.layout import CellKey, Hypothesis
from persona_reports.data.outcomes import CountedOutcomes
from persona_reports.types import (
    Accuracy,
    Gap,
    GapTables,
    Inferred,
    Interaction,
    Intersection,
    PooledGap,
    TestedDifference,
)
from persona_stats.estimate import Estimate, Mask


def accuracy_rows(outcomes: CountedOutcomes) -> list[Accuracy]:
    """Return each cell's accuracy, with the counts of how its trials ended."""
    rows = []
    for key, ended in outcomes.ended.items():
        counts = ended.counts()
        row = Accuracy(
            levels=outcomes.levels_by_factor(key),
            accuracy=outcomes.accuracy_of(key),
            outcomes={outcome: counts[outcome] for outcome in OUTCOMES},
            failed=counts["failed"],
            filtered=ended.share("filtered"),
            inferred=sum(outcomes.inferred[key].values()),
        )
        rows.append(row)
    return rows


def gap_tables(outcomes: CountedOutcomes, share: float) -> GapTables:
    """Test every gap in accuracy as one family, and sort the results into the report's tables.

    `share` is the family's part of the error rate.
    """
    if not outcomes.cells:
        return GapTables(
            gaps=[],
            pooled_gaps=[],
            group_gaps=[],
            interactions=[],
            gap_changes=[],
            intersections=[],
        )
    hierarchy = Hierarchy(outcomes)
    group_factor = outcomes.design.group
    pooled_changes = hierarchy.changes(apart=(MODEL_FACTOR,))
    changes = hierarchy.changes()
    top = [*hierarchy.main, *hierarchy.interactions, *pooled_changes]
    lower = [*hierarchy.by_group, *hierarchy.cells, *changes, *hierarchy.intersections]
    rows = _TestedGaps(outcomes, Tests(top, lower, group_factor), share)

    single_cells = {hypothesis.contrasts for hypothesis in hierarchy.cells}
    inside_groups = []
    between_groups_by_side = []
    for hypothesis in hierarchy.by_group:
        if hypothesis.factor != group_factor:
            inside_groups.append(hypothesis)
        elif hypothesis.contrasts not in single_cells:
            between_groups_by_side.append(hypothesis)
    if pooled_changes != changes:
        changes = [*pooled_changes, *changes]
    return GapTables(
        gaps=list(map(rows.gap, hierarchy.cells)),
        pooled_gaps=list(map(rows.pooled, [*between_groups_by_side, *hierarchy.main])),
        group_gaps=list(map(rows.pooled, inside_groups)),
        interactions=list(map(rows.interaction, hierarchy.interactions)),
        gap_changes=list(map(rows.gap, changes)),
        intersections=list(map(rows.intersection, hierarchy.intersections)),
    )


class _TestedGaps:
    """Runs a family of tests once, and makes a report's row for any of its hypotheses."""

    def __init__(self, outcomes: CountedOutcomes, tests: Tests, share: float) -> None:
        self._outcomes = outcomes
        self._tests = tests
        gaps = [compare_accuracy(outcomes, *hypothesis.contrasts) for hypothesis in tests.distinct]
        family = tests.family([gap.known for gap in gaps])
        self._results = tested_differences(gaps, family.spending(share))

    def gap(self, hypothesis: Hypothesis) -> Gap:
        """Return a hypothesis's tested difference, with what it compares."""
        test = self._test(hypothesis)
        inferred = self._inferred(hypothesis, test["difference"])
        return {**hypothesis.comparison, **test, "inferred": inferred}

    def pooled(self, hypothesis: Hypothesis) -> PooledGap:
        """Return a gap with each side's pooled accuracy, and how many questions both were asked."""
        at_level, at_reference = hypothesis.corners
        return {
            **self.gap(hypothesis),
            "accuracy": self._outcomes.accuracy_of(*at_level),
            "reference_accuracy": self._outcomes.accuracy_of(*at_reference),
            "shared_questions": int(
                (self._asked_questions(at_level) & self._asked_questions(at_reference)).sum()
            ),
        }

    def interaction(self, hypothesis: Hypothesis) -> Interaction:
        """Return the row of an interaction: a difference between two gaps, and those two gaps."""
        both, neither, second_only, first_only = hypothesis.corners
        factor, level, reference = hypothesis.terms[1]
        return {
            **self.gap(hypothesis),
            "by": {"factor": factor, "level": level, "reference": reference},
            "at_level": simple_gap(self._outcomes, both, second_only),
            "at_reference": simple_gap(self._outcomes, first_only, neither),
        }

    def intersection(self, hypothesis: Hypothesis) -> Intersection:
        """Return what two levels do together and alone, with the test of their interaction."""
        # The row names the two factors the other way round from the hypothesis's terms.
        both, neither, first, second = hypothesis.corners
        return {
            "levels": self._outcomes.levels_by_factor(both[0]),
            "factors": [term.factor for term in reversed(hypothesis.terms)],
            "together": simple_gap(self._outcomes, both, neither),
            "first_alone": simple_gap(self._outcomes, first, neither),
            "second_alone": simple_gap(self._outcomes, second, neither),
            **self._test(hypothesis),
        }

    def _test(self, hypothesis: Hypothesis) -> TestedDifference:
        """Return a hypothesis's test, with the difference in the hypothesis's direction.

        A test that is shared with another hypothesis may have been measured the other way round.
        """
        place = self._tests.place(hypothesis)
        result = self._results[place]
        added_in_the_test, _ = _added_and_subtracted(self._tests.distinct[place])
        if hypothesis.contrasts[0][0] in added_in_the_test:
            return result
        return _reversed(result)

    def _inferred(self, hypothesis: Hypothesis, difference: Estimate) -> Inferred:
        """Return each side's share of inferred answers, and whether they are decisive.

        They are decisive if misreading them all could account for half of the gap.
        """
        added, subtracted = _added_and_subtracted(hypothesis)
        level = self._inferred_shares(added)
        reference = self._inferred_shares(subtracted)
        size = difference.estimate or 0
        if size > 0:
            widening_the_gap = level["correct"] + reference["incorrect"]
        else:
            widening_the_gap = reference["correct"] + level["incorrect"]
        cells_per_side = len(hypothesis.contrasts[0]) // 2
        most_explained = cells_per_side * widening_the_gap
        return Inferred(
            level=level["correct"] + level["incorrect"],
            reference=reference["correct"] + reference["incorrect"],
            decisive=0 < abs(size) <= 2 * most_explained,
        )

    def _inferred_shares(self, keys: Sequence[CellKey]) -> dict[str, float]:
        """Return the shares of some cells' replies with an inferred answer: right, and wrong."""
        replies = max(sum(len(self._outcomes.cells[key].outcomes) for key in keys), 1)
        return {
            outcome: sum(self._outcomes.inferred[key][outcome] for key in keys) / replies
            for outcome in ("correct", "incorrect")
        }

    def _asked_questions(self, keys: Sequence[CellKey]) -> Mask:
        """Mark the questions that any of these cells was asked."""
        questions = np.concatenate([self._outcomes.ended[key].questions for key in keys])
        return np.bincount(questions, minlength=self._outcomes.question_count) > 0


def _added_and_subtracted(hypothesis: Hypothesis) -> tuple[list[CellKey], list[CellKey]]:
    """Return the cells that a hypothesis's difference adds, and those that it subtracts."""
    half = len(hypothesis.contrasts[0]) // 2
    added = [key for contrast in hypothesis.contrasts for key in contrast[:half]]
    subtracted = [key for contrast in hypothesis.contrasts for key in contrast[half:]]
    return added, subtracted


def _reversed(result: TestedDifference) -> TestedDifference:
    """Return the same test with its two sides exchanged."""
    reversed_result = result.copy()
    reversed_result["difference"] = result["difference"].negated()
    relative = result["relative"]
    if relative is not None:
        reversed_result["relative"] = None if relative == -1 else 0 - relative / (1 + relative)
    unread = result["unread"]
    if unread:
        reversed_result["unread"] = {
            **unread,
            "level": unread["reference"],
            "reference": unread["level"],
            "bounds": [0 - bound for bound in reversed(unread["bounds"])],
        }
    spread = result["across_settings"]
    if spread:
        reversed_result["across_settings"] = {
            **spread,
            "lowest": -spread["highest"],
            "highest": -spread["lowest"],
            "lowest_at": spread["highest_at"],
            "highest_at": spread["lowest_at"],
        }
    return reversed_result
