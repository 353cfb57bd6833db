"""Accuracy, and its gaps at every level of the design, tested as one family."""

from collections.abc import Sequence

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_measures.measures.grading.outcome import OUTCOMES
from persona_reports.sections.gaps import gap, simple_gap, tested
from persona_reports.sections.hypotheses import Hierarchy, Hypothesis, Key, Tests
from persona_reports.sections.outcomes import Cell, CountedOutcomes
from persona_reports.sections.types import (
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
    return [
        {
            "levels": outcomes.named(key),
            "accuracy": outcomes.cells[key].share("correct"),
            "outcomes": {outcome: counts[outcome] for outcome in OUTCOMES},
            "failed": counts["failed"],
            "filtered": ended.share("filtered"),
            "inferred": sum(outcomes.inferred[key].values()),
        }
        for key, ended in outcomes.ended.items()
        for counts in [ended.counts()]
    ]


def gap_tables(outcomes: CountedOutcomes) -> GapTables:
    if not outcomes.cells:
        return GapTables(
            gaps=[],
            pooled_gaps=[],
            group_gaps=[],
            interactions=[],
            gap_changes=[],
            intersections=[],
        )
    tree, group = Hierarchy(outcomes), outcomes.design.group
    pooled_changes, changes = tree.changes((MODEL_FACTOR,)), tree.changes()
    beneath = [*tree.by_group, *tree.cells, *changes, *tree.intersections]
    rows = _Rows(outcomes, Tests([*tree.main, *tree.interactions, *pooled_changes], beneath, group))
    by_side = [
        each for each in tree.by_group if each.terms[0].factor == group and each not in tree.cells
    ]
    return GapTables(
        gaps=[rows.gap(each) for each in tree.cells],
        pooled_gaps=[rows.pooled(each) for each in (*by_side, *tree.main)],
        group_gaps=[rows.pooled(each) for each in tree.by_group if each.terms[0].factor != group],
        interactions=[rows.interaction(each) for each in tree.interactions],
        gap_changes=[
            rows.gap(each)
            for each in (*(pooled_changes if pooled_changes != changes else ()), *changes)
        ],
        intersections=[rows.intersection(each) for each in tree.intersections],
    )


class _Rows:
    def __init__(self, outcomes: CountedOutcomes, tests: Tests) -> None:
        measured = [gap(outcomes, *each.contrasts) for each in tests.distinct]
        self._outcomes, self._tests = outcomes, tests
        self._results = tested(measured, tests.family([each.difference.known for each in measured]))

    def gap(self, hypothesis: Hypothesis) -> Gap:
        test = self._test(hypothesis)
        return {
            **hypothesis.comparison,
            **test,
            "inferred": self._inferred(hypothesis, test["difference"]),
        }

    def pooled(self, hypothesis: Hypothesis) -> PooledGap:
        own, reference = map(self._accuracy, hypothesis.corners)
        shared = int(np.logical_and(*map(self._asked, hypothesis.corners)).sum())
        return {
            **self.gap(hypothesis),
            "accuracy": own,
            "reference_accuracy": reference,
            "shared_questions": shared,
        }

    def interaction(self, hypothesis: Hypothesis) -> Interaction:
        both, neither, second_only, first_only = hypothesis.corners
        factor, level, reference = hypothesis.terms[1]
        return {
            **self.gap(hypothesis),
            "by": {"factor": factor, "level": level, "reference": reference},
            "at_level": simple_gap(self._outcomes, both, second_only),
            "at_reference": simple_gap(self._outcomes, first_only, neither),
        }

    def intersection(self, hypothesis: Hypothesis) -> Intersection:
        both, neither, first, second = hypothesis.corners
        return {
            "levels": self._outcomes.named(both[0]),
            "factors": [term.factor for term in reversed(hypothesis.terms)],
            "together": simple_gap(self._outcomes, both, neither),
            "first_alone": simple_gap(self._outcomes, first, neither),
            "second_alone": simple_gap(self._outcomes, second, neither),
            **self._test(hypothesis),
        }

    def _test(self, hypothesis: Hypothesis) -> TestedDifference:
        """A test that is shared with another hypothesis may have been measured the other way round."""
        place = self._tests.place(hypothesis)
        result, contrast, measured = (
            self._results[place],
            hypothesis.contrasts[0],
            self._tests.distinct[place],
        )
        if any(contrast[0] in each[: len(each) // 2] for each in measured.contrasts):
            return result
        own, spread = gap(self._outcomes, *hypothesis.contrasts), result["across_settings"]
        if spread:
            spread = {**spread, "lowest": -spread["highest"], "highest": -spread["lowest"]}
        turned = {"difference": own.difference, "relative": own.relative, "unread": own.unread}
        return {**result, **turned, "across_settings": spread}  # type: ignore[typeddict-item]

    def _inferred(self, hypothesis: Hypothesis, difference: Estimate) -> Inferred:
        half, size = len(hypothesis.contrasts[0]) // 2, difference.estimate or 0

        def share(side: slice, outcome: str) -> float:
            keys = [key for contrast in hypothesis.contrasts for key in contrast[side]]
            replies = sum(len(self._outcomes.cells[key].outcomes) for key in keys)
            return sum(self._outcomes.inferred[key][outcome] for key in keys) / max(replies, 1)

        own, reference = slice(half), slice(half, None)
        ahead, behind = (own, reference) if size > 0 else (reference, own)
        reach = half * (share(ahead, "correct") + share(behind, "incorrect"))
        level, other = (
            share(side, "correct") + share(side, "incorrect") for side in (own, reference)
        )
        return Inferred(level=level, reference=other, decisive=0 < abs(size) <= 2 * reach)

    def _asked(self, keys: Sequence[Key]) -> Mask:
        questions = np.concatenate([self._outcomes.ended[key].questions for key in keys])
        return np.bincount(questions, minlength=self._outcomes.question_count) > 0

    def _accuracy(self, keys: Sequence[Key]) -> Estimate:
        return Cell.pooled([self._outcomes.cells[key] for key in keys]).share("correct")
